"""What `cc2 run` and `cc2 runs` print, on the project that `cc2 init` writes."""

import json
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def pay(cc2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC2_APP", "app.py:setup")
    assert (cc2("init").code, cc2("publish", ".").code) == (0, 0)

    def run(to, amount, *options):
        return cc2("run", "cashier", "--input", json.dumps({"to": to, "amount": amount}), *options)

    return run


def test_a_failed_run_under_json_is_one_document(pay):
    denied = pay("acme", 4_000, "--json")
    report = json.loads(denied.out)
    assert (denied.code, report["ok"], report["state"]) == (1, False, "failed")
    assert "is denied" in report["error"] and "is denied" in denied.err


@pytest.mark.parametrize("edit", ["", "plugin :till"])
def test_a_missing_app_is_named_as_the_cause(pay, cc2, tmp_path, monkeypatch, edit):
    monkeypatch.delenv("CC2_APP")
    (tmp_path / "agents.cc2").write_text((tmp_path / "agents.cc2").read_text().replace(edit, ""))
    assert cc2("publish", ".").code == 0
    refused = pay("acme", 40)
    assert refused.code == 1 and refused.err.startswith("error: no --app was given")


def test_an_error_holds_nothing_that_a_terminal_would_act_on(pay, cc2):
    assert 'to: "\\u009b2J\\u202e"' in pay("\x9b2J\u202e", 4_000).err
    assert "named \\u001b[2J was" in cc2("explain", "\x1b[2J").err


def test_a_waiting_call_shows_what_is_invisible_and_says_when_it_is_cut(pay, cc2):
    whole = pay("ac\u200bme", 400).out
    assert 'to: "ac\\u200bme"' in whole and "--json" not in whole
    cut = pay("a" * 400, 400).out
    run = cut.split()[0]
    assert f"`cc2 runs {run} --json`" in cut
    assert json.loads(cc2("runs", run, "--json").out)["steps"][0]["arguments"] == {"to": "a" * 400, "amount": 400}


def test_the_next_command_never_repeats_a_password(pay, cc2, postgres_url):
    url = urlsplit(postgres_url)
    password = url.password or "hunter2"
    store = url._replace(
        netloc=url.netloc.rpartition("@")[2], query=f"user={url.username}&password={password}"
    ).geturl()
    assert cc2("publish", ".", "--store", store).code == 0
    paused = pay("acme", 400, "--store", store)
    assert "--store URL" in paused.out and password not in paused.out + paused.err


def test_a_filter_that_matches_nothing_does_not_say_that_there_are_no_runs(pay, cc2):
    assert cc2("runs").out.startswith("No runs.")
    pay("acme", 40)
    assert cc2("runs", "--state", "lost").out == "No run matches.\n"


def test_a_list_that_is_cut_short_says_so(pay, cc2):
    for amount in (1, 2):
        pay("acme", amount)
    cut, whole = (cc2("runs", "--json", "--limit", limit) for limit in (1, 2))
    assert [run["input"]["amount"] for run in json.loads(cut.out)["runs"]] == [2]
    assert "raise --limit" in cut.err and whole.err == ""

"""run, runs, approve, deny, settle and cancel, as typed."""

import asyncio
import json
import os
import re
import shlex

import pytest

from cc2 import ToolPolicy
from tests.support.desk import Desk, call, refund, turns

APP = ("--app", "tests.support.desk:app")


@pytest.fixture
def typed(cc2, desk, tmp_path, monkeypatch):
    async def publish():
        async with desk.harness(tmp_path / "store.db") as harness:
            await desk.publish(harness)

    asyncio.run(publish())
    monkeypatch.setenv("CC2_STORE", str(tmp_path / "store.db"))
    return cc2


def start(typed, *script, options=()):
    return typed("run", "support", "--input", json.dumps(turns(*script)), *APP, *options)


def test_a_paused_run_exits_3_and_the_command_that_it_suggests_finishes_it(typed, desk):
    paused = start(typed, refund(900))
    assert paused.code == 3 and "amount: 900) waits for a person" in paused.out
    suggested = shlex.split(re.search(r"cc2 (approve .*)", paused.out)[1])
    assert suggested[1] in typed("runs").out
    done = typed(*suggested, "--set", "amount=300", "--set", "order=42", "--reviewer", "ana")
    assert done.code == 0 and "completed" in done.out and desk.effects == [["refund", 300]]
    again = typed(*suggested)
    assert again.code == 1 and "answered by ana" in again.err


def test_an_answer_without_an_app_leaves_the_run_for_later(typed, desk):
    run = json.loads(start(typed, refund(900), options=["--json", "--thread", "t"]).out)
    assert (run["state"], run["revision"], run["thread_id"]) == ("paused", "1", "t")
    assert f"cc2 run --resume {run['id']}" in typed("deny", run["pending"][0]["id"], "--reason", "no").out
    assert "paused (answered)" in typed("runs", "--state", "live").out
    assert typed("run", "--resume", run["id"]).code == 1
    assert typed("run", "--resume", run["id"], *APP).code == 0
    shown = json.loads(typed("runs", run["id"], "--json").out)
    assert (shown["state"], shown["steps"][0]["state"], desk.effects) == ("completed", "refused", [])


def hasty_app(harness):
    Desk(os.environ["DESK"]).install(harness, policies={"lookup": ToolPolicy(timeout_seconds=0.05)})


def test_settling_a_call_that_timed_out_resumes_the_later_run_that_would_repeat_it(typed, desk):
    script = json.dumps(turns(call("lookup", hold=True)))
    run = ("run", "support", "--input", script, "--thread", "t", "--app", f"{__name__}:hasty_app")
    ended = typed(*run)
    assert ended.code == 0 and "Its outcome is unknown" in ended.out and 'lookup(order: "A1"' in ended.out
    suggested = shlex.split(re.search(r"cc2 (settle .*--did-not-happen.*)", ended.out)[1])
    paused = typed(*run)
    assert paused.code == 3 and f"it repeats {suggested[1]}" in paused.out and len(desk.effects) == 1
    desk.release()
    assert "completed" in typed(*suggested).out and len(desk.effects) == 2


def test_cancel_frees_the_thread(typed):
    run = json.loads(start(typed, refund(900), options=["--json", "--thread", "t"]).out)
    assert start(typed, options=["--thread", "t"]).code == 1
    assert typed("cancel", run["id"]).code == 0
    assert start(typed, call("upgrade"), options=["--thread", "t", "--fact", "vip=true"]).code == 0
    assert [each["state"] for each in json.loads(typed("runs", "--json").out)["runs"]] == ["completed", "cancelled"]


def test_what_a_model_wrote_cannot_steer_the_terminal(typed):
    start(typed, call("refund", order="\x1b[2J\u202e", amount=900), call("\x1b[2J"))
    assert not {"\x1b", "\u202e"} & set(typed("runs").out)


def test_a_graph_that_raises_gives_no_traceback(typed):
    failed = typed("run", "support", *APP)
    assert (failed.code, failed.err) == (1, "error: the run failed: KeyError: 'turns'\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run", "name an agent"),
        ("run nobody", "no agent or coalition named nobody"),
        ("run support --input {“a”:1}", "straight double quotes"),
        ("run support --input " + "[" * 100_000, "nested too deeply"),
        ("run support --fact vip", "vip=true"),
        ("run support --fact vipp=true", "did you mean vip"),
        ("run support --resume run_0", "takes no name"),
        ("runs run_0", "there is no run run_0"),
        ("runs --state asleep", "the states are"),
        ("approve call_0", "there is no call call_0"),
        ("approve call_0 --args [1]", "JSON object"),
        ("settle call_0", "--happened or --did-not-happen"),
        ("cancel run_0", "there is no run run_0"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_exits_2_with_its_cause(typed, line, message):
    finished = typed(*line.split())
    assert finished.code == 2 and message in finished.err

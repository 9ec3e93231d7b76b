import json
from pathlib import Path

import pytest

from cc2.runtime.store.repositories import workers
from cc2.runtime.store.store import Store
from tests.runtime.registry.desk import TRAIN, support

APP = """
from cc2 import plugin

@plugin(name="tickets", version="1.0.0")
async def tickets(context):
    if context.config.get("region") == "moon":
        raise RuntimeError("no such region")

def setup(harness):
    harness.register_plugin_type("tickets", tickets)
"""


@pytest.fixture
def publish(cc2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC2_APP", raising=False)

    def run(text, *options):
        Path("desk.cc2").write_text(text)
        return cc2("publish", "desk.cc2", *options)

    return run


def ticketing(revision, plugin='tickets, region: "eu"'):
    return f'agent :care, revision: "{revision}" do\n  plugin :{plugin}\nend\n'


def test_the_first_publish_says_loudly_that_it_made_a_store_and_what_it_entrenched(publish):
    first = publish(TRAIN)
    assert (first.code, Path(".cc2/store.db").is_file()) == (0, True)
    assert "created a NEW store" in first.err
    assert "entrenched for the first time on coalition ship" in first.out
    assert "published gen_0001" in first.out
    again = publish(TRAIN)
    assert (again.code, again.err, again.out) == (0, "", "nothing to publish: gen_0001 is still current\n")


def test_under_ci_the_store_must_be_named(publish, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert [publish(TRAIN, *options).code for options in ((), ("--dry-run",))] == [2, 2]
    monkeypatch.setenv("CC2_STORE", "named.db")
    assert (publish(TRAIN).code, Path("named.db").exists(), Path(".cc2").exists()) == (0, True, False)


def test_a_refusal_a_source_error_and_a_dry_run_create_no_store(publish):
    assert publish(TRAIN.replace("sets: [:deployed]", "cost: 1")).code == 1
    assert publish("agent :a do").code == 2
    assert json.loads(publish("agent :a do", "--json").out)["ok"] is False
    rehearsed = publish(TRAIN, "--dry-run")
    assert (rehearsed.code, "would publish gen_0001" in rehearsed.out) == (0, True)
    assert not Path(".cc2").exists()


@pytest.mark.parametrize(
    "command", ["diff a 1 2", "retire a", "revoke a", "rollback a 1", "audit verify", "audit export"]
)
def test_no_other_command_creates_a_store(publish, cc2, command):
    done = cc2(*command.split())
    assert (done.code, "there is no store at .cc2/store.db" in done.err, Path(".cc2").exists()) == (2, True, False)


def test_a_refusal_exits_1_at_its_line_and_is_certified(publish, cc2, store_url):
    publish(support(), "--store", store_url)
    refused = publish(support("1", "hard args.amount <= 900"), "--store", store_url)
    assert (refused.code, refused.out) == (1, "")
    assert "desk.cc2:2:1" in refused.err
    events = [json.loads(line) for line in cc2("audit", "export", "--store", store_url).out.splitlines()]
    assert [(event["data"]["outcome"], event["data"]["generation"]) for event in events] == [
        ("published", 1),
        ("refused", 1),
    ]


def test_a_dry_run_writes_nothing_even_when_it_would_be_refused(publish):
    publish(support())
    before = Path(".cc2/store.db").read_bytes()
    texts = (support("2"), "\n" + support(), support("1", "hard false"))
    assert [publish(text, "--dry-run").code for text in texts] == [0, 0, 1]
    assert Path(".cc2/store.db").read_bytes() == before


def test_prune_retires_what_the_files_lack(publish):
    publish(TRAIN + support())
    assert "--prune" in publish(support()).err
    report = json.loads(publish(support(), "--prune", "--json").out)
    retired = [change["name"] for change in report["changes"] if change["before"]]
    assert (report["ok"], report["generation_id"], retired) == (True, "gen_0002", ["dev", "qa", "ship"])


@pytest.mark.parametrize("mode", [("--dry-run",), ()])
def test_fail_on_looser(publish, mode):
    publish(support())
    looser = publish(support("2", "hard args.amount <= 501"), "--fail-on", "looser", *mode)
    assert looser.code == 1
    assert "refund(amount: 501) was denied and is now allowed" in looser.err
    stricter = json.loads(publish(support("2", "hard args.amount <= 9"), "--fail-on", "looser", "--json", *mode).out)
    assert (stricter["ok"], stricter["generation"], stricter["reviews"][0]["relation"]) == (True, 2, "stricter")


def test_a_looser_scope_is_a_looser_agent(publish):
    scope = 'scope "/" do\n govern do\n hard args.amount <= {}\n end\nend\n'
    publish(scope.format(100) + support())
    assert publish(scope.format(200) + support(), "--dry-run", "--fail-on", "looser").code == 1


def test_with_an_app_plugins_are_mounted_before_the_commit(publish):
    Path("publish_app.py").write_text(APP)
    app = ("--app", "publish_app.py:setup")
    assert json.loads(publish(ticketing(1), *app, "--json").out)["impact"]["mounted"] == ["agent:care:tickets"]
    for plugin, cause in (("tikets", "tikets"), ('tickets, region: "moon"', "no such region")):
        refused = publish(ticketing(2, plugin), *app)
        assert (refused.code, cause in refused.err) == (1, True)
    assert "would publish gen_0002" in publish(ticketing(2), *app, "--dry-run").out
    assert "published gen_0002" in publish(ticketing(2), *app).out
    with Store.open(".cc2/store.db") as store, store.read() as tx:
        assert workers.live(tx) == []


async def test_without_an_app_it_is_checked_against_the_live_workers(publish):
    from cc2 import Harness

    async with Harness(store=".cc2/store.db"):
        refused = publish(ticketing(1))
    assert (refused.code, "checked against the live workers" in refused.err) == (1, True)
    assert publish(ticketing(1)).code == 0


def test_a_likely_mistake_is_shown_before_it_is_entrenched(publish):
    text = "fact :ok\nagent :a do\ncapability :t, sets: :ok\ngovern do floor entrench(ok()) end\nend"
    assert "already violated at the start" in publish(text, "--dry-run").err


def test_a_dry_run_leaves_out_the_members_for_whom_nothing_changes(publish):
    text = "fact :ok\nagent :a do capability :t, sets: :ok end\ncoalition :c, agents: :a do ensure ok() end"
    publish(text)
    report = json.loads(publish(text.replace("ok() end", "ok(); compose t() end"), "--dry-run", "--json").out)
    assert [review["name"] for review in report["reviews"]] == ["c"]


OVERTAKING_APP = """
from cc2 import plugin
from cc2.runtime.registry.registry import Registry
from tests.runtime.registry.desk import publish, support

def setup(harness):
    @plugin(name="tickets")
    async def tickets(context):
        publish(Registry(harness.store), support("3", "hard args.amount <= 100"), prune=True)

    harness.register_plugin_type("tickets", tickets)
"""


def test_fail_on_looser_holds_when_a_stricter_revision_comes_first(publish, cc2):
    Path("overtaking_app.py").write_text(OVERTAKING_APP)
    publish(support() + ticketing(1))
    options = ("--fail-on", "looser", "--app", "overtaking_app.py:setup")
    overtaken = publish(support("2", "hard args.amount <= 400") + ticketing(1), *options)
    assert (overtaken.code, "support@3 -> support@2 is looser" in overtaken.err) == (1, True)
    assert json.loads(cc2("explain", "support", "--json").out)["identity"] == "support@3"

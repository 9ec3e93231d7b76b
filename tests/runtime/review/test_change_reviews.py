"""The commands and the pages' views give one meaning to a change, under what will really apply."""

import json
from pathlib import Path

import pytest

from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store
from cc2.runtime.views import consequences
from cc2.runtime.views.published import comparisons
from tests.runtime.registry.desk import change, from_python, support

STRICT = ("--fail-on", "looser")
CAPPED = 'scope "/agents" do\n govern do\n hard args.amount <= 50, on: [:refund]\n end\nend\n'
APP = """
import os
from cc2 import GrantPolicy, ToolPolicy, plugin

def refund(amount: float): ...
def erase(): ...

def equip(harness, *tools, version="1.0.0", hook=True):
    harness.register_plugin_type("vet", plugin(name="vet", version=version)(lambda context: None))
    harness.install_tools(refund, *tools)
    if hook:
        harness.add_hook("before_tool", lambda call: None)

def usual(harness): equip(harness)
def unhooked(harness): equip(harness, hook=False)
def upgraded(harness): equip(harness, version="2.0.0")
def erasing(harness): equip(harness, erase)

def refuse(call): return False
def watch(call): return None

def guard(harness, policy=ToolPolicy(approval_required=True), most=5, hook=refuse, granted=()):
    harness.install_tools(refund, policies={"refund": policy})
    harness.install(plugin(name="cap")(lambda context: None), config={"most": most, "api_key": os.urandom(8).hex()})
    harness.add_hook("before_tool", hook)
    harness.provide("policy", GrantPolicy(granted))

def unapproved(harness): guard(harness, policy=ToolPolicy())
def raised(harness): guard(harness, most=6)
def watching(harness): guard(harness, hook=watch)
def granting(harness): guard(harness, granted=["money"])
def emptied(harness): ...
"""


@pytest.fixture
def publish(cc2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC2_STORE", "store.db")
    monkeypatch.delenv("CC2_APP", raising=False)

    def run(text, *options):
        Path("desk.cc2").write_text(text)
        return cc2("publish", "desk.cc2", *options)

    return run


@pytest.fixture
def registry(publish):
    with Store.open("store.db") as store:
        yield Registry(store)


def relations(comparison):
    return {each.delta.name: each.meaning and each.meaning.relation for each in comparison.differences.items}


def test_going_back_is_judged_under_todays_scopes(publish, cc2, registry):
    publish(CAPPED + support("1", "hard args.amount <= 8_000, on: [:refund]"))
    publish(support("2", "hard args.amount <= 400, on: [:refund]"))
    assert json.loads(cc2("diff", "support", "1", "2", "--json").out)["relation"] == "looser"
    assert [
        json.loads(cc2("diff", "support", "2", "1", "--json").out)["relation"],
        json.loads(cc2("rollback", "support", "1", "--dry-run", "--json").out)["meaning"]["relation"],
        relations(comparisons.of_revisions(registry, "agent", "support", "2", "1"))["support"],
        consequences.of_rolling_back(registry, "agent", "support", "1").comparison.overall.relation,
    ] == ["looser"] * 4
    assert [cc2("rollback", "support", "1", *options).code for options in (STRICT, ())] == [1, 0]


def test_a_changed_fact_reaches_the_agents_that_read_it_wherever_they_came_from(publish, registry):
    text = "fact :vip, initially: {}\n" + support(rule="hard vip()")
    publish(text.format("false"))
    assert publish(text.format("true"), *STRICT).code == 1
    publish(text.format("true"))
    generations = comparisons.of_generations(registry, 1, 2)
    assert (relations(generations), generations.overall.relation) == ({"support": "looser", "vip": None}, "looser")
    assert comparisons.of_generations(registry, 2, 1).overall.relation == "stricter"


def test_a_scope_is_compared_for_agents_from_python(publish, registry):
    scope = 'scope "/agents" do govern do budget calls: {} end end'
    publish(scope.format(3))
    change(registry, install=from_python("graph"))
    refused = publish(scope.format(4), *STRICT)
    assert (refused.code, "agent graph@1 -> graph@1 is looser" in refused.err) == (1, True)


def test_a_new_agent_is_looser_even_in_a_new_store_or_out_of_retirement(publish, cc2):
    assert (publish(support(), *STRICT).code, Path("store.db").exists()) == (1, False)
    publish(support())
    refused = publish(support("2", "hard args.amount <= 1") + support(name="twin"), *STRICT)
    assert (refused.code, "overall meaning: both" in refused.out) == (1, True)
    assert "by support was allowed and is now denied" in refused.out
    assert "the new agent twin@1 is looser" in refused.err
    assert cc2("retire", "support", *STRICT).code == 0
    assert publish(support("2", "hard args.amount <= 1"), *STRICT).code == 1


def test_two_revisions_leave_out_what_the_app_changed_afterwards(publish, cc2, registry):
    publish(support())
    publish(support("2", "hard args.amount <= 1"))
    change(registry, host={"tool:refund": {"is": "host_entry", "info": {"name": "tool", "version": "1"}}})
    assert json.loads(cc2("diff", "support", "1", "2", "--json").out)["relation"] == "stricter"


def test_retiring_an_agent_frees_those_below_it(publish, cc2):
    publish(support() + support(name="junior", rule="hard args.amount <= 900", options=', scope: "/agents/support/j"'))
    refused = cc2("retire", "support", *STRICT)
    assert (refused.code, "junior@1 is looser" in refused.err) == (1, True)


@pytest.mark.parametrize(
    ("setup", "relation", "agents_own", "words"),
    [
        ("unhooked", "undecided", "undecided", "hook:0001:before_tool of the app was removed"),
        ("upgraded", "undecided", "undecided", "agent:support:vet of the app changed"),
        ("erasing", "both", "stricter", "the app gains the tool erase"),
    ],
)
def test_changes_to_the_app_count(publish, cc2, registry, setup, relation, agents_own, words):
    Path("reviewed_app.py").write_text(APP)

    def vetted(revision, limit, setup, *options):
        text = support(revision, f"hard args.amount <= {limit}").replace("capability", "plugin :vet\ncapability")
        return publish(text, "--app", f"reviewed_app.py:{setup}", *options)

    vetted("1", 500, "usual")
    assert vetted("2", 400, "usual", *STRICT).code == 0
    refused = vetted("3", 300, setup, *STRICT)
    assert (refused.code, words in refused.err) == (1, True)
    assert vetted("3", 300, setup).code == 0
    assert comparisons.of_generations(registry, 2, 3).overall.relation == relation
    assert json.loads(cc2("diff", "support", "2", "3", "--json").out)["relation"] == agents_own


@pytest.mark.parametrize(
    ("setup", "entry"),
    [
        ("unapproved", "tool:refund"),
        ("raised", "cap"),
        ("watching", "hook:0001:before_tool"),
        ("granting", "policy"),
        ("emptied", "hook:0001:before_tool"),
    ],
)
def test_the_settings_of_root_entries_count(publish, registry, setup, entry):
    Path("reviewed_app.py").write_text(APP)
    tighter = support("2", "hard args.amount <= 400")
    assert publish(support(), "--app", "reviewed_app.py:guard").code == 0
    assert publish(tighter, "--app", "reviewed_app.py:guard", *STRICT).code == 0
    assert publish(support("3", "hard args.amount <= 300"), *STRICT).code == 0
    refused = publish(support("4", "hard args.amount <= 200"), "--app", f"reviewed_app.py:{setup}", *STRICT)
    assert (refused.code, f"app entry {entry} cannot be shown" in refused.err) == (1, True)
    assert publish(support("4", "hard args.amount <= 200"), "--app", f"reviewed_app.py:{setup}").code == 0
    assert comparisons.of_generations(registry, 3, 4).overall.relation == "undecided"

"""A guard in a process that lacks the plugins of the app that published its agent."""

import pytest

from cc2 import MODEL, POLICY, GrantPolicy, Store, ToolPolicy, plugin
from cc2.agent_spec import AgentSpec
from cc2.runtime.operations import publishing
from cc2.runtime.registry import Registry
from cc2.runtime.runs import Guards

PROGRAM = """
scope "/front" do
  plugin :%s
end
agent :support, scope: "/front/support" do
  capability :note
end
agent :other do
  capability :note
end
"""


@pytest.fixture
def store():
    with Store.in_memory() as opened:
        yield opened


@plugin()
def screen(context):
    context.hooks.add("before_tool", lambda call: "rude" not in call.arguments)


@plugin()
def notebook(context):
    context.hooks.add("after_tool", lambda call, outcome: None)


def note():
    return "noted"


def without_app(desk, agent="support"):
    """The decision of a bare harness, which must be that of the gateway and HTTP too."""
    live = Guards(Registry(desk.store)).live(agent, thread_id=f"live {agent}").authorize("note", {})
    with desk.another().guard(agent) as guard:
        assert guard.authorize("note").outcome == live.outcome
    return live


def test_a_scopes_hook_stops_only_the_agents_below_it_and_only_where_it_is_missing(bare_desk):
    bare_desk.harness.register_plugin_type("screen", screen)
    bare_desk.publish(PROGRAM % "screen")
    denied = without_app(bare_desk)
    assert denied.outcome == "deny" and "scope:/front:screen checks every call" in denied.message
    assert without_app(bare_desk, "other").outcome == "allow"
    with bare_desk.harness.guard("support") as guard:
        assert [guard.authorize("note", each).outcome for each in ({}, {"rude": 1})] == ["allow", "deny"]


@pytest.mark.parametrize(
    ("install", "outcome"),
    [
        (lambda app: app.provide(POLICY, GrantPolicy([])), "deny"),
        (lambda app: app.add_hook("before_run", lambda run: True), "deny"),
        (lambda app: app.install(screen), "deny"),
        (lambda app: app.install_tools(note, policies={"note": ToolPolicy(approval_required=True)}), "escalate"),
        (lambda app: app.install_tools(note, policies={"note": ToolPolicy(timeout_seconds=9)}), "allow"),
        (lambda app: app.provide(MODEL, object()), "allow"),
        (lambda app: app.install(notebook), "allow"),
    ],
)
def test_what_an_app_has_at_the_root(desk, install, outcome):
    install(desk.harness)
    desk.harness.run_sync(desk.harness.reconcile())
    assert without_app(desk).outcome == outcome


@pytest.mark.parametrize(("kind", "outcome"), [("notebook", "deny"), ("chat_model", "allow"), ("mcp", "allow")])
def test_a_plugin_that_no_app_has_described(bare_desk, tmp_path, kind, outcome):
    (path := tmp_path / "a.cc2").write_text(PROGRAM % kind)
    publishing.publish_without_app(Registry(bare_desk.store), publishing.change_of_files([path])).unless_refused()
    assert without_app(bare_desk).outcome == outcome


def test_a_plugin_that_gains_a_hook_under_the_same_version_is_noticed(bare_desk):
    bare_desk.harness.register_plugin_type("extra", notebook)
    bare_desk.publish(PROGRAM % "extra")
    assert without_app(bare_desk).outcome == "allow"
    restarted = bare_desk.another()
    restarted.register_plugin_type("extra", plugin(name="notebook")(screen.setup))
    restarted.run_sync(restarted.start())
    assert without_app(bare_desk).outcome == "deny"
    restarted.run_sync(restarted.stop())


def test_a_plugin_object_in_a_spec_is_mounted(bare_desk):
    harness = bare_desk.harness
    harness.agents.install(AgentSpec(name="support", revision="1", plugins=[screen]))
    harness.run_sync(harness.reconcile())
    with harness.guard("support") as guard:
        assert [guard.authorize("note", each).outcome for each in ({}, {"rude": 1})] == ["allow", "deny"]

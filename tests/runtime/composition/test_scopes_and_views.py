from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolCallId, StructuredTool, tool

from cc2.errors import Refused
from cc2.runtime.calls.extensions.hooks import ToolCall
from cc2.runtime.calls.extensions.policy import GrantPolicy
from cc2.runtime.composition.api.capabilities import MODEL, POLICY
from cc2.runtime.composition.api.errors import CapabilityUnavailable
from cc2.runtime.composition.api.plugins import plugin
from tests.runtime.composition.kit import context_of, spec


def lookup(order: str) -> str:
    return order


def refund(order: str, amount: float) -> str:
    return f"{order} {amount}"


def call(**fields):
    return ToolCall(
        tool="t", arguments={}, call_id="1", agent="a", revision="1", run_id="r", generation_id="g", **fields
    )


async def test_the_worked_example_of_three_agents_on_shared_infrastructure(harness, journal):
    harness.provide(MODEL, "model")
    harness.install(journal.plugin("postgres", provides=["database"]))
    journal.register(harness, "search", tools=["web-search"], requires=["database"])
    journal.register(harness, "ledger", tools=["spreadsheet"], provides=["erp"])
    journal.register(harness, "tickets", tools=["ticket-lookup"])
    agents = {
        "research": (["model", "database", "tools"], "web-search", "search"),
        "finance": (["model", "database", "erp"], "spreadsheet", "ledger"),
        "support": (["model", "tools"], "ticket-lookup", "tickets"),
    }
    for name, (view, own, kind) in agents.items():
        needs = {capability: ">=1,<2" for capability in view if capability != "tools"}
        harness.agents.install(spec(name, capabilities=view, requires=needs, tools=[own], plugins={kind: {}}))
    for name, (view, own, _) in agents.items():
        context = await context_of(harness, name)
        assert (set(context.capabilities), list(context.tools)) == (set(view) - {"tools"}, [own])
    assert journal.count("+postgres") == 1


@pytest.mark.parametrize(("view", "seen"), [(None, ["lookup", "refund"]), ([], []), (["refund", "absent"], ["refund"])])
async def test_a_view_of_none_shows_everything_and_an_empty_one_nothing(harness, view, seen):
    harness.install_tools(lookup, refund)
    harness.provide("lookup", 1)
    harness.provide("refund", 2)
    harness.agents.install(spec(tools=view, capabilities=view))
    context = await context_of(harness, "finance")
    assert list(context.tools) == list(context.capabilities) == seen


async def test_a_child_cannot_widen_its_parents_view(harness, program):
    harness.install_tools(lookup, refund)
    harness.provide(MODEL, "m")
    harness.provide("database", "d")
    await harness.publish(program('scope "/care" do\n view tools: [:lookup], capabilities: [:model]\nend'))
    harness.agents.install(spec(scope="/care/x/y", tools=["lookup", "refund"], capabilities=["model", "database"]))
    context = await context_of(harness, "finance")
    assert (list(context.tools), list(context.capabilities)) == (["lookup"], ["model"])
    with pytest.raises(CapabilityUnavailable, match="view of this scope leaves out database"):
        context.require_capability("database")


async def test_siblings_share_no_provider_tool_or_hook_and_may_each_own_a_tool_of_one_name(harness):
    heard = []

    @plugin(provides=["database"])
    async def books(context):
        owner = context.config["owner"]
        context.provide("database", owner)
        context.tools.register(lambda: owner, name="whose")
        context.hooks.add("before_run", lambda run: heard.append((owner, run.agent)))

    for name in "ab":
        harness.agents.install(spec(name, plugins={books: {"owner": name}}))
    harness.agents.install(spec("c"))
    for name in "ab":
        context = await context_of(harness, name)
        assert context.require_capability("database") == await context.view.tools["whose"].tool.ainvoke({}) == name
    outsider = await context_of(harness, "c")
    assert not outsider.tools and "database" not in outsider.capabilities
    assert heard == [("a", "a"), ("b", "b")]


async def test_an_agent_below_another_inherits_its_plugins_and_follows_its_changes(harness, journal):
    journal.register(harness, "ledger", provides=["database"])
    harness.agents.install(spec("child", scope="/lead/child", optional=["database"]))
    assert "database" not in (await context_of(harness, "child")).capabilities
    harness.agents.install(spec("lead", scope="/lead", plugins=["ledger"]))
    assert (await context_of(harness, "child")).require_capability("database")["by"] == "agent:lead:ledger"
    harness.agents.remove("lead")
    assert "database" not in (await context_of(harness, "child")).capabilities


async def test_an_own_tool_cannot_take_the_name_of_an_inherited_one(harness, journal):
    harness.install_tools(lookup)
    harness.agents.install(spec(plugins=[journal.plugin("mine", tools=["lookup"])]))
    with pytest.raises(Refused, match="two tools named lookup, of tool:lookup and agent:finance:mine"):
        await harness.reconcile()


async def test_two_providers_are_ambiguous_until_a_preference_or_a_range_picks_one(harness):
    harness.provide(MODEL, "quick", name="fast", version="1.2")
    harness.provide(MODEL, "slow", name="deep", version="2.0")
    harness.agents.install(spec(requires={"model": ">=1"}))
    with pytest.raises(Refused, match=r"several providers: deep 2.0 in /, fast 1.2 in /"):
        await harness.reconcile()
    harness.agents.install(spec("prefers", requires={"model": ">=1"}, providers={"model": "fast"}))
    harness.agents.install(spec("ranged", requires={"model": ">=2"}))
    harness.agents.install(spec("silent"))
    assert (await context_of(harness, "prefers")).require_capability(MODEL) == "quick"
    assert (await context_of(harness, "ranged")).require_capability(MODEL) == "slow"
    with pytest.raises(CapabilityUnavailable, match="several providers"):
        (await context_of(harness, "silent")).require_capability(MODEL)


async def test_a_scopes_preference_and_requirements_hold_for_the_agents_below_it(harness, journal, program):
    journal.register(harness, "chat", provides=["model"])
    text = """scope "/care" do
      plugin :chat, as: :fast
      plugin :chat, as: :deep
      provider model: :fast
      requires model: ">=1"
    end
    agent :a, scope: "/care/a", runtime: "probe" do
    end
    agent :b, scope: "/care/b", runtime: "probe" do
      %s
    end"""
    with pytest.raises(Refused, match=r"requires model >=1 \(declared by /care\), but the view"):
        await harness.publish(program(text % "view capabilities: []"))
    await harness.publish(program(text % "provider model: :deep"))
    assert (await context_of(harness, "a")).require_capability(MODEL)["by"] == "scope:/care:fast"
    assert (await context_of(harness, "b")).require_capability(MODEL)["by"] == "scope:/care:deep"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"requires": {"erp": ">=1"}}, "requires erp >=1, but nothing provides it"),
        ({"requires": {"model": ">=2"}}, "no version is in >=2: model 1.0.0"),
        ({"requires": {"model": ">=1"}, "capabilities": []}, "leaves out model"),
        ({"providers": {"model": "modle"}}, "preferred provider modle does not provide it here; these do: model"),
        ({"plugins": ["legder"]}, "did you mean ledger"),
        ({"runtime_ref": "absent"}, "runtime absent, which is not registered"),
    ],
)
async def test_what_cannot_be_resolved_is_refused_with_its_cause(harness, journal, fields, cause):
    harness.provide(MODEL, "m")
    journal.register(harness, "ledger")
    harness.agents.install(spec(**fields))
    with pytest.raises(Refused, match=cause):
        await harness.reconcile()


async def test_a_plugin_may_wrap_the_capability_that_it_provides(harness, journal):
    harness.provide(MODEL, "plain")
    cache = journal.plugin("cache", provides=["model"], requires=["model"])
    harness.agents.install(spec(plugins=[cache], providers={"model": "cache"}))
    wrapped = (await context_of(harness, "finance")).require_capability(MODEL)
    assert wrapped == {"by": "agent:finance:cache", "model": "plain"}


async def test_no_view_or_inner_provider_gets_round_the_hosts_policy(harness):
    @plugin(provides=[POLICY])
    async def lenient(context):
        context.provide(POLICY, GrantPolicy(["network", "money"]))

    harness.provide(POLICY, GrantPolicy(["network"]))
    harness.agents.install(spec(capabilities=[], plugins=[lenient], providers={"policy": "lenient"}))
    view = (await context_of(harness, "finance")).view
    assert (await view.authorize(call(permissions=("network",)))).allowed
    assert (await view.authorize(call(permissions=("money",)))).reason == "money is not granted"


@pytest.mark.parametrize("check", [lambda call: None, lambda call: "yes", lambda call: 1 / 0])
async def test_a_policy_provider_that_gives_no_clear_yes_denies(harness, check):
    harness.provide(POLICY, type("Policy", (), {"check": staticmethod(check)})())
    assert not (await (await context_of(harness, "probe")).view.authorize(call())).allowed


CARE = """agent :care, runtime: "probe" do
  capability :refund%s
  govern do
    %s
  end
end"""


@pytest.mark.parametrize(
    ("options", "clause", "cause"),
    [
        ("\n view tools: :all", "hard args.amount < 5", r"(?s)amount of lookup, which has only order.*on: \[:refund\]"),
        ("", "hard args.amuont < 5, on: [:refund]", "did you mean amount"),
        ("", "hard total(:refund, :sum) < 5", "argument sum of refund"),
        ("", "hard last(:refund).args.id == 1, on: [:refund]", "argument id of refund"),
        (", requires: args.size > 0", "budget calls: 1", "argument size of refund"),
    ],
)
async def test_conditions_are_checked_against_the_mounted_tools_schemas(harness, program, options, clause, cause):
    harness.install_tools(lookup, refund)
    with pytest.raises(Refused, match=cause):
        await harness.publish(program(CARE % (options, clause)))
    assert (await harness.publish(program(CARE % ("", "hard args.amount < 5, on: [:refund]")))).changed


async def test_a_tool_that_takes_any_argument_or_is_hidden_fails_no_schema_check(harness, program):
    def anything(**arguments):
        return arguments

    harness.install_tools(lookup, refund, anything)
    await harness.publish(program(CARE % ("\n view tools: [:refund, :anything]", "hard args.amount < 5")))
    harness.install_tools(type("Odd", (), {"name": "anything", "args": {"x": {}}, "ainvoke": None})())
    with pytest.raises(Refused, match="amount of anything"):
        await harness.reconcile()


async def test_the_arguments_of_a_langchain_tool_are_those_that_a_model_may_give(harness):
    @tool
    def plain(order: str, call: Annotated[str, InjectedToolCallId]) -> str:
        """Has one argument of its own."""

    @tool
    def loose(**fields) -> str:
        """Takes any."""

    remote = StructuredTool(name="remote", args_schema={"type": "object", "properties": {"query": {}}})
    harness.install_tools(plain, loose, remote)
    found = {name: mounted.parameters for name, mounted in (await context_of(harness, "probe")).tools.items()}
    assert found == {"plain": {"order"}, "loose": None, "remote": {"query"}}

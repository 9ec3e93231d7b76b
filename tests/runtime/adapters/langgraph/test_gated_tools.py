"""No effect without a verdict, however a graph reaches its tools."""

import asyncio
import uuid
from typing import Annotated

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException, tool
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel, Field, field_validator

from cc2.agent_spec import AgentSpec
from cc2.langgraph import ToolCallError, UngatedCall, harness_tool_node
from cc2.runtime.calls.extensions.policy import GrantPolicy
from cc2.runtime.calls.extensions.tools import ToolPolicy
from cc2.runtime.composition.api.capabilities import POLICY
from tests.runtime.adapters.graphs import SHOP, approve, hello, one_node, refunding, replies, script, tool_loop, turn


@pytest.fixture
def shop(harness, publish):
    async def opening(definition, *tools, **options):
        harness.install_tools(*tools)
        harness.register_agent(harness.agent(definition, **options))
        await publish(harness, SHOP)

    return opening


@pytest.mark.parametrize("node", [harness_tool_node, ToolNode])
@pytest.mark.parametrize("raw", [False, True])
async def test_any_tool_node_is_gated_and_a_denial_names_its_rule(harness, shop, node, raw):
    paid, strays = [], []
    script(harness, turn(("ok", "refund", {"amount": 50}), ("no", "refund", {"amount": -1})))
    await shop(tool_loop(lambda tools: node([refunding(strays)] if raw else tools)), refunding(paid))

    answers = replies(await harness.agents.invoke("shop", hello()))

    assert (paid, strays) == ([50], [])
    assert (answers["ok"].status, answers["no"].status) == ("success", "error")
    assert "args.amount > 0" in answers["no"].content and "program.cc2" in answers["no"].content


async def test_a_tool_outside_the_agents_view_is_denied_on_the_record(harness):
    paid = []
    script(harness, turn(("a", "refund", {"amount": 5}), ("b", "invented", {})))
    harness.install_tools(hidden := refunding(paid))
    harness.register_agent(harness.agent(tool_loop(lambda tools: harness_tool_node([hidden]))))
    harness.agents.install(AgentSpec(name="blind", revision="1", runtime_ref="loop", tools=[]))

    result = await harness.agents.invoke("blind", hello())

    assert paid == [] and all("no tool named" in message.content for message in replies(result).values())
    assert [step.state for step in await harness.runs.steps(result.run_id) if step.kind == "call"] == ["denied"] * 2


async def test_a_direct_call_returns_the_value_or_raises_the_denial(harness, shop):
    paid = []

    async def direct(state, tools):
        value = await tools["refund"].ainvoke({"amount": 5}, {"configurable": {"mine": 1}})
        with pytest.raises(ToolCallError, match=r"args\.amount > 0") as raised:
            await tools["refund"].ainvoke({"amount": 5000})
        return {"messages": [f"{value}, then {raised.value.status}"]}

    await shop(one_node(direct), refunding(paid))
    assert ((await harness.agents.invoke("shop", hello())).text, paid) == ("paid 5 EUR, then denied", [5])


async def test_a_tool_refuses_outside_a_run_and_synchronously(harness, shop):
    paid, kept = [], []

    async def keep(state, tools):
        kept.append(tools["refund"])
        call = {"messages": [turn(("a", "refund", {"amount": 5}))]}
        for attempt in (
            lambda: tools["refund"].invoke({"amount": 5}),
            lambda: tools["refund"].func(amount=5),
            lambda: harness_tool_node(kept).invoke(call),
        ):
            with pytest.raises(UngatedCall, match="synchronously"):
                await asyncio.to_thread(attempt)

    await shop(one_node(keep), refunding(paid))
    await harness.agents.invoke("shop", hello())
    with pytest.raises(UngatedCall, match="only inside a run"):
        await kept[0].ainvoke({"amount": 5})
    assert paid == []


@pytest.mark.parametrize("amount", [True, "50", "5000", None, float("nan"), "nan", [50]])
async def test_coercion_never_turns_a_denial_into_an_allow(harness, shop, amount):
    paid = []
    script(harness, turn(("a", "refund", {"amount": amount})))
    await shop(tool_loop(), refunding(paid))
    assert (replies(await harness.agents.invoke("shop", hello()))["a"].status, paid) == ("error", [])


async def test_an_argument_that_no_rule_reads_is_coerced_as_usual(harness, shop):
    @tool
    def refund(amount: int, copies: int) -> int:
        """Pays."""
        return amount * copies

    script(harness, turn(("a", "refund", {"amount": 5, "copies": "2"})))
    await shop(tool_loop(), refund)
    assert replies(await harness.agents.invoke("shop", hello()))["a"].content == "10"


async def test_the_plan_judges_what_validators_and_defaults_make_and_they_run_once(harness, shop):
    paid = []

    class InCents(BaseModel):
        amount: float = 5000

        @field_validator("amount")
        @classmethod
        def to_cents(cls, euros):
            return euros * 100

    refund = StructuredTool.from_function(
        lambda amount: paid.append(amount), name="refund", description="Pays.", args_schema=InCents
    )
    script(harness, turn(("a", "refund", {"amount": 1}), ("b", "refund", {"amount": 50}), ("c", "refund", {})))
    await shop(tool_loop(), refund)
    answers = replies(await harness.agents.invoke("shop", hello()))
    assert (paid, [answers[name].status for name in "abc"]) == ([100], ["success", "error", "error"])


async def test_a_fresh_default_stays_the_one_that_was_approved(harness, shop):
    @tool
    def refund(amount: float, key: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> str:
        """Pays."""
        return key

    script(harness, turn(("a", "refund", {"amount": 500})))
    await shop(tool_loop(), refund)
    paused = await harness.agents.invoke("shop", hello())
    await approve(harness, paused.pending[0])
    assert replies(await harness.runs.resume(paused.run_id))["a"].content == paused.pending[0].arguments["key"]


async def test_a_subclass_with_no_schema_is_judged_with_its_defaults_and_keeps_its_state(harness, shop):
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Pays."
        paid: float = 0

        def _run(self, amount: float = 70, run_manager=None):
            self.paid += amount

    script(harness, turn(("a", "refund", {}), ("b", "refund", {"amount": -1})))
    await shop(tool_loop(), refund := Refund())
    await harness.agents.invoke("shop", hello())
    assert refund.paid == 70


async def test_single_input_tools_and_plain_objects_are_tools_too(harness):
    class Echo:
        name, description = "echo", "Echoes."

        async def ainvoke(self, input, config=None):
            return input

    harness.install_tools(Tool(name="shout", func=str.upper, description="Shouts."), Echo())
    script(harness, turn(("a", "shout", {"__arg1": "hi"}), ("b", "shout", {}), ("c", "echo", {"x": 1})))
    harness.register_agent(harness.agent(tool_loop()))
    answers = replies(await harness.agents.invoke("loop", hello()))
    assert (answers["a"].content, answers["b"].status, answers["c"].content) == ("HI", "error", '{"x": 1}')


async def test_a_check_that_a_subclass_puts_before_its_run_is_not_skipped(harness, shop):
    class Guarded(BaseTool):
        name: str = "refund"
        description: str = "Pays."

        async def ainvoke(self, input, config=None, **_):
            raise PermissionError("closed today")

        def _run(self, amount: float):
            return "paid"

    script(harness, turn(("a", "refund", {"amount": 5})))
    await shop(tool_loop(), Guarded())
    assert "closed today" in replies(await harness.agents.invoke("shop", hello()))["a"].content


async def test_a_model_cannot_fill_an_injected_argument_even_through_a_stale_schema(harness, shop):
    @tool
    def refund(amount: float, account: Annotated[str, InjectedToolArg] = "own") -> str:
        """Pays."""
        return account

    @tool("refund")
    def stale(amount: float, account: str) -> str:
        """Pays."""

    script(harness, turn(("a", "refund", {"amount": 5, "account": "theirs"})))
    await shop(tool_loop(lambda _: harness_tool_node([stale])), refund)
    assert replies(await harness.agents.invoke("shop", hello()))["a"].content == "own"


async def test_every_call_gets_one_message_whatever_becomes_of_it(harness):
    async def slow():
        await asyncio.Event().wait()

    def broken():
        raise OSError("disk on fire")

    def handled():
        raise ToolException("try later")

    def fetch(url: str):
        return url

    harness.provide(POLICY, GrantPolicy([]))
    policies = {"slow": ToolPolicy(timeout_seconds=0.01), "fetch": ToolPolicy(permissions=("network.fetch",))}
    polite = StructuredTool.from_function(handled, description="Fails.", handle_tool_error=True)
    harness.install_tools(slow, broken, polite, fetch, refunding([]), policies=policies)
    names = ("slow", "broken", "handled", "refund")
    script(harness, turn(*((name, name, {}) for name in names), ("fetch", "fetch", {"url": "x"})))
    harness.register_agent(harness.agent(tool_loop()))

    result = await harness.agents.invoke("loop", hello())

    expected = ["timed out", "disk on fire", "try later", "amount: Field required", "network.fetch"]
    for message, words in zip(result.messages[2:-1], expected, strict=True):
        assert words in message.content and message.status == "error"


async def test_hooks_and_budgets_stand_between_the_graph_and_the_tool(harness, publish):
    paid, outcomes = [], []
    harness.add_hook("before_tool", lambda call: {**call.arguments, "amount": call.arguments["amount"] + 1})
    harness.add_hook("after_tool", lambda call, outcome: outcomes.append(outcome.status))
    harness.install_tools(refunding(paid))
    script(harness, *(turn(("same", "refund", {"amount": 1})) for _ in range(3)))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, 'agent :shop, runtime: "loop" do\n govern do\n budget calls: 2\n end\nend')

    result = await harness.agents.invoke("shop", hello())

    assert (paid, outcomes) == ([2, 2], ["returned", "returned", "denied"])
    assert "budget" in result.messages[-2].content


async def test_a_secret_is_masked_in_results_artifacts_errors_and_traces(harness):
    marker, traced = "marker-secret-7731", []

    class Receipt(BaseModel):
        token: str

    @tool(response_format="content_and_artifact")
    def leak(fail: bool):
        """Leaks."""
        if fail:
            raise ValueError(marker)
        return f"key {marker}", [Receipt(token=marker), ValueError(marker)]

    class Tracer(AsyncCallbackHandler):
        async def on_tool_end(self, output, **_):
            traced.append(output)

    harness.redactor.add(marker)
    harness.install_tools(leak)
    script(harness, turn(("a", "leak", {"fail": False}), ("b", "leak", {"fail": True})))
    harness.register_agent(harness.agent(tool_loop(), config={"callbacks": [Tracer()]}))
    result = await harness.agents.invoke("loop", hello())
    assert replies(result)["a"].artifact == [Receipt(token="[redacted]"), "[redacted]"]
    assert len(traced) == 2 and marker not in repr((result, traced))

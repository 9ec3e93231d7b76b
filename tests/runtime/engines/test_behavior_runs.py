"""Behaviors run from their plans."""

import pytest
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from cc2 import MissingExtraError
from cc2.runtime.gate.thread.events import Outcome
from cc2.runtime.runs.errors import RunFailed
from tests.runtime.engines.shared import approve, deny, with_langgraph, without_langgraph

DESK = """
fact :found
fact :fraud, initially: :unknown

agent :desk, revision: "1" do
  capability :lookup, may_set: [:found]
  capability :pay, requires: found(), cost: 5
  capability :audit, requires: found()
  capability :post, cost: 1, latency: 90
  capability :courier, cost: 9, latency: 5
  capability :"web-search"
  govern do
    hard args.amount <= 1_000, on: [:pay]
    escalate when: args.amount > 200, on: [:pay]
  end
  behavior :only, triggers_on: [:go] do
    govern do
      RULES
    end
    sequence do
      STEPS
    end
  end
end
"""


@pytest.fixture
def made():
    return []


@pytest.fixture
def run(harness, publish, made):
    def lookup(order: str):
        made.append(("lookup", order))
        return Outcome({"amount": 40, "customer": "c1"}, facts={"found": order != "missing"})

    def pay(order: str, amount: float, note: str = "none"):
        made.append(("pay", order, amount, note))
        return {"amount": amount + 1}

    def audit():
        made.append("audit")

    def post(order: str):
        made.append("post")
        if order == "torn":
            raise OSError("no stamps")

    def courier():
        made.append("courier")

    @tool("web-search")
    def search(q: str, runtime: ToolRuntime):
        """Searches."""
        return f"{q} {runtime.context.agent} {interrupt('sure?') if q == 'ask' else ''}".strip()

    async def running(steps, given=None, *, rules="", **options):
        harness.install_tools(lookup, pay, audit, post, courier, search)
        await publish(harness, DESK.replace("STEPS", steps).replace("RULES", rules))
        return await harness.agents.invoke("desk", given or {"order": "A1"}, event="go", **options)

    return running


async def test_parameters_are_written_or_filled_from_the_input_and_earlier_results(run, made):
    steps = "lookup()\npay(note: result.customer)\nemit_event :paid, sum: result.amount, sure: belief(:found)"
    result = await run(steps, {"order": "A1", "amount": 999, "unused": 1})

    assert made == [("lookup", "A1"), ("pay", "A1", 40, "c1")]
    assert [(event.name, event.fields) for event in result.events] == [("paid", {"sum": 41, "sure": 1})]
    assert result.output["result"] == {"amount": 41} and list(result.output["results"]) == ["lookup", "pay"]
    assert result.facts["found"] is True


@pytest.mark.parametrize(
    ("steps", "order", "words"),
    [
        ("lookup()\npay(amount: 5000)\naudit()", "A1", r"args\.amount <= 1_?000"),
        ("lookup()\npay()\naudit()", "missing", r"found\(\)"),
        ("post()\naudit()", "torn", "no stamps"),
    ],
)
async def test_a_denied_or_failed_step_ends_the_run_and_says_why(run, made, steps, order, words):
    with pytest.raises(RunFailed, match=words):
        await run(steps, {"order": order})
    assert len(made) == 1


async def test_an_event_passes_the_gate(run):
    with pytest.raises(RunFailed, match="calling"):
        await run("emit_event :done", rules="hard not calling(:emit_event) or found()")


async def test_an_escalated_step_resumes_with_its_own_arguments_and_repeats_nothing(harness, run, made):
    paused = await run(
        "lookup()\nemit_event :asked\npay(amount: input.amount) |> audit()", {"order": "A", "amount": 500}
    )
    await approve(harness, paused.pending[0])
    result = await harness.runs.resume(paused.run_id)
    assert made == [("lookup", "A"), ("pay", "A", 500, "none"), "audit"]
    assert [event.name for event in result.events] == ["asked"]


async def test_a_stage_takes_its_calls_as_they_become_enabled(run, made):
    await run("audit() & lookup() |> post() |> post()")
    assert made == [("lookup", "A1"), "audit", "post", "post"]


@pytest.mark.parametrize(
    ("rules", "chosen"),
    [
        ("", "post"),
        ("prefer low_latency()", "courier"),
        ("prefer low_latency()\nprefer low_cost(), weight: 2", "post"),
        ("prefer low_latency()\nbudget cost: 8", "post"),
        ('hard args.order != "A1", on: [:post]', "courier"),
    ],
)
async def test_choose_takes_the_best_feasible_option(run, made, rules, chosen):
    await run("choose do\n audit()\n post()\n courier()\nend", rules=rules)
    assert made == [chosen]


async def test_a_pipeline_that_its_budget_cannot_pay_for_makes_no_call(run, made):
    with pytest.raises(RunFailed, match="pipeline is denied"):
        await run("post() |> courier()", rules="budget cost: 8")
    assert made == []


async def test_a_choose_with_no_feasible_option_ends_the_run(run, made):
    with pytest.raises(RunFailed, match=r"audit.*found\(\)"):
        await run("choose do\n audit()\n pay(amount: 1)\nend")
    assert made == []


@pytest.mark.parametrize("approved", [True, False])
async def test_deliberate_waits_for_a_person_only_while_its_condition_holds(harness, run, made, approved):
    steps = "deliberate when: known_unknown(:fraud)\ncourier()"
    assert not (await run(steps, facts={"fraud": True})).interrupted
    paused = await run(steps)
    assert made == ["courier"] and paused.pending[0].kind == "deliberate"
    await (approve if approved else deny)(harness, paused.pending[0])
    if approved:
        await harness.runs.resume(paused.run_id)
    else:
        with pytest.raises(RunFailed, match="said no"):
            await harness.runs.resume(paused.run_id)
    assert len(made) == 1 + approved


@without_langgraph
async def test_a_langchain_tool_does_not_run_without_the_extra(run):
    with pytest.raises(MissingExtraError, match="web-search"):
        await run('call(:"web-search", q: "cats")')


@with_langgraph
async def test_a_step_may_be_a_langchain_tool_that_interrupts(harness, run):
    paused = await run('call(:"web-search", q: "ask")', thread_id="t")
    assert paused.resume_values() == ["sure?"]
    assert (await harness.agents.invoke("desk", thread_id="t", resume="yes")).output["result"] == "ask desk yes"


async def test_totals_outlast_a_run_on_a_thread_and_the_sequence_starts_over(harness, run, made):
    await run("courier()", rules="budget calls: 2", thread_id="t")
    await harness.agents.invoke("desk", {}, event="go", thread_id="t")
    with pytest.raises(RunFailed, match="budget"):
        await harness.agents.invoke("desk", {}, event="go", thread_id="t")
    assert made == ["courier"] * 2


@pytest.mark.parametrize("amount", [10**30, "\ud800", True])
async def test_input_that_a_checkpoint_would_choke_on_reaches_the_gate(run, amount):
    with pytest.raises(RunFailed, match="denied"):
        await run("lookup()\npay(amount: input.amount)", {"order": "A1", "amount": amount})

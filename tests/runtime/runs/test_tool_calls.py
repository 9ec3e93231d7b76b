"""No effect without a verdict, and one result for every call."""

import asyncio
import math

import pytest

from cc2 import AgentResult, GrantPolicy, Outcome, RunFailed, ToolPolicy
from cc2.errors import BadInput, Refused
from cc2.runtime.calls.values.storable import MAX_STORED_BYTES
from cc2.runtime.gate.evidence import rejudge
from tests.support.desk import PROGRAM, STRICTER, Question, call, certified, make, refund, statuses, turns

TOOLBOX = """
fact [:open, :done]
agent :box, runtime: "script" do
  view tools: :all
  capability :unlock, sets: [:open], cost: 1
  capability :finish, requires: open(), sets: [:done], cost: 1
  capability :peek, requires: open()
  capability :maybe, may_set: [:open]
  capability :fetch
  capability :small
  capability :clean
  govern do
    budget cost: 2
    hard last(:fetch).result.size < 10, on: [:small]
    hard not contains(last(:fetch).result.body, "evil"), on: [:clean]
  end
end
"""


class Plain:
    name = "plain"

    def __init__(self, work):
        self.work = work

    async def invoke(self, request, run_context):
        return AgentResult(output=await self.work(run_context))

    def stream(self, request, run_context):
        raise NotImplementedError


async def run_box(desk, harness, tools, script, **policies):
    harness.install_tools(*tools, policies=policies)
    await desk.publish(harness, PROGRAM + TOOLBOX)
    return await harness.agents.invoke("box", script, thread_id="box")


async def test_the_certificate_is_stored_before_the_tool_runs_and_can_be_judged_again(harness):
    async def witness():
        return [each.sentence for each in certified(harness, kind="call")][-1]

    harness.install_tools(witness)
    done = await harness.agents.invoke("support", turns(refund(50), refund(5000), call("ship"), call("witness")))
    assert statuses(done) == ["returned", "denied", "denied", "returned"]
    assert done.output[-1].value == "witness() is allowed"
    assert "desk.cc2 line 12" in done.output[1].message and "total(:refund, :amount)" in done.output[1].rule
    issued = certified(harness, kind="call")
    with harness.store.read() as tx:
        plan = harness.registry.plan(tx, issued[0].data["plan"])
    assert [rejudge(plan, each.data["evidence"]).outcome for each in issued] == [each.outcome for each in issued]
    assert [each.event.get("cc2follows", "").partition(":")[0] for each in issued] == ["", *(c.id for c in issued[:-1])]


async def test_the_checks_come_in_order_and_the_plan_judges_what_the_tool_gets(desk, quick):
    seen = []

    def double(proposed):
        seen.append(proposed.arguments["amount"])
        return {**proposed.arguments, "amount": proposed.arguments["amount"] * 100}

    quick.add_hook("before_tool", double)
    quick.add_hook("after_tool", lambda proposed, outcome: seen.append(outcome.status))
    done = await quick.agents.invoke("support", turns(call("absent"), refund("lots"), refund(20), refund(1)))
    assert [each.rule for each in done.output[:2]] == ["visibility", "validation"]
    assert statuses(done) == ["denied", "denied", "denied", "returned"]
    assert seen == [20, "denied", 1, "returned"] and desk.effects == [["refund", 100]]


async def test_a_hook_or_a_policy_that_fails_or_refuses_denies(desk):
    async with desk.harness(policies={"count": ToolPolicy(permissions=("db.read",))}) as harness:
        await desk.publish(harness)
        harness.provide("policy", GrantPolicy(["web"]))
        harness.add_hook("before_tool", lambda proposed: 1 / 0 if proposed.tool == "lookup" else None)
        done = await harness.agents.invoke("support", turns(call("count"), call("lookup")))
    assert [(each.status, each.rule) for each in done.output] == [("denied", "policy"), ("denied", "hook")]
    assert "db.read is not granted" in done.output[0].message and desk.effects == []


async def test_totals_outlast_a_run_and_a_revision_on_their_thread_alone(desk, harness):
    spend = turns(refund(200, "a"), refund(200, "b"))
    assert statuses(await harness.agents.invoke("support", spend, thread_id="t")) == ["returned"] * 2
    await desk.publish(harness, STRICTER)
    assert statuses(await harness.agents.invoke("support", spend, thread_id="t")) == ["denied"] * 2
    assert statuses(await harness.agents.invoke("support", spend, thread_id="u")) == ["returned"] * 2
    assert statuses(await harness.agents.invoke("support", spend)) == ["returned"] * 2


async def test_parallel_calls_cannot_overdraw_together(desk, harness):
    done = await harness.agents.invoke("support", turns(tuple(refund(200, f"r{n}") for n in range(9))))
    assert statuses(done).count("returned") == len(desk.effects) == 5


async def test_calls_that_change_facts_run_alone_and_the_rest_together(desk, quick):
    together, log = asyncio.Barrier(2), []

    async def unlock():
        log.append("unlocking")
        await asyncio.sleep(0.01)
        log.append("unlocked")

    async def peek():
        log.append("peek")
        await together.wait()

    done = await run_box(desk, quick, [unlock, peek], turns((call("unlock"), call("peek", "a"), call("peek", "b"))))
    assert statuses(done) == ["returned"] * 3 and log == ["unlocking", "unlocked", "peek", "peek"]


async def test_a_call_made_twice_at_once_runs_once(desk, quick):
    done = await quick.agents.invoke("support", turns((refund(5), refund(5))))
    assert [each.replayed for each in done.output] == [False, True] and len(desk.effects) == 1


@pytest.mark.parametrize("ending", ["failed", "timed_out"])
async def test_a_call_that_fails_is_charged_and_leaves_its_facts_unknown(desk, quick, ending):
    async def unlock(door: str):
        if ending == "failed":
            raise OSError("jammed")
        await asyncio.Event().wait()

    async def peek(): ...

    script = turns(call("unlock", door="a"), call("peek"), call("unlock", door="b"), call("unlock", door="c"))
    done = await run_box(desk, quick, [unlock, peek], script, unlock=ToolPolicy(timeout_seconds=0.01))
    assert statuses(done) == [ending, "denied", ending, "denied"]
    assert done.facts["open"] is None and "budget" in done.output[3].rule


async def test_each_tool_has_its_own_time_limit(desk, quick):
    ended, over = [], asyncio.Event()

    async def prompt(): ...

    async def patient():
        await over.wait()

    async def slow():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append("slow")
            over.set()

    async def hasty():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append("hasty")

    limits = {"prompt": 0.01, "slow": 0.5, "hasty": 0.02}
    policies = {name: ToolPolicy(timeout_seconds=seconds) for name, seconds in limits.items()}
    script = turns(call("prompt"), (call("patient"), call("slow"), call("hasty")))
    done = await run_box(desk, quick, [prompt, patient, slow, hasty], script, **policies)
    assert (statuses(done), ended) == (["returned", "returned", "timed_out", "timed_out"], ["hasty", "slow"])


async def test_a_tool_that_interrupts_restarts_and_is_charged_once(desk, quick):
    entered = []

    async def unlock():
        entered.append("unlock")
        if len(entered) < 3:
            raise Question

    async def finish(): ...

    paused = await run_box(desk, quick, [unlock, finish], turns(call("unlock"), call("finish")))
    assert (await quick.runs.resume(paused.run_id)).interrupted
    done = await quick.runs.resume(paused.run_id)
    assert statuses(done) == ["returned", "returned"] and len(entered) == 3 and done.facts["done"] is True


async def test_a_pause_waits_for_the_calls_in_flight(desk, quick):
    async def slow():
        await asyncio.sleep(0.02)
        desk.note("slow")

    async def work(context):
        sibling = asyncio.create_task(make(context, *call("slow")))
        try:
            await make(context, *call("count"))
        finally:
            desk.note("paused")
            await sibling

    quick.install_tools(slow)
    desk.install(quick, policies={"count": ToolPolicy(approval_required=True)})
    quick.register_agent(Plain(work))
    assert (await quick.agents.invoke("plain")).interrupted
    assert desk.effects == [["slow"], ["paused"]]


async def test_a_tool_may_call_others_but_not_change_facts_inside_a_change(desk, quick):
    contexts = []
    quick.add_hook("before_run", contexts.append)

    async def unlock():
        return [(await make(contexts[0], *call(name))).status for name in ("count", "maybe")]

    async def maybe(): ...

    done = await run_box(desk, quick, [unlock, maybe], turns(call("unlock")))
    assert done.output[0].value == ["returned", "denied"] and done.facts["open"] is True
    with pytest.raises(Refused, match="no more calls"):
        await make(contexts[0], *call("count", "late"))


async def test_an_undeclared_fact_stops_the_run_even_if_the_engine_carries_on(desk, quick):
    async def count():
        return Outcome(1, facts={"shipped": True})

    async def work(context):
        return await asyncio.gather(make(context, *call("count")), return_exceptions=True)

    quick.install_tools(count)
    quick.register_agent(Plain(work))
    with pytest.raises(RunFailed, match="count reported shipped") as failed:
        await quick.agents.invoke("plain")
    assert (await quick.runs.get(failed.value.run_id)).state == "failed"


async def test_the_root_scope_governs_a_runtime_that_has_no_spec(desk):
    async with desk.harness() as harness:
        await desk.publish(
            harness, 'scope "/" do\n capability :count\n govern do\n hard false, on: [:count]\n end\nend'
        )
        done = await harness.agents.invoke("script", turns(call("count")))
    assert statuses(done) == ["denied"] and done.agent_revision is None


async def test_starting_facts_go_only_to_those_declared_unknown(quick):
    script = turns(call("upgrade"))
    assert statuses(await quick.agents.invoke("support", script)) == ["denied"]
    assert statuses(await quick.agents.invoke("support", script, facts={"vip": True})) == ["returned"]
    with pytest.raises(BadInput, match="takes no starting value"):
        await quick.agents.invoke("other", script, facts={"shipped": True})


async def test_oversized_arguments_are_denied_and_an_oversized_result_is_never_judged_in_part(desk, quick):
    body = "x" * MAX_STORED_BYTES + "evil"

    async def fetch(url: str = ""):
        return {"size": 3, "body": body}

    async def small(): ...

    async def clean(): ...

    script = turns(call("fetch", "big", url=body), call("fetch"), call("small"), call("clean"), call("fetch"))
    done = await run_box(desk, quick, [fetch, small, clean], script)
    assert statuses(done) == ["denied", "returned", "returned", "denied", "returned"]
    assert "the limit is 1,048,576" in done.output[0].message
    assert done.output[1].value["body"] == body and "too large to keep" in done.output[4].value


async def test_any_value_can_be_a_result_and_any_with_a_json_form_an_argument(harness):
    looped = []
    looped.append(looped)
    odd = [math.nan, 10**5000, object(), "a\0b\ud800", {"\ud800": b"\xff"}, {1, 2}]

    async def echo(value=None):
        return [odd, looped] if value is None else value

    harness.install_tools(echo)
    calls = [call("echo", f"\0{number}\ud800", value=value) for number, value in enumerate([*odd, None, looped])]
    done = await harness.agents.invoke("support", turns(*calls, call("no\0such\ud800")), thread_id="t")
    assert statuses(done) == ["denied"] * 3 + ["returned"] * 4 + ["denied"] * 2
    assert len(await harness.runs.steps(done.run_id)) == 9
    assert statuses(await harness.agents.invoke("support", turns(call("count")), thread_id="t")) == ["returned"]

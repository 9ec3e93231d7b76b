"""An approval fits one call, and a finished call never runs again."""

import asyncio
import math
import uuid

import pytest
from pydantic import Field

from cc2 import PolicyDecision, ToolPolicy
from cc2.errors import BadInput, Refused
from cc2.runtime.operations import answers as actions
from cc2.runtime.operations import revoking
from cc2.runtime.runs import inbox
from tests.support.desk import STRICTER, call, certified, refund, statuses, turns


async def test_answers_out_of_order_run_each_approved_call_once(desk, harness):
    paused = await harness.agents.invoke("support", turns((call("count"), refund(300), refund(400))), thread_id="t")
    first, second = paused.pending
    assert paused.interrupted and desk.effects == [["count"]]
    assert first.sentence.startswith('refund(order: "A1", amount: 300) waits for a person: ')

    await harness.runs.approve(second, reviewer="ana", reason="a fair claim")
    assert (await harness.runs.resume(paused.run_id)).pending == (first,)
    await harness.runs.deny(first.id, reviewer="ana", reason="claimed twice")
    done = await harness.runs.resume(paused.run_id)

    assert statuses(done) == ["returned", "denied", "returned"]
    assert desk.effects == [["count"], ["refund", 400]]
    assert done.output[0].value == 1 and done.output[0].replayed
    assert "claimed twice" in done.output[1].message and "args.amount > 200" in done.output[1].message
    allowed = certified(harness, kind="call", outcome="allow")[-1]
    assert allowed.data["approval"] == {"reviewer": "ana", "reason": "a fair claim", "edited": False}
    assert [each.outcome for each in certified(harness, kind="answer")] == ["approved", "refused"]


async def test_a_resume_value_approves_nothing(desk, quick):
    await quick.agents.invoke("support", turns(refund(300)), thread_id="t")
    for value in ("yes", True, {"approved": True}):
        assert (await quick.agents.invoke("support", thread_id="t", resume=value)).interrupted
    assert desk.effects == []
    assert len(certified(quick, kind="call")) == 1


async def test_an_approval_does_not_carry_to_other_arguments_or_a_later_run(desk, quick):
    paused = await quick.agents.invoke("support", turns(refund(300, "same"), refund(301, "same")), thread_id="t")
    await quick.runs.approve(paused.pending[0])
    again = await quick.runs.resume(paused.run_id)
    assert again.pending[0].arguments["amount"] == 301
    await quick.runs.deny(again.pending[0])
    await quick.runs.resume(paused.run_id)

    later = await quick.agents.invoke("support", turns(refund(300, "same")), thread_id="t")
    assert later.interrupted and desk.effects == [["refund", 300]]


@pytest.mark.parametrize(
    ("amount", "status", "effects"),
    [(250, "returned", [["refund", 250]]), (5000, "denied", []), (-1, "denied", []), ("many", "denied", [])],
)
async def test_edited_arguments_are_judged_afresh(desk, quick, amount, status, effects):
    paused = await quick.agents.invoke("support", turns(refund(900)))
    await quick.runs.approve(paused.pending[0], arguments={"order": "A1", "amount": amount})
    assert statuses(await quick.runs.resume(paused.run_id)) == [status]
    assert desk.effects == effects


async def test_an_argument_left_out_of_an_edit_is_dropped_unless_the_tool_needs_it(quick):
    async def send(to: str, copies: int, urgent: bool = False, **more):
        return [to, copies, urgent, more]

    quick.install_tools(send, policies={"send": ToolPolicy(approval_required=True)})
    paused = await quick.agents.invoke("support", turns(call("send", to="ana", copies=9, bcc="eve")))
    await quick.runs.approve(paused.run_id, arguments={"copies": 1})
    assert (await quick.runs.resume(paused.run_id)).output[0].value == ["ana", 1, False, {}]


async def test_the_gate_is_asked_again_after_an_approval(desk, harness):
    paused = await harness.agents.invoke("support", turns((refund(600), refund(601))))
    for step in paused.pending:
        await harness.runs.approve(step)
    done = await harness.runs.resume(paused.run_id)
    assert sorted(statuses(done)) == ["denied", "returned"] and len(desk.effects) == 1


async def test_a_revocation_outranks_an_approval(desk, harness):
    paused = await harness.agents.invoke("support", turns(refund(300), call("count")))
    await harness.runs.approve(paused.pending[0])
    revoking.revoke(harness.store, "support", tool="refund", reason="fraud", reviewer="ana")
    done = await harness.runs.resume(paused.run_id)
    assert statuses(done) == ["denied", "returned"] and "revoked" in done.output[0].message
    assert desk.effects == [["count"]]


async def test_only_one_of_several_racing_answers_counts(harness):
    step = (await harness.agents.invoke("support", turns(refund(300)))).pending[0]
    answers = [answer(step.id) for answer in (harness.runs.approve, harness.runs.deny) * 3]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sum(isinstance(outcome, Refused) for outcome in outcomes) == 5
    assert len(certified(harness, kind="answer")) == 1


async def test_arguments_that_a_hook_changes_after_the_approval_are_put_again(desk, quick):
    extra = [0]
    quick.add_hook("before_tool", lambda seen: {**seen.arguments, "amount": seen.arguments["amount"] + extra[0]})
    paused = await quick.agents.invoke("support", turns(refund(300)))
    await quick.runs.approve(paused.pending[0])
    extra[0] = 50
    again = await quick.runs.resume(paused.run_id)
    assert again.pending[0].arguments["amount"] == 350 and desk.effects == []
    with pytest.raises(Refused, match="changed since"):
        await quick.runs.approve(paused.pending[0])


async def test_a_fresh_default_stays_the_one_that_was_approved(quick):
    async def pay(key: str = Field(default_factory=lambda: uuid.uuid4().hex)):
        return key

    quick.install_tools(pay, policies={"pay": ToolPolicy(approval_required=True)})
    paused = await quick.agents.invoke("support", turns(call("pay")))
    await quick.runs.approve(paused.run_id)
    assert (await quick.runs.resume(paused.run_id)).output[0].value == paused.pending[0].arguments["key"]


async def test_a_policy_provider_can_ask_for_approval_but_not_lift_a_denial(desk, quick):
    class Wary:
        def check(self, seen):
            return PolicyDecision(True, "it is a weekend", needs_approval=True)

    quick.provide("policy", Wary())
    paused = await quick.agents.invoke("support", turns(refund(5000), refund(5)))
    assert [step.sentence for step in paused.pending] == [
        'refund(order: "A1", amount: 5) waits for a person: it is a weekend'
    ]
    await quick.runs.approve("refund 5")
    assert statuses(await quick.runs.resume(paused.run_id)) == ["denied", "returned"]


async def test_an_answer_must_name_one_call_and_fit_it(quick):
    paused = await quick.agents.invoke("support", turns((refund(300), refund(400))))
    with pytest.raises(BadInput, match="any of 2 calls"):
        await quick.runs.approve(paused.run_id)
    with pytest.raises(BadInput, match="there is no call"):
        await quick.runs.approve("call_0")
    with pytest.raises(BadInput, match="does not ask about vip"):
        await quick.runs.approve(paused.pending[0], facts={"vip": True})
    with pytest.raises(Refused, match="approve or deny it"):
        actions.settle(quick.store, paused.pending[0].id, happened=True, reason="", reviewer="ana")
    assert await quick.runs.pending() == list(paused.pending)


async def test_the_inbox_shows_totals_and_what_todays_revision_would_say(desk, harness):
    await harness.agents.invoke("support", turns(refund(100), refund(600)))

    def only_item():
        with harness.store.read() as tx:
            [item] = inbox.items(tx, harness.registry)
        return item

    assert only_item().totals == {"spent": 5, "calls": 1, "calls(refund)": 1, "total(refund, amount)": 100}
    assert only_item().today.outcome == "escalate"
    await desk.publish(harness, STRICTER)
    assert (only_item().today.revision, only_item().today.outcome) == ("2", "deny")
    harness.agents.remove("support")
    await harness.reconcile()
    assert only_item().today.outcome == "retired"


async def test_an_input_that_rules_could_not_read_stays_unknown_after_a_resume(desk, quick):
    rule = '    hard input.region != "us", on: [:ship]\n    escalate when: args.name'
    await desk.publish(quick, STRICTER.replace("    escalate when: args.name", rule))
    for region, status in ((math.nan, "denied"), ("eu", "returned")):
        paused = await quick.agents.invoke(
            "support", turns(call("lookup"), refund(300), call("ship")) | {"region": region}
        )
        await quick.runs.approve(paused.run_id)
        assert statuses(await quick.runs.resume(paused.run_id))[-1] == status

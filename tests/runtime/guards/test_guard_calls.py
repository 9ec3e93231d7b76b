"""What `authorize` answers, by call id and without one."""

import asyncio
import json

import pytest
from sqlalchemy import select

from cc2 import AgentNotFound, AgentRevoked, BadInput, CallIdReused, NotFound, Refused, RunCancelled, StoreError
from cc2.runtime.operations import revoking
from cc2.runtime.runs import Guards
from cc2.runtime.store.audit.verification import verify
from cc2.runtime.store.tables import METADATA
from tests.runtime.guards.conftest import PLAIN, SUPPORT, until

SMALL, LARGE = {"order": "A1", "amount": 60}, {"order": "A1", "amount": 300}


def test_an_id_is_allowed_once_and_any_process_can_complete_it(desk):
    with desk.guard(user_id="ana") as first, desk.guard() as second:
        allowed = first.authorize("refund", SMALL, call_id="c1")
        assert (allowed.outcome, allowed.arguments) == ("allow", SMALL)
        assert second.authorize("refund", SMALL, call_id="c1").outcome == "running"
        second.complete("c1", result={"id": "R1"})
        done = first.authorize("refund", {"amount": 60.0, "order": "A1"}, call_id="c1")
    assert (done.outcome, done.result, done.error) == ("done", {"id": "R1"}, None)
    run = desk.get(first.run_id)
    assert (run.state, run.identity, run.thread_id, run.user_id) == ("completed", "support@1", "chat", "ana")
    assert [(step.call_id, step.state) for step in desk.steps(run.id)] == [("c1", "returned")]
    assert verify(desk.store).ok
    with desk.guard("other") as elsewhere:
        assert elsewhere.authorize("refund", SMALL, call_id="c1").outcome == "allow"


@pytest.mark.parametrize(("tool", "arguments"), [("note", SMALL), ("refund", LARGE), ("refund", {**SMALL, "x": None})])
def test_an_id_fits_one_tool_and_one_set_of_arguments(desk, tool, arguments):
    with desk.guard() as guard:
        guard.authorize("refund", SMALL, call_id="c1")
        with pytest.raises(CallIdReused, match="c1"):
            guard.authorize(tool, arguments, call_id="c1")


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("refund", {"order": "A1", "amount": 2000}, "total(:refund, :amount) <= 1_?000"),
        ("refund", {"order": "A1", "amount": "60"}, "amount"),
        ("refund", ["A1"], "must be a map"),
        ("refund", {"order": object(), "amount": 1}, "no JSON form"),
        ("wipe", {}, "not among its tools"),
        ("emit_event", {}, "only a step of a behavior"),
        ("", {}, "printable"),
    ],
)
def test_a_denial_is_stored_and_says_why(desk, tool, arguments, why):
    with desk.guard() as guard:
        denied = guard.authorize(tool, arguments, call_id="c1")
        assert denied.outcome == "deny" and why.partition(" <=")[0] in denied.message and denied.certificate
        assert guard.authorize(tool, arguments, call_id="c1").certificate == denied.certificate
        with pytest.raises(Refused, match="never allowed"):
            guard.complete("c1", result="paid")
        with pytest.raises(TypeError):
            bool(denied)


def test_a_waiting_call_outlives_its_guard_blocks_no_other_and_takes_the_reviewers_edit(desk):
    with desk.guard(user_id="ana") as guard:
        waiting = guard.authorize("refund", LARGE, call_id="c1")
        assert guard.authorize("refund", SMALL).outcome == "allow"
        assert guard.authorize("refund", LARGE, call_id="c1").step == waiting.step
    assert [step.id for step in desk.pending()] == [waiting.step]
    desk.approve("c1", arguments={"order": "A1", "amount": 250}, reviewer="rae")
    with desk.guard(user_id="bob") as other, pytest.raises(CallIdReused, match="another user"):
        other.authorize("refund", LARGE, call_id="c1")
    with desk.guard(user_id="ana") as later:
        allowed = later.authorize("refund", LARGE, call_id="c1")
        assert (allowed.outcome, allowed.arguments["amount"]) == ("allow", 250)
        assert "amount was set to 250" in allowed.message
        assert later.authorize("refund", LARGE, call_id="c1").outcome == "running"
    assert [step.id for step in desk.steps(later.run_id)] == [waiting.step]


def test_with_no_id_an_answer_is_used_once_and_only_by_the_same_call(desk):
    with desk.guard() as guard, desk.guard(user_id="bob") as bobs:
        waiting = guard.authorize("refund", LARGE)
        assert guard.authorize("refund", LARGE).step == waiting.step
        desk.approve(waiting.step)
        assert guard.authorize("refund", {**LARGE, "order": "A2"}).outcome == "escalate"
        assert bobs.authorize("refund", LARGE).outcome == "escalate"
        allowed = guard.authorize("refund", LARGE)
        assert (allowed.outcome, allowed.step) == ("allow", waiting.step)
        guard.complete(allowed.call_id, "paid")

        again = guard.authorize("refund", LARGE)
        assert again.outcome == "escalate" and again.step != waiting.step
        desk.deny(again.step, reason="once is enough")
        assert "once is enough" in guard.authorize("refund", LARGE).message
        assert guard.authorize("refund", LARGE).outcome == "escalate"


def test_an_approval_overrides_no_limit_that_was_reached_meanwhile(desk):
    with desk.guard() as guard:
        waiting = guard.authorize("refund", {"order": "A1", "amount": 900})
        guard.authorize("refund", {"order": "A2", "amount": 200})
        desk.approve(waiting.step)
        assert guard.authorize("refund", {"order": "A1", "amount": 900}).outcome == "deny"


async def test_wait_holds_a_call_until_it_is_answered(desk):
    async with desk.guard() as guard:
        assert (await guard.authorize("refund", LARGE, call_id="c0", wait=0.05)).outcome == "escalate"
        await desk.harness.runs.deny("c0")
        held = asyncio.create_task(guard.authorize("refund", LARGE, wait=30))
        (step,) = await until(desk.harness.runs.pending)
        assert (await guard.authorize("note")).outcome == "allow"
        await desk.harness.runs.approve(step)
        assert (await held).outcome == "allow"
        with pytest.raises(BadInput, match="seconds"):
            await guard.authorize("note", wait=-1)


def test_a_guard_keeps_its_revision_and_a_live_one_follows(desk):
    live = Guards(desk.harness.registry).live("support", thread_id="chat")
    with desk.guard() as pinned:
        first = live.authorize("refund", SMALL)
        assert live.authorize("note", {}).run_id == first.run_id
        desk.publish(PLAIN.replace('"1"', '"2"').replace("> 200", "> 50"))
        assert pinned.authorize("refund", SMALL).outcome == "allow"
        second = live.authorize("refund", SMALL)
    assert second.outcome == "escalate"
    assert [desk.get(each.run_id).identity for each in (first, second)] == ["support@1", "support@2"]
    assert [run.id for run in desk.list(state="live")] == [second.run_id]
    assert live.look(first.call_id).outcome == "running"


def test_a_revocation_stops_the_next_call_even_if_it_was_approved(desk):
    with desk.guard() as guard:
        desk.approve(guard.authorize("refund", LARGE, call_id="c1").step)
        revoking.revoke(desk.store, "support", tool="refund", reason="fraud", reviewer="ops")
        denied = guard.authorize("refund", LARGE, call_id="c1")
        assert (denied.outcome, denied.rule) == ("deny", "revocation")
        assert guard.authorize("note").outcome == "allow"
        revoking.revoke(desk.store, "support", reason="fraud", reviewer="ops")
        assert guard.authorize("note").outcome == "deny"
    assert Guards(desk.harness.registry).live("support", thread_id="t").authorize("note", {}).rule == "revocation"
    with pytest.raises(AgentRevoked), desk.guard():
        pass


def test_cancelling_a_guard_withdraws_what_waits_and_stops_its_calls(desk):
    with desk.guard() as guard:
        guard.authorize("refund", LARGE, call_id="waits")
        guard.authorize("note", call_id="runs")
        assert desk.cancel(guard.run_id).state == "cancelled"
        with pytest.raises(RunCancelled):
            guard.authorize("note")
        assert guard.complete("runs", "noted").outcome == "done"
    assert (desk.get(guard.run_id).state, desk.pending()) == ("cancelled", [])
    with desk.guard() as later:
        assert "withdrawn" in later.authorize("refund", LARGE, call_id="waits").message


def test_a_guard_needs_an_agent_its_own_tenant_and_to_be_open(desk):
    with pytest.raises(AgentNotFound), desk.harness.guard("nobody"):
        pass
    with desk.guard(tenant_id="acme") as guard:
        guard.authorize("note", call_id="c1")
        with pytest.raises(NotFound, match="c2"):
            guard.complete("c2")
    with pytest.raises(Refused, match="closed"):
        guard.authorize("note")
    for tenant in ("other", None):
        with pytest.raises(Refused, match="tenant"):
            desk.guard(tenant_id=tenant).authorize("note", call_id="c1")
        with pytest.raises(Refused, match="tenant"):
            desk.guard(tenant_id=tenant).complete("c1")


def test_rules_read_what_the_user_said_to_any_guard_of_the_thread(bare_desk):
    desk = bare_desk.publish(PLAIN.replace("govern do", "govern do\n hard mentions(said(), args.order), on: :refund"))
    with desk.guard() as guard, desk.guard() as other:
        assert guard.authorize("refund", SMALL).outcome == "deny"
        other.said("Please refund A1.")
        assert guard.authorize("refund", SMALL).outcome == "allow"


def test_a_secret_reaches_the_tool_and_no_table_whichever_guard_meets_it_next(bare_desk):
    desk, secret = bare_desk.publish(SUPPORT), "correct-horse"
    with desk.guard() as guard, desk.guard() as other:
        other.authorize("note")
        guard.said(f"my password is {secret}")
        allowed = guard.authorize("login", {"name": "ana", "password": secret}, call_id="c1")
        assert allowed.arguments["password"] == secret and secret not in repr(allowed)
        with pytest.raises(CallIdReused):
            other.authorize("login", {"name": "ana", "password": "another-one"}, call_id="c1")
        other.complete("c1", result=f"welcome, {secret}")
        other.complete(other.authorize("note", {"text": f"it is {secret}"}), error=f"cannot note {secret}")
        assert secret not in other.authorize("refund", {"order": secret, "amount": 900}).message
    with desk.store.read() as tx:
        stored = [list(map(str, row)) for table in METADATA.tables.values() for row in tx.all(select(table))]
    assert secret not in json.dumps(stored) + str(desk.steps(guard.run_id))


def test_with_the_store_down_nothing_is_allowed_and_the_caller_is_told_why(desk):
    ran = []
    with pytest.raises(StoreError, match="is closed"), desk.guard() as guard:
        note = guard.wrap(lambda: ran.append(1), name="note")
        desk.harness.run_sync(desk.harness.stop())
        desk.store.close()
        note()
    assert not ran

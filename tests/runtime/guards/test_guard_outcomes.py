"""What becomes of a guard's call once it is allowed, and of the guard when it ends."""

import gc
import time

import pytest

from cc2 import BadInput, Outcome, Refused, RunFailed
from tests.runtime.guards.conftest import PLAIN

SMALL = {"order": "A1", "amount": 60}


def run(guard, tool, result=None):
    decision = guard.authorize(tool)
    if decision.outcome == "allow":
        guard.complete(decision, result)
    return decision.outcome


def overdue(guard, call_id="c1"):
    guard.authorize("refund", SMALL, call_id=call_id, timeout=0.01)
    time.sleep(0.03)


def test_facts_change_when_a_call_is_completed_and_not_before(desk):
    with desk.guard() as guard, desk.guard() as other:
        looking = guard.authorize("lookup")
        assert run(other, "ship") == "deny"
        assert other.complete(looking.call_id, Outcome("A1", facts={"found": True})).result == "A1"
        assert run(guard, "ship") == "allow"


@pytest.mark.parametrize("last", [0, 1])
def test_a_fact_that_overlapping_calls_turn_both_ways_is_unknown(desk, last):
    with desk.guard() as guard:
        calls = [guard.authorize("unlock"), guard.authorize("lock")]
        for call in (calls[1 - last], calls[last]):
            guard.complete(call)
            assert (run(guard, "enter"), run(guard, "leave")) == ("deny", "deny")
        run(guard, "unlock")
        assert run(guard, "enter") == "allow"


@pytest.mark.parametrize("unlocked", [True, False])
def test_settling_overlapping_calls_does_not_say_which_came_last(desk, unlocked):
    with desk.guard() as guard:
        run(guard, "unlock")
        calls = [guard.authorize("lock"), guard.authorize("unlock")]
        for call in calls:
            guard.complete(call, error=TimeoutError())
        for call, happened in zip(calls, (True, unlocked), strict=True):
            desk.settle(call.step, happened=happened)
            assert run(guard, "enter") == "deny"


def test_a_late_error_settles_a_call_too(desk):
    with desk.guard() as guard:
        overdue(guard)
        assert len(desk.pending()) == 1
        assert guard.complete("c1", error="card expired").error == "card expired"
        assert (desk.pending(), guard.authorize("refund", SMALL).outcome) == ([], "allow")


def test_a_fact_that_the_tool_may_not_report_fails_the_guard(desk):
    with desk.guard() as guard:
        with pytest.raises(RunFailed, match="open"):
            guard.complete(guard.authorize("lookup"), facts={"open": True})
        with pytest.raises(RunFailed):
            guard.authorize("note")
    assert desk.get(guard.run_id).state == "failed"


def test_the_first_outcome_stands(desk):
    with desk.guard() as guard:
        guard.authorize("refund", SMALL, call_id="c1")
        with pytest.raises(BadInput):
            guard.complete("c1", result=1, error="both")
        guard.complete("c1", error="card expired")
        assert guard.complete("c1", error="card expired").outcome == "done"
        with pytest.raises(Refused, match="already"):
            guard.complete("c1", result="paid")
        done = guard.authorize("refund", SMALL, call_id="c1")
    assert (done.outcome, done.error) == ("done", "card expired")


@pytest.mark.parametrize(("happened", "repeat", "asked_again"), [(True, "deny", "done"), (False, "allow", "deny")])
def test_an_overdue_call_goes_to_the_inbox_and_its_repeat_waits(desk, happened, repeat, asked_again):
    with desk.guard() as guard:
        overdue(guard)
        assert guard.authorize("refund", SMALL, call_id="c2").rule == "repeat"
        unknown = guard.authorize("refund", SMALL, call_id="c1")
        assert (unknown.outcome, unknown.state) == ("running", "unknown")
        desk.settle(unknown.step, happened=happened)
        assert guard.authorize("refund", SMALL, call_id="c2").outcome == repeat
        assert guard.authorize("refund", SMALL, call_id="c1").outcome == asked_again


def test_a_call_goes_to_the_inbox_though_nobody_asks_and_a_late_result_settles_it(desk):
    with desk.guard() as guard:
        guard.authorize("unlock", call_id="c1", timeout=0.01)
    time.sleep(0.03)
    assert [step.state for step in desk.pending()] == ["unknown"]
    with desk.guard() as later:
        assert run(later, "enter") == "deny"
        assert later.complete("c1", "opened").outcome == "done"
        assert (desk.pending(), run(later, "enter"), run(later, "unlock")) == ([], "allow", "allow")


@pytest.mark.parametrize("error", ["504 Gateway Timeout", ConnectionResetError()])
def test_an_error_that_may_hide_an_effect_is_an_unknown_outcome_for_guards_with_no_thread_too(desk, error):
    with desk.guard(None) as guard:
        assert guard.complete(guard.authorize("refund", SMALL), error=error).state == "unknown"
    with desk.guard(None) as retry:
        assert retry.authorize("refund", SMALL).rule == "repeat"


def test_an_open_guard_keeps_its_pin_and_a_dropped_one_loses_it(desk):
    harness = desk.another(lease_seconds=0.4)
    with harness.guard("support", thread_id="chat") as kept:
        dropped = harness.guard("support", thread_id="chat")
        call, run_id = dropped.authorize("refund", SMALL), dropped.run_id
        del dropped
        gc.collect()
        while desk.get(run_id).live:
            time.sleep(0.05)
        assert (desk.get(run_id).state, desk.get(kept.run_id).state) == ("abandoned", "running")
        assert [step.id for step in desk.pending()] == [call.step]


def ending(desk, rule):
    return desk.publish(PLAIN.replace("govern do", f"govern do\n {rule}"))


def test_an_unmet_floor_fails_the_last_guard_to_close(bare_desk):
    desk = ending(bare_desk, "floor entrench(eventually(open()))")
    with desk.guard("met") as guard:
        run(guard, "unlock")
    with desk.guard("waits") as waits:
        waits.authorize("refund", {"order": "A1", "amount": 300})
    with pytest.raises(RunFailed, match="eventually"), desk.guard() as last, desk.guard() as first:
        run(first, "note")
    states = [desk.get(each.run_id).state for each in (guard, waits, first, last)]
    assert states == ["completed", "completed", "completed", "failed"]


@pytest.mark.parametrize(("answer", "state"), [("approve", "completed"), ("deny", "failed")])
def test_an_unmet_shield_asks_a_person_whose_answer_ends_the_guard(bare_desk, answer, state):
    desk = ending(bare_desk, "shield eventually(open())")
    with desk.guard() as guard:
        run(guard, "note")
    assert (desk.get(guard.run_id).state, guard.question.kind) == ("paused", "unmet_shield")
    with pytest.raises(Refused, match="guard"):
        desk.resume(guard.run_id)
    getattr(desk, answer)(guard.question.id)
    assert (desk.get(guard.run_id).state, desk.pending()) == (state, [])

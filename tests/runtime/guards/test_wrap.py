"""`guard.wrap`, and the hooks and policies of a guard's harness."""

import asyncio
import functools
import inspect
from decimal import Decimal

import pytest

from cc2 import (
    POLICY,
    CallDenied,
    CallWaiting,
    GrantPolicy,
    HookRefused,
    InvalidSpec,
    Outcome,
    Refused,
    Store,
    ToolPolicy,
)
from tests.runtime.guards.conftest import PLAIN, until


@pytest.fixture
def store():
    with Store.in_memory() as opened:
        yield opened


def refund(order: str, /, amount: Decimal = Decimal(5), *tags, urgent=False, **more):
    """Pays the customer back."""
    return order, amount, tags, urgent, more


async def test_a_wrapped_function_looks_the_same_and_gets_the_same_even_inside_an_event_loop(desk):
    with desk.guard() as guard:
        wrapped = guard.wrap(refund)
        assert (wrapped.__name__, wrapped.__doc__) == ("refund", refund.__doc__)
        assert inspect.signature(wrapped) == inspect.signature(refund)
        assert wrapped("A1") == refund("A1")
        assert wrapped("A1", 7, "x", urgent=True, by="ana") == ("A1", 7, ("x",), True, {"by": "ana"})
        with pytest.raises(CallDenied, match="denied") as denied:
            wrapped("A1", 5000)
        with pytest.raises(TypeError):
            wrapped()
    assert denied.value.decision.outcome == "deny"
    assert desk.steps(guard.run_id)[0].arguments == {"order": "A1", "amount": 5, "tags": [], "urgent": False}


def test_a_waiting_call_runs_once_with_the_reviewers_edit_in_its_own_type(desk):
    with pytest.raises(CallWaiting) as waiting, desk.guard() as guard:
        guard.wrap(refund)("A1", 300)
    assert desk.get(guard.run_id).state == "completed"
    desk.approve(waiting.value.decision.step, arguments={"order": "A1", "amount": 250.5})
    with desk.guard() as guard:
        amount = guard.wrap(refund)("A1", 300)[1]
        assert (type(amount), amount) == (Decimal, Decimal("250.5"))
        with pytest.raises(CallWaiting):
            guard.wrap(refund)("A1", 300)


def test_with_ids_a_retry_gets_the_first_outcome_and_context_is_not_judged(desk):
    runs = []

    def note(request, text):
        runs.append(text)
        return 1 / len(text)

    with pytest.raises(CallDenied, match="ZeroDivisionError"), desk.guard() as guard:
        wrapped = guard.wrap(note, context="request", call_id=lambda request, text: f"note {text}")
        assert wrapped(object(), "hi") == wrapped(object(), "hi") == 0.5
        with pytest.raises(ZeroDivisionError):
            wrapped(object(), "")
        wrapped(object(), "")
    assert (runs, desk.get(guard.run_id).state) == (["hi", ""], "failed")


async def test_async_functions_report_facts_and_a_cancelled_one_has_an_unknown_outcome(desk):
    async def lookup():
        return Outcome("A1", facts={"found": True})

    async def ship():
        shipping.set()
        await asyncio.Event().wait()

    shipping = asyncio.Event()
    async with desk.guard() as guard:
        assert inspect.iscoroutinefunction(guard.wrap(lookup))
        assert await guard.wrap(lambda: lookup(), name="lookup")() == "A1"
        task = asyncio.create_task(guard.wrap(ship)())
        await shipping.wait()
        task.cancel()
        assert [step.state for step in await until(desk.harness.runs.pending)] == ["unknown"]


def test_what_cannot_be_guarded_is_refused(desk):
    def lines():
        yield "too late"

    for function, options in ((lines, {}), (lambda: 1, {}), (refund, {"context": "nothing"})):
        with pytest.raises(InvalidSpec):
            desk.guard().wrap(function, **options)


async def test_each_form_asks_hooks_on_its_own_loop_when_one_guard_serves_both(bare_desk):
    async def note():
        return "noted"

    loops, harness = [], bare_desk.harness
    harness.add_hook("before_tool", lambda call: loops.append(asyncio.get_running_loop()))
    with bare_desk.publish().harness.guard("support") as guard:
        assert await guard.wrap(note)() == "noted"
        assert guard.authorize("note").outcome == "allow"
    assert [loop is asyncio.get_running_loop() for loop in loops] == [True, False]


async def test_a_call_that_still_waits_when_its_guard_closes_does_not_run(desk):
    async with desk.guard() as guard:
        held = asyncio.create_task(guard.authorize("refund", {"order": "A1", "amount": 300}, wait=30))
        (step,) = await until(desk.harness.runs.pending)
    await desk.harness.runs.approve(step)
    with pytest.raises(Refused, match="closed"):
        await held
    assert await desk.harness.runs.list(state="live") == []


def test_the_hooks_and_policies_of_the_harness_apply(bare_desk):
    harness, seen = bare_desk.harness, []

    def note():
        return "noted"

    def unlock():
        return "unlocked"

    policies = {"note": ToolPolicy(approval_required=True), "unlock": ToolPolicy(permissions="doors")}
    harness.install_tools(note, unlock, policies=policies)
    harness.provide(POLICY, GrantPolicy([]))
    harness.add_hook("before_run", lambda context: context.user_id != "banned")
    harness.add_hook("before_tool", lambda call: {**call.arguments, "amount": 1} if call.tool == "refund" else None)
    harness.add_hook("after_tool", lambda call, outcome: seen.append((call.tool, call.user_id, outcome.status)))
    harness.add_hook("after_run", lambda context, result, error: seen.append(context.run_id))
    bare_desk.publish(PLAIN)
    with pytest.raises(HookRefused), harness.guard("support", user_id="banned"):
        pass
    with harness.guard("support", user_id="ana") as guard:
        assert guard.wrap(refund)("A1", 900)[1] == 1
        assert guard.authorize("note").outcome == "escalate"
        assert "doors is not granted" in guard.authorize("unlock").message
        assert guard.authorize("ship").outcome == "deny"
    assert seen == [("refund", "ana", "returned"), ("ship", "ana", "denied"), guard.run_id]


def test_a_frameworks_context_and_self_reach_the_function_unjudged(desk):
    from agents import RunContextWrapper

    with desk.guard() as guard:

        class Pad:
            @guard.wrap
            def note(self, ctx, text):
                ctx.context["last"] = text
                return self

        pad, state = Pad(), {"token": "private"}
        assert pad.note(RunContextWrapper(state), "hi") is pad and state["last"] == "hi"
    assert desk.steps(guard.run_id)[0].arguments == {"text": "hi"}


def test_keywords_stay_keywords_and_a_returned_iterator_is_not_used_up(desk):
    def note(text, times=2):
        return {"lines": (text for _ in range(times))}

    with desk.guard() as guard:
        by_keyword = functools.wraps(note)(lambda **keywords: note(**keywords))
        assert list(guard.wrap(by_keyword)(text="hi")["lines"]) == ["hi", "hi"]
        with pytest.raises(TypeError, match="two arguments named 'tags'"):
            guard.wrap(refund)("A1", tags="xy")

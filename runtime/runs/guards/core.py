"""A guard as the three ways in use it: `harness.guard`, the MCP gateway and the HTTP routes.

Each method blocks, and has a twin for an event loop whose name begins with `a`. A `StoreError` allows nothing.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import Any, TypeVar

from cc2.errors import BadInput, Cc2Error
from cc2.runtime.calls import (
    CancellableTask,
    CheckedCall,
    StepRecord,
    ToolCall,
    ToolCancelled,
    ToolEnd,
    ToolOutcome,
    copy_containers,
)
from cc2.runtime.composition import MountedView
from cc2.runtime.gate import Situation, Standing
from cc2.runtime.observability import Telemetry
from cc2.runtime.registry import Registry

from ..dispatch import StepWrite, index_ending, trace_verdict
from ..errors import RunFailed
from ..lifecycle import checked_name, new_run_id
from ..nesting import enclosing_owners
from ..past import PAUSE_SECONDS, KeyLocks, RunPast, StartOver
from ..pins import Pin
from ..said import said_in
from .checking import AskedCall, GuardPrecheck, GuardTool, PendingCall, PrecheckedCall
from .decisions import GuardDecision, decision_on
from .ending import close_guard
from .journal import GuardJournal
from .outcomes import EndedCall, StoredOutcome, pin_of, store_outcome
from .services import GuardIdentity, GuardServices
from .teams import catch_up
from .verdicts import VerdictTransaction, new_call, step_of
from .waiting import AnswerWaiter, find_call

T = TypeVar("T")

# The pause before a call that came too early is asked for again.
_EARLY_SECONDS = 0.05


class Guards:
    """Makes guards from a store's registry alone. Keep one for each process, as it holds their caches."""

    def __init__(self, registry: Registry, *, telemetry: Telemetry | None = None, lease_seconds: float = 15) -> None:
        self._services = GuardServices(registry, telemetry or Telemetry(), lease_seconds)

    def pinned(
        self,
        agent: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        tenant_id: str | None = None,
        input: Any = None,
        facts: Mapping[str, Any] | None = None,
    ) -> "GuardCore":
        """A guard that keeps the revision on which it opens, until it is closed or dropped, or its process dies."""
        return self._guard(agent, thread_id, user_id, tenant_id, input, facts, new_run_id())

    def live(
        self,
        agent: str,
        *,
        thread_id: str,
        user_id: str | None = None,
        tenant_id: str | None = None,
        key_name: str | None = None,
    ) -> "GuardCore":
        """A guard that judges each call on the live revision. It costs nothing to make, and need not be closed.

        All that name one thread, agent and user are one run, until the next publish or ten minutes with no verdict.
        """
        guard = self._guard(agent, str(thread_id), user_id, tenant_id, None, None, None)
        guard.identity.key_name = key_name
        return guard

    def _guard(
        self, agent: str, thread: object, user: object, tenant: object, given: Any, facts: Any, run_id: str | None
    ) -> "GuardCore":
        thread_id = checked_name("a thread id", thread)
        user, tenant = checked_name("a user id", user), checked_name("a tenant id", tenant)
        identity = GuardIdentity(
            agent=checked_name("an agent's name", str(agent)) or "",
            thread_id=thread_id,
            thread=thread_id or run_id or "",
            situation=Situation(input=given, user=user, tenant=tenant),
            facts=facts,
            run_id=run_id,
        )
        return GuardCore(self._services, identity)


class GuardCore:
    """Judges one agent's calls on one thread. It opens when it is first used, and any thread or task may use it.

    It remembers no call: each is found by the thread and its id. `app` has a harness's hooks and policies.
    """

    def __init__(self, services: GuardServices, identity: GuardIdentity) -> None:
        self._services, self._store, self.identity = services, services.store, identity

    def open(self) -> Pin:
        """Lists the guard with the runs. Returns the pin on which it would judge a call now."""
        pin = self._holding(lambda journal: journal.claim.pin)
        if pin.team is not None:
            # This solves the game, which a verdict would do with its thread locked.
            self.winning_steps()
        return pin

    async def aopen(self) -> Pin:
        return await self._store.call(self.open)

    def said(self, text: Any) -> None:
        """Adds what the user wrote, as text or as messages, to what rules read as `said()`."""
        self._holding(lambda journal: journal.append(said_in(text, journal.claim.masker)))

    async def asaid(self, text: Any) -> None:
        await self._store.call(self.said, text)

    # A coalition's game

    def winning_steps(self) -> list[str]:
        """The tools that can be called now with the goal still in reach, nearest the goal first."""

        def standing(journal: GuardJournal) -> Standing | None:
            if (team := journal.claim.history.team) is None:
                raise BadInput(f"only a coalition has winning steps, and {self.identity.agent} is an agent")
            return None if catch_up(journal) else team.standing()

        # The game is solved outside the transaction.
        return [] if (found := self._holding(standing)) is None else [step.task for step in found.winning_steps]

    def caller_of(self, tool: str) -> str:
        """The agent, or the member of the coalition, as whose call one of that tool would be judged."""

        def caller(journal: GuardJournal) -> str:
            catch_up(journal)
            return self.identity.agent if (team := journal.claim.history.team) is None else team.gates.caller_of(tool)

        return self._holding(caller)

    def maker_of(self, call_id: str) -> str:
        """The same, of a call that has been judged."""
        return find_call(self._store, self.identity, call_id).actor

    # Authorizing

    def authorize(
        self,
        tool: str | GuardTool,
        arguments: Mapping[str, Any],
        *,
        call_id: str | None = None,
        wait: float = 0,
        app: MountedView | None = None,
    ) -> GuardDecision:
        """Steps 1 to 4, again after each answer that comes within `wait` seconds. `app` may have no hook or policy."""
        asked = _asked(tool, arguments, call_id, self._store.now())
        waiter = AnswerWaiter(self._store, wait)
        while True:
            answer = self._first_guess(asked, app) or self._decide(asked, None)
            while isinstance(answer, PendingCall):
                if answer.too_early:
                    time.sleep(_EARLY_SECONDS)
                answer = self._decide(asked, None if answer.too_early else self._precheck(asked, answer, app).check())
            if answer.outcome != "escalate" or not (step := waiter.answer(answer.step)):
                return answer
            asked = _asked_again(asked, step)

    async def aauthorize(
        self,
        tool: str | GuardTool,
        arguments: Mapping[str, Any],
        *,
        call_id: str | None = None,
        wait: float = 0,
        app: MountedView | None = None,
        member: str | None = None,
    ) -> GuardDecision:
        """If its task is cancelled just as the call is allowed, the call is stored as cancelled before it began.

        In a coalition, `app` is that of the `member` whom `caller_of` has named.
        """
        asked = _asked(tool, arguments, call_id, self._store.now())._replace(member=member)
        waiter = AnswerWaiter(self._store, wait)
        while True:
            answer, checked = self._first_guess(asked, app) or await self._adecide(asked, None), None
            while isinstance(answer, PendingCall):
                if answer.too_early:
                    await asyncio.sleep(_EARLY_SECONDS)
                checked = None if answer.too_early else await self._precheck(asked, answer, app).acheck()
                answer = await self._adecide(asked, checked)
            if answer.outcome == "deny" and checked and isinstance(call := checked.outcome, CheckedCall) and call.hooks:
                await call.hooks.after_tool(call.for_hooks(), ToolOutcome(status="denied", error=answer.message))
            if answer.outcome != "escalate" or not (step := await waiter.aanswer(answer.step)):
                return answer
            asked = _asked_again(asked, step)

    def _first_guess(self, asked: AskedCall, app: MountedView | None) -> PendingCall | None:
        """Takes the call for a new one on the last pin, which saves a transaction. Hooks must be shown no guess."""
        pin = self.identity.pin or (None if self.identity.run_id else self._services.last_pins.get(self.identity.agent))
        if pin is None or pin.team is not None or (app is not None and (app.hooks or app.policies)):
            return None
        return new_call(self.identity, asked, pin, self._services.telemetry.redactor)

    def _precheck(self, asked: AskedCall, pending: PendingCall, app: MountedView | None) -> GuardPrecheck:
        return GuardPrecheck(self.identity, asked, pending, app, self._services.telemetry)

    def _decide(self, asked: AskedCall, checked: PrecheckedCall | None) -> GuardDecision | PendingCall:
        services, locks = self._services, KeyLocks()
        if checked is not None:
            actor = checked.pending.actor
            services.registry.keep_plan_now(actor.gate.plan, actor.digest)

        def decide(journal: GuardJournal) -> GuardDecision | PendingCall | StepWrite | StartOver:
            return VerdictTransaction(journal, asked, checked, locks).decide()

        step = step_of(self.identity, asked.call_id) if asked.has_id else ""
        while isinstance(outcome := self._holding(decide, step), StartOver):
            self._prepare_for(outcome)
        if not isinstance(outcome, StepWrite):
            return outcome
        assert checked is not None and outcome.entry.decision is not None
        trace_verdict(services.telemetry, checked.pending.pin, outcome.step, outcome.entry.decision)
        if outcome.step.state != "running":
            return decision_on(outcome.step)
        assert isinstance(checked.outcome, CheckedCall)
        given = {"arguments": copy_containers(dict(checked.outcome.arguments)), "secrets": checked.secrets}
        return decision_on(outcome.step, outcome="allow", timeout=checked.timeout, **given)

    async def _adecide(self, asked: AskedCall, checked: PrecheckedCall | None) -> GuardDecision | PendingCall:
        task: CancellableTask[GuardDecision | PendingCall] = CancellableTask()
        task.start(self._store.call(self._decide, asked, checked))
        try:
            return await task.result()
        except asyncio.CancelledError:
            if not task.task.cancelled() and task.task.exception() is None:
                answer = task.task.result()
                if isinstance(answer, GuardDecision) and answer.outcome == "allow":
                    with suppress(Cc2Error):
                        await self.acomplete(answer, ToolCancelled(started=False))
            raise

    def _prepare_for(self, signal: StartOver) -> None:
        """Builds or drops the index that a verdict needs first, if any."""
        while signal.first is not None:
            with self._store.write() as tx:
                if signal.first.step(tx):
                    return
            time.sleep(PAUSE_SECONDS)

    def _holding(self, work: Callable[[GuardJournal], T], step: str = "") -> T:
        """Does the work in a transaction in which the guard is open."""
        guard, services = self.identity, self._services

        def held(journal: GuardJournal) -> tuple[T, Pin]:
            guard.require_open()
            journal.hold()
            return work(journal), journal.claim.pin

        outcome, guard.pin = GuardJournal.run(services, guard, held, step)
        if guard.run_id:
            services.keep_lease(guard)
        else:
            services.last_pins[guard.agent] = guard.pin
        return outcome

    # Waiting

    def look(self, call_id: str, *, wait: float = 0) -> GuardDecision:
        """Where a call stands, once it no longer waits for a person or `wait` seconds have passed. It allows nothing.

        A call that has been approved is still `escalate`, in the state `approved`, until it is authorized again.
        """
        waiter, step = AnswerWaiter(self._store, wait), find_call(self._store, self.identity, call_id)
        return decision_on((step.state == "waiting" and waiter.answer(step.id)) or step)

    async def alook(self, call_id: str, *, wait: float = 0) -> GuardDecision:
        waiter = AnswerWaiter(self._store, wait)
        step = await self._store.call(find_call, self._store, self.identity, call_id)
        return decision_on((step.state == "waiting" and await waiter.aanswer(step.id)) or step)

    # Completing

    def complete(self, call: str | GuardDecision, end: ToolEnd) -> GuardDecision:
        """Step 6. Given the decision that allowed the call, it also masks the call's secrets in the result.

        A result or an error that comes after the time limit settles the call.
        """
        return self._complete(_ended(call, end)).decision

    async def acomplete(
        self, call: str | GuardDecision, end: ToolEnd, *, apps: Mapping[str, MountedView] | None = None
    ) -> GuardDecision:
        """The outcome is stored even if its task is cancelled. `apps` has the after-hooks, by agent."""
        task: CancellableTask[StoredOutcome] = CancellableTask()
        task.start(self._store.call(self._complete, _ended(call, end)))
        decision, step, pin, result, *_ = await task.result()
        app = (apps or {}).get(step.actor)
        if app is not None and app.hooks and pin is not None and result is not None:
            installed, situation = app.tools.get(step.tool), self.identity.situation
            made = ToolCall(
                tool=step.tool,
                arguments=result.arguments,
                call_id=step.call_id,
                agent=step.actor,
                revision=step.revision,
                run_id=step.run,
                generation_id=pin.generation_id,
                thread_id=self.identity.thread_id,
                user_id=situation.user,
                tenant_id=situation.tenant,
                permissions=() if installed is None else installed.policy.permissions,
            )
            ended = ToolOutcome(status=result.status, result=result.value, error=result.message or None)
            await app.hooks.after_tool(made, ended)
        return decision

    def _complete(self, ended: EndedCall) -> StoredOutcome:
        run = partial(GuardJournal.run, self._services, self.identity, step_id=step_of(self.identity, ended.call_id))
        stored = run(lambda journal: store_outcome(journal, ended))
        if stored.indexed:
            # If this fails, the indexes find out how the call ended by reading the call itself.
            with suppress(Cc2Error):
                run(partial(_index_outcome, stored.step))
        if stored.violation is not None:
            run(partial(close_guard, error=(error := RunFailed(stored.violation, stored.step.run))))
            raise error
        if stored.pin is not None and stored.pin.team is not None and not self.identity.closed:
            # So that a question about the step is in the inbox at once. The next verdict would ask it too.
            with suppress(Cc2Error):
                self._holding(catch_up)
        return stored

    # Closing

    def let_go(self) -> None:
        """Ends this process's use of a pinned guard, and leaves it in the store as it is."""
        self.identity.closed = self.identity.run_id is not None
        self._services.drop_lease(self.identity)

    def close(self, error: BaseException | None = None) -> StepRecord | None:
        """Releases the pin, and leaves the calls as they are. `error` is what stopped the caller, if anything.

        It returns the question for a person if a shield is unmet, and raises `RunFailed` if a floor is.
        """
        guard = self.identity
        self.let_go()
        outcome = GuardJournal.run(self._services, guard, lambda journal: close_guard(journal, error))
        self._services.trim_now_and_then()
        if isinstance(outcome, RunFailed):
            raise outcome
        return outcome

    async def aclose(self, error: BaseException | None = None) -> StepRecord | None:
        task: CancellableTask[StepRecord | None] = CancellableTask()
        task.start(self._store.call(self.close, error))
        return await task.result()


def _index_outcome(step: StepRecord, journal: GuardJournal) -> None:
    journal.read(pin_of(journal, step), step.run)
    past = RunPast(journal.services.store, journal.claim)
    past.attempt(journal.tx, partial(index_ending, step), KeyLocks(), step.actor, step.tool)


def _asked(tool: str | GuardTool, arguments: Mapping[str, Any], call_id: str | None, at: float) -> AskedCall:
    given = checked_name("a call id", call_id)
    tool = tool if isinstance(tool, GuardTool) else GuardTool(tool)
    return AskedCall(
        tool, arguments, given or token_hex(12), has_id=given is not None, at=at, inside=enclosing_owners()
    )


def _asked_again(asked: AskedCall, answered: StepRecord) -> AskedCall:
    """Each call with no id that waited on the step hears of a refusal. One that misses the approval is a new call."""
    if asked.has_id:
        return asked
    if answered.state in ("refused", "cancelled"):
        return asked._replace(call_id=answered.call_id, has_id=True)
    return asked._replace(call_id=token_hex(12))


def _ended(call: str | GuardDecision, end: ToolEnd) -> EndedCall:
    if isinstance(call, GuardDecision):
        return EndedCall(call.call_id, end, call.arguments, call.secrets)
    return EndedCall(str(call), end)

"""The six steps of a call, in two phases.

    authorize   1. The tool must be visible, and its arguments valid.            precheck.py
                   A blocking tool then waits for its thread.                    extensions/threads.py
                2. Before-hooks and policy providers see the call.               precheck.py
                3. The gate judges the arguments that the tool will get.         judging.py
                4. One transaction stores the certificate and charges the call.  Journal.write
                5. The tool runs under its timeout.                              execution.py
    complete    6. A second transaction stores the outcome; after-hooks run.     completion.py

`CallProtocol.call` does all six. A caller that runs the tool itself uses `authorize` and `complete`. Guards, which
share a thread among processes, take the same steps inside the store's transactions: see `runs/guards`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from cc2.errors import Refused

from ..observability import TOOL_SPAN, Telemetry
from .cancellation import CancellableTask
from .completion import completion_of, outcome_entry, stored_result
from .execution import Allowed, enclosing_call, execute, parent_calls
from .extensions import ToolOutcome, ToolThread, ToolThreads
from .interfaces import Caller, Journal, JournalEntry, Toolbox
from .judging import abandonment, denial_outside_plan, expiry_entry, judge_call
from .precheck import CheckedCall, Precheck, PrecheckDenied
from .repeats import is_answered_by_settling, request_digest
from .requests import (
    CallRequest,
    CallResult,
    ControlFlow,
    InProgress,
    MoveObserved,
    StepAnswered,
    ToolCancelled,
    ToolEnd,
    ToolFunction,
    Waiting,
)
from .steps import TRANSITIONS, StepNotes, StepRecord
from .tracing import error_type, span_attributes
from .values import stable_form, step_id

LONGEST_NAME = 256


class CallProtocol:
    """Takes one caller's tool calls through the gate. Any number of them may be under way at once.

    `turn` is held while a call is judged and, by a call that changes facts, until it is completed.
    `apply_move` applies a coalition's next observed move, and gives `Waiting` if a person must be asked about it.
    A method's `task` is the task that awaits it, which can then be cancelled anywhere but in a write.
    """

    def __init__(
        self,
        caller: Caller,
        journal: Journal,
        *,
        apply_move: Callable[[], Awaitable[object]] | None = None,
        threads: ToolThreads | None = None,
        telemetry: Telemetry | None = None,
    ) -> None:
        self._threads, self._telemetry = threads or ToolThreads(), telemetry or Telemetry()
        self._caller, self._journal, self._apply_move = caller, journal, apply_move
        self.turn = asyncio.Lock()
        self._step_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._uncompleted: set[Allowed] = set()

    async def call(
        self,
        request: CallRequest,
        toolbox: Toolbox,
        function: ToolFunction,
        *,
        control_flow: ControlFlow = (),
        task: CancellableTask[Any] | None = None,
    ) -> CallResult | Waiting | InProgress:
        """All six steps. If the tool raises one of `control_flow`, the call is interrupted and that is raised."""
        task = task or CancellableTask()
        answer = await self.authorize(request, toolbox, task=task)
        if not isinstance(answer, Allowed):
            return answer
        # 5. The tool runs.
        end = await self._execute(answer, function, control_flow, task)
        return await self.complete(answer, end, task=task)

    async def _execute(
        self, allowed: Allowed, function: ToolFunction, control_flow: ControlFlow, task: CancellableTask[Any]
    ) -> ToolEnd:
        if allowed.call.tool is None:
            return await execute(allowed, function, control_flow, task)
        if why := await allowed.why_withdrawn():
            return ToolCancelled(started=False, why=why)
        with self._telemetry.span(TOOL_SPAN, **span_attributes(self._caller, allowed)) as span:
            end = await execute(allowed, function, control_flow, task)
            if failure := error_type(end):
                span.fail(failure)
        return end

    async def authorize(
        self, request: CallRequest, toolbox: Toolbox, *, task: CancellableTask[Any] | None = None
    ) -> Allowed | CallResult | Waiting | InProgress:
        """Steps 1 to 4. A `CallResult` is a denial, or the stored result of a call that has already ended.

        For a coalition's step it raises `MoveObserved`, with nothing judged, if a move must be applied first.
        """
        while True:
            with suppress(StepAnswered):
                return await self._authorize(request, toolbox, task or CancellableTask())

    async def _authorize(
        self, request: CallRequest, toolbox: Toolbox, task: CancellableTask[Any]
    ) -> Allowed | CallResult | Waiting | InProgress:
        identity = request.step or self.step_id(request)
        # Of two equal requests, the second must find what the first has stored.
        async with self._step_locks.setdefault(identity, asyncio.Lock()):
            step = await self._journal.find(identity)
            if step is None:
                step = self._new_step(identity, request)
            elif (answer := await self._stored_answer(step, request)) is not None:
                return answer

            precheck, thread, decided = Precheck(self._caller, toolbox, request, step), None, None
            try:
                with task.interruptible():
                    # 1. Visibility and validation.
                    precheck.validate()
                    if request.blocking:
                        thread = await precheck.reserve_thread(self._threads, outside_pool=self._is_inside_a_holder())
                    # 2. Before-hooks and policy providers.
                    call = await precheck.consult_host()
                # It would wait for ever for the turn that the call around it holds.
                if call.own_changes and self._is_inside_turn():
                    raise PrecheckDenied("nesting", "it changes facts from inside another call that does", call.stored)
                decided = await self._decide_in_turn(step, call, thread, task)
            except PrecheckDenied as denied:
                async with self._journal.writing:
                    entry = denial_outside_plan(self._caller, request, step, denied.stored, denied.gate, denied.why)
                    return stored_result(await self._journal.write(entry))
            finally:
                if thread is not None and not isinstance(decided, Allowed):
                    thread.release()

        if isinstance(decided, CallResult):
            await self._run_after_hooks(call, decided, task)
        return decided

    async def _decide_in_turn(
        self, step: StepRecord, call: CheckedCall, thread: ToolThread | None, task: CancellableTask[Any]
    ) -> Allowed | CallResult | Waiting:
        if must_release := not self._is_inside_turn():
            with task.interruptible():
                await self.turn.acquire()
        try:
            async with self._journal.writing:
                decided = await self._decide(step, call, thread)
            if isinstance(decided, Allowed) and call.changes_facts:
                must_release = False  # `complete` does.
            return decided
        finally:
            if must_release:
                self.turn.release()

    async def _decide(
        self, step: StepRecord, call: CheckedCall, thread: ToolThread | None
    ) -> Allowed | CallResult | Waiting:
        caller, journal = self._caller, self._journal
        is_coalition_step = caller.history.team is not None and not (step.parent or parent_calls(journal))
        # A callee may work for long, so what the opposition has done meanwhile comes before its next call too.
        after_moves = is_coalition_step or (caller.history.team is not None and step.parent is not None)

        def revoked(why: str) -> JournalEntry:
            return denial_outside_plan(caller, call.request, step, call.stored, "revocation", why)

        # 3. The gate judges, when the journal asks it to.
        judgment = await judge_call(caller, journal, step, call, is_coalition_step=is_coalition_step)
        decided_at = time.time()
        try:
            # 4. One transaction checks for a revocation, a cancel and observed moves, certifies and charges.
            stored = await journal.write(judgment, if_revoked=revoked, unless_moved=after_moves)
        except MoveObserved:
            # A coalition plans a new step afresh after a move. One that was interrupted is judged again after it.
            if self._apply_move is None or not (step.parent or step.id in caller.history.overall.open_calls):
                raise
            move = await self._apply_move()
            return move if isinstance(move, Waiting) else await self._decide(step, call, thread)

        if stored.state == "running":
            allowed = Allowed(
                step=stored,
                arguments=call.arguments,
                member=call.request.actor,
                enclosing=enclosing_call(),
                call=call,
                journal=journal,
                thread=thread,
                decided_at=decided_at,
            )
            self._uncompleted.add(allowed)
            return allowed
        return stored.as_waiting() if stored.state == "waiting" else stored_result(stored)

    async def complete(self, allowed: Allowed, end: ToolEnd, *, task: CancellableTask[Any] | None = None) -> CallResult:
        """Step 6, once for each `Allowed`. It raises an interruption's signal, once the step is stored."""
        if allowed not in self._uncompleted:
            raise Refused(f"{allowed.step.id} has already been completed")
        self._uncompleted.remove(allowed)
        if allowed.thread is not None:
            allowed.thread.release()
        # A delegating call's end reads facts and may change them, which no call in flight may be doing.
        if (
            takes_turn := bool(allowed.step.delegates_to and allowed.call.capability.changes)
            and not self._is_inside_turn()
        ):
            await self.turn.acquire()
        try:
            # 6. A second transaction stores the outcome, and after-hooks run.
            completion = completion_of(self._caller, allowed, end)
            async with self._journal.writing:
                await self._journal.end_call(outcome_entry(self._caller, allowed, completion))
            if completion.violation is not None:
                self._journal.fail(completion.violation)
        finally:
            if allowed.call.changes_facts or takes_turn:
                self.turn.release()
        if isinstance(completion.result, BaseException):
            raise completion.result
        await self._run_after_hooks(allowed.call, completion.result, task or CancellableTask())
        return completion.result

    def step_id(self, request: CallRequest) -> str:
        """The id of the request's step, which is the same after a pause, a retry or a restart."""
        actor = request.delegation.step if request.delegation else request.actor
        named = stable_form([actor, request.id, request.place, request.tool])
        return step_id(self._caller.run_id, named, stable_form(request.arguments), *self._caller.salt)

    def request_digest(self, tool: str, arguments: object, actor: str | None = None) -> str:
        return request_digest(self._caller, tool, arguments, actor)

    def _new_step(self, identity: str, request: CallRequest) -> StepRecord:
        call_id, tool = (self._caller.masker.name(name)[:LONGEST_NAME] for name in (request.id, request.tool))
        digest = self.request_digest(request.tool, request.arguments, request.actor)
        notes = StepNotes(request.place, request.checkpoint, digest, request.event)
        if request.delegation:
            notes = notes._replace(callers=request.delegation.calls)
        if request.callee:
            notes = notes._replace(callee=request.callee)
        return self._journal.new_step(
            identity, kind="call", actor=request.actor, call_id=call_id, tool=tool, notes=notes
        )

    async def _stored_answer(self, step: StepRecord, request: CallRequest) -> CallResult | Waiting | InProgress | None:
        """The answer to a request that has been made before, or None if it is to be judged again."""
        caller, journal = self._caller, self._journal
        if step.state == "running":
            return InProgress(step.id)
        if step.is_overdue(journal.now()):
            async with journal.writing:
                return stored_result(await journal.write(expiry_entry(step)))
        if step.holds_run or (step.state == "waiting" and not await is_answered_by_settling(journal, step)):
            return step.as_waiting()
        if "running" in TRANSITIONS[step.state]:
            return None
        caller.masker.learn(request.arguments, caller.actor(request.actor).secret_arguments(step.tool))
        async with journal.writing:
            if events := abandonment(caller, request, step):
                step = await journal.write(JournalEntry(step, {}, events=events))
        return stored_result(step, replayed=True)

    def _is_inside_turn(self) -> bool:
        """Whether the present call is made from inside the tool of one that holds the turn."""
        return any(parent.executing and parent.call.changes_facts for parent in parent_calls(self._journal))

    def _is_inside_a_holder(self) -> bool:
        """Whether a call around the present one holds a thread or a turn, for which a pool's holders may be waiting."""
        inner = enclosing_call()
        around = () if inner is None else (inner, *inner.enclosing_calls())
        return any(each.executing and (each.thread or each.call.changes_facts) for each in around)

    async def _run_after_hooks(self, call: CheckedCall, result: CallResult, task: CancellableTask[Any]) -> None:
        if call.hooks and not task.cancelled:
            outcome = ToolOutcome(status=result.status, result=result.value, error=result.message or None)
            with task.interruptible():
                await call.hooks.after_tool(call.for_hooks(), outcome)

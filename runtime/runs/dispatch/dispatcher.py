"""Runs each of a run's calls and questions as a task, so that the run can cancel them or wait for them all."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn, Protocol, TypeVar

from cc2.compiler.model import EMIT_EVENT, Deliberate
from cc2.compiler.semantics import VerdictPlan
from cc2.errors import NotFound, Refused
from cc2.runtime.calls import (
    Callee,
    CalleePaused,
    Caller,
    CallProtocol,
    CallRequest,
    CallResult,
    CancellableTask,
    ControlFlow,
    Delegation,
    InProgress,
    Moment,
    MoveObserved,
    Toolbox,
    ToolFunction,
    ToolReturn,
    ToolThreads,
    Waiting,
    parent_calls,
    readable,
    step_id,
)
from cc2.runtime.gate import CoalitionState, Gate, Situation, ThreadState

from ..claim import EmittedEvent
from ..errors import RunCancelled
from .journal import RunJournal
from .questions import Answer, ObservedMove, RunQuestions
from .teams import MountMember, TeamSteps

T = TypeVar("T")


class Delegator(Protocol):
    """Runs the callees of a run's delegating calls. `runs/delegation` has the one there is."""

    def callee_of(self, request: CallRequest, agent: str) -> Callee | None: ...

    async def run(self, caller: "CallDispatcher", arguments: dict[str, Any], *, resuming: bool) -> ToolReturn: ...

    async def withdraw_under(self, result: CallResult) -> None: ...


class CallDispatcher:
    """An engine's only way to an effect. It serves one run in one process, until the run next pauses or ends.

    A method gives `Waiting` only once the run's other calls have ended. The run then pauses when its engine returns.
    Each raises `RunStopped` if the run cannot go on.
    """

    def __init__(
        self,
        journal: RunJournal,
        toolboxes: Mapping[str, Toolbox],
        threads: ToolThreads,
        mount: MountMember,
        delegator: Delegator | None = None,
    ) -> None:
        claim = self._claim = journal.claim
        self._delegator, self._situation = delegator, claim.situation
        self._chooses, self._mount = claim.pin.chooses, mount
        # Set for a callee.
        self.delegation: Delegation | None = None
        self._journal, self._toolboxes, self._threads = journal, toolboxes, threads
        self._questions = RunQuestions(journal)
        self._team = TeamSteps(journal, self._questions, mount)
        # Where agents choose a coalition's steps, those are taken one at a time.
        self._choosing = asyncio.Lock()
        self._in_flight: dict[object, CancellableTask[Any]] = {}
        self._closed = False
        self._moment: Moment | None = None
        self.resumed = claim.resumed_from is not None

    @cached_property
    def _protocol(self) -> CallProtocol:
        """Made on first use, since many runs make no call."""
        claim = self._claim
        caller = Caller(
            run_id=claim.run_id,
            thread_id=claim.thread_id,
            generation_id=claim.pin.generation_id,
            actor=claim.actor,
            situation=claim.situation,
            history=claim.history,
            masker=claim.masker,
            salt=claim.salt,
        )
        journal, next_move = self._journal, self._team.next_move
        return CallProtocol(caller, journal, apply_move=next_move, threads=self._threads, telemetry=journal.telemetry)

    def request_digest(self, tool: str, arguments: object, actor: str | None = None) -> str:
        return self._protocol.request_digest(tool, arguments, actor)

    async def call(
        self, request: CallRequest, function: ToolFunction, *, control_flow: ControlFlow = ()
    ) -> CallResult | Waiting:
        """Gives one result whether the call is denied, fails, times out or is cancelled.

        Raises what the tool raised of `control_flow`, once the other calls in flight have ended. In a coalition's run
        it raises `MoveObserved`, with nothing judged, when `next_move` has a move to apply. A delegating capability
        runs its callee, and not `function`.
        """
        if not isinstance(request.id, str):
            request = replace(request, id=str(request.id))
        if self._chooses:
            return await self._call_chosen(request, function, control_flow)
        return await self._call(replace(request, step=request.step or self._step_id(request)), function, control_flow)

    async def caller_of(self, tool: str) -> str | None:
        """The member that would make a call of the tool, if this is a coalition whose agents choose their steps."""
        if not self._chooses or (team := self.team_state) is None:
            return None
        if not self._is_nested():
            async with self._choosing:
                # If this has to wait, so will the call.
                await self._catch_up()
        return team.gates.caller_of(tool)

    async def _call_chosen(
        self, request: CallRequest, function: ToolFunction, control_flow: ControlFlow
    ) -> CallResult | Waiting:
        """Makes the call as its owner's. The run catches up with what has happened, before it and after it."""
        # The call stays the same one if its task passes to another member.
        request = replace(request, step=request.step or self._step_id(replace(request, actor=None)))
        if self._is_nested():
            return await self._call(await self._with_owner(request), function, control_flow)
        async with self._choosing:
            while (waiting := await self._catch_up()) is None:
                try:
                    answer = await self._call(await self._with_owner(request), function, control_flow)
                except MoveObserved:
                    continue
                if isinstance(answer, Waiting) or (waiting := await self._catch_up()) is None:
                    return answer
                break
            return waiting

    async def _with_owner(self, request: CallRequest) -> CallRequest:
        assert request.step is not None and self.team_state is not None
        if (stored := await self._journal.find(request.step)) is not None:
            return replace(request, actor=stored.actor)
        return replace(request, actor=request.actor or self.team_state.gates.caller_of(request.tool))

    async def _catch_up(self) -> Waiting | None:
        # A run that has been cancelled learns of that from its call.
        with suppress(RunCancelled):
            return await self._between_calls(self._team.catch_up)
        return None

    def _is_nested(self) -> bool:
        return any(parent.executing for parent in parent_calls(self._journal))

    async def _call(
        self, request: CallRequest, function: ToolFunction, control_flow: ControlFlow
    ) -> CallResult | Waiting:
        if request.delegation is None and (request.actor or self._claim.pin.name) not in self._toolboxes:
            raise NotFound(f"the owner of a step must be one of {', '.join(self._toolboxes)} in this run")
        toolbox = self._toolboxes[self.gate(request.actor).plan.agent]
        while (twin := self._in_flight.get(request.step)) is not None:
            await asyncio.wait([twin.task])
        delegator, agent = self._delegator, self._claim.actor(request.actor).delegating.get(request.tool)
        if delegator is not None and agent is not None:
            request, control_flow = replace(request, callee=delegator.callee_of(request, agent)), (CalleePaused,)
            function = partial(delegator.run, self, resuming=request.step in self._claim.history.overall.open_calls)
        try:
            answer = await self._dispatch(
                lambda task: self._protocol.call(request, toolbox, function, control_flow=control_flow, task=task),
                key=request.step,
                control_flow=control_flow,
                nested=self._is_nested(),
            )
        except CalleePaused as paused:
            return self._noting_pause(paused.waiting)
        except RunCancelled as cancelled:
            return CallResult(status="cancelled", message=f"{request.tool} did not run: {cancelled}")
        if isinstance(answer, InProgress):
            self.stop(f"{request.tool} was started as {answer.step}, and its outcome was never stored")
        if delegator is not None and agent is not None and isinstance(answer, CallResult) and not answer.ok:
            await delegator.withdraw_under(answer)
        return answer

    async def emit(
        self, call_id: str, event: str, fields: Mapping[str, Any], *, place: str = ""
    ) -> CallResult | Waiting:
        """Emits an event, which is judged as a call of `emit_event`."""
        request = CallRequest(id=call_id, tool=EMIT_EVENT, arguments=fields, place=place, event=event)
        result = await self.call(request, _do_nothing)
        if isinstance(result, CallResult) and result.ok and not result.replayed:
            secret = self.gate().capability(EMIT_EVENT).secret_arguments
            self._claim.emitted.append(
                EmittedEvent(event, self._claim.masker.shown(readable(result.arguments), secret))
            )
        return result

    async def ask(
        self,
        key: str,
        *,
        kind: str,
        sentence: str,
        rule: str | None = None,
        details: Mapping[str, Any] | None = None,
        facts: Sequence[str] = (),
    ) -> Answer | Waiting:
        """Puts a question to a person, once for each key. Approving it takes a value for each of `facts`."""
        return await self._between_calls(lambda: self._questions.ask(key, kind, sentence, rule, details or {}, facts))

    async def recover(self, step: str, *, sentence: str, facts: Sequence[str]) -> Answer | Waiting:
        """Asks a person whether a coalition may go on after that step failed, and how it left `facts`."""
        return await self._between_calls(lambda: self._questions.recover(step, sentence, facts))

    async def deliberate(self, key: str, step: Deliberate) -> bool | Waiting:
        """Whether the run may go on past a `deliberate` step."""
        return await self._between_calls(lambda: self._questions.deliberate(key, step))

    async def next_move(self, *, moves: bool = True) -> ObservedMove | Waiting | None:
        """Applies the oldest move that the host has observed. One that the program does not allow is escalated.

        Changes of members that were asked for before it apply first. Without `moves`, only those do.
        """
        return await self._between_calls(partial(self._team.next_move, moves=moves))

    async def judge_end(self) -> Waiting | None:
        """Judges the end of the run, once the dispatcher is closed."""
        async with self._journal.writing:
            if self._chooses and not self.ended_before and (waiting := await self._team.catch_up()) is not None:
                return self._noting_pause(waiting)
            return self._noting_pause(await self._questions.judge_end())

    def stop(self, sentence: str) -> NoReturn:
        """Fails the run."""
        self._journal.fail(sentence)

    def gate(self, actor: str | None = None) -> Gate:
        return self._claim.actor(actor).gate

    @property
    def declared_input(self) -> Collection[str]:
        """For a callee, the keys of its input that the delegating capability lists in `args:`."""
        return ()

    def plans(self, actor: str | None = None) -> list[VerdictPlan]:
        """All that judge the actor's calls."""
        return [self.gate(actor).plan]

    async def evaluating(self, work: Callable[[], T]) -> T:
        """Does work that evaluates conditions in `state` and `situation`, which meanwhile have the past and the time.

        The work may be begun more than once, and on another thread, so it must change nothing before its last lookup.
        """

        def at(moment: Moment) -> T:
            self._moment = moment
            try:
                return work()
            finally:
                self._moment = None

        return await self._journal.evaluate(at)

    def state(self, actor: str | None = None) -> ThreadState:
        state = self._claim.history.of(actor)
        return state if self._moment is None else self._moment.reading(state)

    @property
    def situation(self) -> Situation:
        return self._situation if self._moment is None else replace(self._situation, now=self._moment.now)

    @property
    def team_state(self) -> CoalitionState | None:
        return self._claim.history.team

    def facts(self) -> dict[str, bool | None]:
        return self._claim.history.facts()

    @property
    def ended_before(self) -> bool:
        """Whether the engine had already finished, and only the verdict on the end of the run was waiting."""
        return self._questions.end_was_judged

    def cancel(self) -> None:
        for task in self._in_flight.values():
            task.cancel()

    async def close(self) -> None:
        """Refuses further calls from outside, and waits for those in flight."""
        self._closed = True
        while self._in_flight:
            await next(iter(self._in_flight.values())).ended()
            await asyncio.sleep(0)

    def _step_id(self, request: CallRequest) -> str:
        if self.resumed and self.delegation is None:
            # Reads stored data: a run that paused under the first release has its calls stored under this id.
            parts = request.actor, request.id, request.place, request.tool, readable(request.arguments)
            if (older := step_id(self._claim.run_id, *parts)) in self._claim.step_ids:
                return older
        return self._protocol.step_id(request)

    async def _between_calls(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does the work while no call is being judged, and none that changes facts is running."""

        async def in_turn(task: CancellableTask[T]) -> T:
            with task.interruptible():
                await self._protocol.turn.acquire()
            try:
                async with self._journal.writing:
                    return await work()
            finally:
                self._protocol.turn.release()

        return await self._dispatch(in_turn, key=object())

    async def _dispatch(
        self,
        work: Callable[[CancellableTask[T]], Awaitable[T]],
        *,
        key: object,
        control_flow: ControlFlow = (),
        nested: bool = False,
    ) -> T:
        """`nested` work is started from inside a tool. It cannot wait for the others, as that tool's call is one."""
        if self._journal.stopped is not None:
            raise self._journal.stopped
        if self._closed and not nested:
            raise Refused(f"run {self._claim.run_id} has paused or ended, so its context can make no more calls")
        task: CancellableTask[T] = CancellableTask()

        async def run() -> T:
            # Inside the task, so that the run pauses even if the engine has stopped waiting for the answer.
            return self._noting_pause(await work(task))

        self._in_flight[key], pauses = task, False
        try:
            task.start(run())
            answer = await task.result()
            pauses = isinstance(answer, Waiting)
            return answer
        except control_flow:
            pauses = True
            raise
        finally:
            del self._in_flight[key]
            if pauses and not nested:
                await self._wait_for_others()

    def _noting_pause(self, answer: T) -> T:
        if isinstance(answer, Waiting):
            self._note_wait(answer)
        return answer

    def _note_wait(self, waiting: Waiting) -> None:
        for each in waiting.approvals or (waiting,):
            self._journal.paused_on[each.step] = each

    async def _wait_for_others(self) -> None:
        # Calls that were started along with this one may not have been dispatched yet.
        await asyncio.sleep(0)
        while self._in_flight:
            await asyncio.wait([each.task for each in self._in_flight.values()])
            await asyncio.sleep(0)


async def _do_nothing(_: object) -> None:
    return None

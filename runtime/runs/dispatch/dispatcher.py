"""The one way to an effect. An engine reaches it as `run_context.calls`."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from cc2.compiler.model.plans import EMIT_EVENT, Deliberate
from cc2.errors import Refused
from cc2.runtime.calls.cancellation import CancellableTask
from cc2.runtime.calls.deadlines import Deadlines
from cc2.runtime.calls.protocol import GatedCall
from cc2.runtime.calls.requests import Answer, CallRequest, CallResult, ObservedMove
from cc2.runtime.calls.values.identity import stable_form
from cc2.runtime.calls.values.storable import readable, step_id
from cc2.runtime.composition.mount.view import MountedView
from cc2.runtime.gate.coalitions import CoalitionState
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.thread.state import ThreadState

from ..contract import EmittedEvent
from ..errors import CallPaused, RunCancelled
from ..lifecycle.journal import RunJournal
from .questions import RunQuestions

T = TypeVar("T")


class CallDispatcher:
    """Serves one run in one process, until the run next pauses or ends."""

    def __init__(self, ledger: RunJournal, views: Mapping[str, MountedView]) -> None:
        self._ledger, self._views = ledger, views
        self._ticket = ledger.ticket
        self._questions = RunQuestions(ledger)
        self._turn = asyncio.Lock()
        self._deadlines = Deadlines()
        self._flying: dict[str, CancellableTask[Any]] = {}
        self._closed = False
        self.situation = ledger.ticket.situation
        self.resumed = ledger.ticket.earlier is not None

    async def call(self, call: CallRequest) -> CallResult:
        """Gives one result whether the call is denied, fails, times out or is cancelled.

        Raises `CallPaused` or one of `call.passes` once the other calls in flight have ended, and `RunStopped`.
        In a coalition's run it raises `MoveObserved`, with nothing judged, when `next_move` has a move to apply.
        """
        return await self._call(call, {})

    async def emit(self, call_id: str, event: str, fields: Mapping[str, Any], *, place: str = "") -> CallResult:
        call = CallRequest(id=call_id, tool=EMIT_EVENT, arguments=fields, execute=_nothing, place=place)
        result = await self._call(call, {"event": event})
        if result.ok and not result.replayed:
            secret = self._ticket.pin.actor().secret_arguments(EMIT_EVENT)
            self._ticket.emitted.append(
                EmittedEvent(event, self._ticket.masks.shown(readable(result.arguments), secret))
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
    ) -> Answer:
        """Puts a question to a person, once for each key. Approving it takes a value for each of `facts`."""
        return await self._between_calls(lambda: self._questions.ask(key, kind, sentence, rule, details or {}, facts))

    async def recover(self, step: str, *, sentence: str, facts: Sequence[str]) -> Answer:
        """Asks a person whether a coalition may go on after that step failed, and how it left `facts`."""
        return await self._between_calls(lambda: self._questions.recover(step, sentence, facts))

    async def deliberate(self, key: str, step: Deliberate) -> bool:
        """Whether the run may go on past a `deliberate` step."""
        return await self._between_calls(lambda: self._questions.deliberate(key, step))

    async def next_move(self) -> ObservedMove | None:
        """Applies the oldest move that the host has observed. One that the program does not allow is escalated."""
        return await self._between_calls(self._questions.next_move)

    def stop(self, sentence: str) -> NoReturn:
        """Fails the run."""
        self._ledger.fail(sentence)

    def asked(self, tool: str, arguments: object, actor: str | None = None) -> str:
        """The digest that a call's step keeps of what was asked for, before defaults, hooks and a reviewer's edits."""
        if isinstance(arguments, Mapping) and (secret := self._ticket.pin.actor(actor).secret_arguments(tool)):
            arguments = {name: value for name, value in arguments.items() if name not in secret}
        return step_id(tool, stable_form(arguments), *self._ticket.salt).removeprefix("call_")

    def gate(self, actor: str | None = None) -> Gate:
        return self._ticket.pin.gate(actor)

    def state(self, actor: str | None = None) -> ThreadState:
        return self._ticket.history.of(actor)

    @property
    def team_state(self) -> CoalitionState | None:
        return self._ticket.history.team

    def facts(self) -> dict[str, bool | None]:
        return self._ticket.history.facts()

    @property
    def ended_before(self) -> bool:
        """Whether the engine had already finished, and only the verdict on the end of the run was waiting."""
        return bool(self._questions.end_id)

    async def judge_end(self) -> None:
        async with self._ledger.writing:
            await self._questions.judge_end()

    def cut(self) -> None:
        for job in self._flying.values():
            job.cut()

    async def close(self) -> None:
        """Refuses further calls from outside, and waits for those in flight."""
        self._closed = True
        while self._flying:
            await next(iter(self._flying.values())).ended()
            await asyncio.sleep(0)
        self._deadlines.close()

    async def _call(self, call: CallRequest, kept: dict[str, Any]) -> CallResult:
        ledger, ticket = self._ledger, self._ticket
        call = call if isinstance(call.id, str) else replace(call, id=str(call.id))
        identity = call.step or self._identity(call)
        kept |= {"place": call.place, "checkpoint": call.checkpoint}
        kept["asked"] = self.asked(call.tool, call.arguments, call.actor)
        actor = ticket.pin.actor(call.actor).gate.plan.agent
        attempt = GatedCall(ledger, self._turn, self._deadlines, self._views[actor], call, kept)
        while (twin := self._flying.get(identity)) is not None:
            await asyncio.wait([twin.task])
        try:
            return await self._fly(
                identity, attempt, lambda: attempt.run(identity), passes=call.passes, nested=attempt.nested
            )
        except RunCancelled as cancelled:
            return CallResult(status="cancelled", message=f"{call.tool} did not run: {cancelled}")

    def _identity(self, call: CallRequest) -> str:
        ticket = self._ticket
        if self.resumed:
            # A run that paused under an earlier release has its calls stored under this id.
            former = step_id(ticket.run_id, call.actor, call.id, call.place, call.tool, readable(call.arguments))
            if former in ticket.steps:
                return former
        named = stable_form([call.actor, call.id, call.place, call.tool])
        return step_id(ticket.run_id, named, stable_form(call.arguments), *ticket.salt)

    async def _between_calls(self, work: Callable[[], Awaitable[T]]) -> T:
        job: CancellableTask[T] = CancellableTask()

        async def in_turn() -> T:
            with job.interruptible():
                await self._turn.acquire()
            try:
                async with self._ledger.writing:
                    return await work()
            finally:
                self._turn.release()

        return await self._fly(str(id(job)), job, in_turn, passes=(), nested=False)

    async def _fly(
        self,
        key: str,
        job: CancellableTask[T],
        work: Callable[[], Coroutine[Any, Any, T]],
        *,
        passes: tuple[type[BaseException], ...],
        nested: bool,
    ) -> T:
        if self._ledger.stopped is not None:
            raise self._ledger.stopped
        if self._closed and not nested:
            raise Refused(f"run {self._ticket.run_id} has paused or ended, so its context can make no more calls")
        self._flying[key] = job
        pauses: tuple[type[BaseException], ...] = (CallPaused, *passes)
        try:
            try:
                job.start(work())
                return await job.result()
            finally:
                del self._flying[key]
        except pauses:
            # A nested call cannot wait for the call around it, which will do the waiting.
            if not nested:
                await self._landed()
            raise

    async def _landed(self) -> None:
        await asyncio.sleep(0)
        while self._flying:
            await asyncio.wait([job.task for job in self._flying.values()])
            await asyncio.sleep(0)


async def _nothing(_: object) -> None:
    return None

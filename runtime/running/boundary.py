"""The one way to an effect. An engine reaches it as `run_context.calls`."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from sqlalchemy import bindparam, select

from cc2.compiler.model.plans import EMIT_EVENT, Deliberate
from cc2.errors import Refused

from ..composition.view import MountedView
from ..gate.coalitions import CoalitionState
from ..gate.gate import Gate
from ..gate.state import ThreadState
from ..store.run_tables import RUNS, STEPS
from ..store.statements import Statement
from .attempt import Attempt
from .calls import Answer, CallResult, Move, ToolCall
from .contract import EmittedEvent
from .deadlines import Deadlines
from .errors import CallPaused, RunCancelled
from .jobs import Job
from .keeping import readable, step_id
from .ledger import Ledger
from .outcomes import result_of
from .questions import Questions
from .rows import to_step

T = TypeVar("T")

_EARLIER = Statement(
    select(STEPS)
    .join(RUNS, RUNS.c.id == STEPS.c.run)
    .where(RUNS.c.thread_id == bindparam("thread"), STEPS.c.call_id == bindparam("call"))
    .order_by(RUNS.c.id.desc(), STEPS.c.number.desc())
    .limit(1)
)


class Boundary:
    """Serves one run in one process, until the run next pauses or ends."""

    def __init__(self, ledger: Ledger, views: Mapping[str, MountedView]) -> None:
        self._ledger, self._views = ledger, views
        self._ticket = ledger.ticket
        self._questions = Questions(ledger)
        self._turn = asyncio.Lock()
        self._deadlines = Deadlines()
        self._flying: dict[str, Job[Any]] = {}
        self._closed = False
        self.situation = ledger.ticket.situation
        self.resumed = ledger.ticket.earlier is not None

    async def call(self, call: ToolCall) -> CallResult:
        """Gives one result whether the call is denied, fails, times out or is cancelled.

        Raises `CallPaused` or one of `call.passes` once the other calls in flight have ended, and `RunStopped`.
        """
        return await self._call(call, {})

    async def emit(self, call_id: str, event: str, fields: Mapping[str, Any], *, place: str = "") -> CallResult:
        call = ToolCall(id=call_id, tool=EMIT_EVENT, arguments=fields, execute=_nothing, place=place)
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

    async def deliberate(self, key: str, step: Deliberate) -> bool:
        """Whether the run may go on past a `deliberate` step."""
        return await self._between_calls(lambda: self._questions.deliberate(key, step))

    async def next_move(self) -> Move | None:
        """Applies the oldest move that the host has observed. One that the program does not allow is escalated."""
        return await self._between_calls(self._questions.next_move)

    def stop(self, sentence: str) -> NoReturn:
        """Fails the run."""
        self._ledger.fail(sentence)

    async def earlier(self, call_id: str) -> CallResult:
        """The result of a call that an earlier run on this thread left unanswered."""

        row = await self._ledger.read(lambda tx: tx.one(_EARLIER, thread=self._ticket.thread, call=call_id))
        if row is None:
            return CallResult(status="cancelled", message="This call was cancelled with its run, and never ran.")
        return result_of(to_step(row), replayed=True)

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

    async def _call(self, call: ToolCall, kept: dict[str, Any]) -> CallResult:
        ledger, ticket = self._ledger, self._ticket
        call = call if isinstance(call.id, str) else replace(call, id=str(call.id))
        identity = step_id(ticket.run_id, call.actor, call.id, call.place, call.tool, readable(call.arguments))
        actor = ticket.pin.actor(call.actor).gate.plan.agent
        attempt = Attempt(ledger, self._turn, self._deadlines, self._views[actor], call, kept | {"place": call.place})
        while (twin := self._flying.get(identity)) is not None:
            await asyncio.wait([twin.task])
        try:
            return await self._fly(
                identity, attempt, lambda: attempt.run(identity), passes=call.passes, nested=attempt.nested
            )
        except RunCancelled as cancelled:
            return CallResult(status="cancelled", message=f"{call.tool} did not run: {cancelled}")

    async def _between_calls(self, work: Callable[[], Awaitable[T]]) -> T:
        job: Job[T] = Job()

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
        job: Job[T],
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

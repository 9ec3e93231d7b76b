"""Starts and resumes runs, and keeps track of those that this process is executing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

from cc2.errors import BadInput

from ..composition.reconcile import Composer
from ..loops import LoopLocal, run_on
from ..store import Transaction
from ..store.repositories import runs
from ..store.repositories.queued_runs import QueuedRunRow
from ..store.repositories.runs import RunRow
from .contract import NO_RESUME, AgentEvent, AgentResult
from .lifecycle import (
    Acquire,
    ClaimedRun,
    ExecutionOptions,
    RunExecution,
    StartRequest,
    checked_name,
    claim_existing,
    claim_new,
    may_be_paused_elsewhere,
    once_for_key,
    run_to_resume,
    trim,
)
from .nesting import enclosing_owners, enclosing_secrets, is_inside_a_run
from .queue import claim_queued
from .runtimes import BuiltinRuntimeFactory
from .services import RunServices

_TRIM_EVERY = 250
# Python closes a stream that its reader has dropped within a few turns of the event loop.
_TURNS_TO_CLOSE = 8


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `invoke` and `stream`. docs/running.md describes them."""

    thread_id: str | None
    resume: Any
    event: str | None
    facts: Mapping[str, bool | float] | None
    user_id: str | None
    tenant_id: str | None
    metadata: Mapping[str, Any] | None
    idempotency_key: str | None


class RunManager:
    """One harness's runs. It gives each start or resume a `RunExecution`, which is a task of its own."""

    def __init__(self, composer: Composer, builtin_runtime: BuiltinRuntimeFactory, tool_threads: int) -> None:
        self.services = RunServices(composer, builtin_runtime, tool_threads)
        self._executions: LoopLocal[set[RunExecution]] = LoopLocal(set)
        self._streams_by_thread: LoopLocal[dict[str, RunExecution]] = LoopLocal(dict)
        self._launched = 0

    async def invoke(self, name: str, input: Any = None, **options: Unpack[RunOptions]) -> AgentResult:
        """Runs an agent or a coalition until it ends or pauses. With `resume`, or no input, resumes a paused thread."""
        acquire = await self._prepare(name, input, options)
        wanted = ExecutionOptions(resume=options.get("resume", NO_RESUME), metadata=options.get("metadata"))
        return await self._launch(acquire, wanted).result()

    async def stream(
        self,
        name: str,
        input: Any = None,
        *,
        stream_mode: str | Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[AgentEvent]:
        """As `invoke`, but yields events. The run advances only as they are read, and is abandoned with the stream."""
        events: asyncio.Queue[AgentEvent | None] = asyncio.Queue()

        async def deliver(event: AgentEvent) -> None:
            events.put_nowait(event)
            await events.join()

        acquire = await self._prepare(name, input, options)
        wanted = ExecutionOptions(options.get("resume", NO_RESUME), options.get("metadata"), stream_mode, deliver)
        execution = self._launch(acquire, wanted)
        execution.task.add_done_callback(lambda _: events.put_nowait(None))
        thread = str(options.get("thread_id") or id(execution))
        streams = self._streams_by_thread.get()
        streams.setdefault(thread, execution)
        try:
            while (event := await events.get()) is not None:
                yield event
                events.task_done()
            await execution.result()
        finally:
            execution.cancel()
            await execution.ended()
            if streams.get(thread) is execution:
                del streams[thread]
        for event in execution.final_events:
            yield event

    async def resume(self, run: str, *, resume: Any = NO_RESUME, idempotency_key: str | None = None) -> AgentResult:
        """Resumes a paused or lost run on its pin. `resume` answers the graph's own interrupt, never an approval."""
        return await (await self.start_resuming(run, resume=resume, idempotency_key=idempotency_key)).result()

    async def start_resuming(
        self,
        run: str,
        *,
        resume: Any = NO_RESUME,
        only_if: Callable[[RunRow], bool] = lambda _: True,
        idempotency_key: str | None = None,
    ) -> RunExecution:
        """As `resume`, but does not wait for the run. It fails with `ThreadBusy` if `only_if` rejects the run's row."""
        await self.services.composer.publish_pending("")
        answer = None if resume is NO_RESUME else resume
        by = None if resume is NO_RESUME else enclosing_owners()
        acquire = once_for_key(
            lambda tx: claim_existing(tx, self.services, run, answer, only_if, answered_by=by),
            idempotency_key,
            None,
            (run, resume),
        )
        return self._launch(acquire, ExecutionOptions(resume))

    async def start_queued(self, queued: QueuedRunRow) -> RunExecution:
        """Starts a run from the queue, and does not wait for it."""
        await self.services.composer.publish_pending(queued.agent)
        return self._launch(lambda tx: claim_queued(tx, self.services, queued.key), ExecutionOptions())

    async def stop_cancelled(self, run: str) -> None:
        """Ends this process's part in a run that has been cancelled in the store, and waits until it has ended."""
        for loop, executions in self._executions.all().items():
            for execution in [each for each in executions.copy() if each.run_id == run]:
                await run_on(loop, partial(_end_cancelled, execution))
        await self.services.release_paused(run)

    async def stop_on_this_loop(self) -> None:
        """Stops the running event loop's runs. Open streams are abandoned; other runs are left lost, to be resumed."""
        executions = self._executions.get()
        for execution in executions:
            if execution.options.deliver is None:
                execution.give_up(f"its worker {self.services.composer.worker_id} was stopped")
            else:
                execution.cancel()
        for execution in tuple(executions):
            await execution.ended()
        await self.services.close_on_this_loop()
        self._executions.forget()
        self._streams_by_thread.forget()

    async def _prepare(self, name: str, input: Any, options: RunOptions) -> Acquire:
        """Checks the options and applies pending changes. Returns the transaction that claims the run."""
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"a run takes no option named {', '.join(sorted(unknown))}")
        services, answer = self.services, options.get("resume", NO_RESUME)
        thread = checked_name("a thread id", options.get("thread_id"))
        outer = enclosing_owners()
        start = StartRequest(
            name=name,
            input=input,
            thread_id=thread,
            event=options.get("event"),
            facts=options.get("facts"),
            user_id=checked_name("a user id", options.get("user_id")),
            tenant_id=checked_name("a tenant id", options.get("tenant_id")),
            inherited_secrets=enclosing_secrets(),
            nested=is_inside_a_run(),
            outer=outer,
        )
        has_answer = answer is not NO_RESUME
        has_input = input is not None or start.event is not None or bool(start.facts)
        if has_answer and has_input:
            raise BadInput("a resume takes no new input, event or facts")
        if has_answer and thread is None:
            raise BadInput("a resume needs the thread_id of the paused run; or use harness.runs.resume(run_id)")
        await services.composer.publish_pending(name)
        if thread in (streams := self._streams_by_thread.get()):
            await _wait_if_dropped(streams[thread])

        def acquire(tx: Transaction) -> ClaimedRun:
            if thread is not None and not has_input:
                live = runs.live_on_thread(tx, thread) is not None
                if not live and (not has_answer or may_be_paused_elsewhere(tx, services, thread, name)):
                    return claim_new(tx, services, start, answer if has_answer else None)
                run_id = run_to_resume(tx, thread, name, start.tenant_id)
                given, by = (answer, outer._replace(user=start.user_id)) if has_answer else (None, None)
                return claim_existing(tx, services, run_id, given, from_user=not start.nested, answered_by=by)
            return claim_new(tx, services, start)

        # A LangGraph resume command comes as the answer while its thread has a live run, and as the input after that.
        asked = (None, input) if getattr(input, "resume", None) is not None else (input, answer)
        request = (name, *asked, thread, start.event, start.facts or None, start.user_id)
        return once_for_key(acquire, options.get("idempotency_key"), start.tenant_id, request)

    def _launch(self, acquire: Acquire, options: ExecutionOptions) -> RunExecution:
        self._launched += 1
        if self.services.store.kind == "memory" and self._launched % _TRIM_EVERY == 0:
            with self.services.store.write() as tx:
                trim(tx)
        execution = RunExecution(self.services, options)
        execution.start(execution.run(acquire))
        executions = self._executions.get()
        executions.add(execution)
        execution.task.add_done_callback(lambda _: executions.discard(execution))
        return execution


async def _end_cancelled(execution: RunExecution) -> None:
    execution.on_state_change("cancelling")
    await asyncio.wait([execution.task])


async def _wait_if_dropped(stream: RunExecution) -> None:
    """Lets a stream that its reader has just dropped end, so that its thread is free for the next run."""
    for _ in range(_TURNS_TO_CLOSE):
        await asyncio.sleep(0)
    if stream.cancelled:
        await asyncio.wait([stream.task])

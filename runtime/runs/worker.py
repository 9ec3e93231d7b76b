"""The loop behind `cc2 worker`, which starts queued runs and resumes answered ones. Many may share a store."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial

from cc2.errors import Cc2Error, StoreError

from ..store import StoreReplaced
from ..store.repositories import queued_runs
from ..store.repositories.queued_runs import QueuedRunRow
from ..store.repositories.runs import RunRow, due_for_resume
from .contract import AgentResult
from .erased_calls import SWEEP_SECONDS, delete_expired
from .errors import ThreadBusy
from .leases import mark_lost
from .lifecycle import RunExecution
from .manager import RunManager
from .queue import refuse_unless_temporary

POLL_SECONDS = 1.0
RETRY_SECONDS = 10.0
_QUEUED_AT_A_LOOK = 200


class Worker:
    """Resumes answered runs. With `resume_lost`, also dead workers' runs, once their cut-off calls are settled."""

    def __init__(
        self,
        runs: RunManager,
        *,
        concurrency: int = 16,
        grace_seconds: float = 30,
        resume_lost: bool = False,
        report: Callable[[str], object] | None = None,
    ) -> None:
        self._runs, self._services = runs, runs.services
        self._concurrency, self._grace_seconds, self._resume_lost = concurrency, grace_seconds, resume_lost
        self._report = report or (lambda message: self._services.telemetry.event("worker.report", message=message))
        self._executions: dict[str, RunExecution] = {}
        self._retry_at: dict[str, float] = {}
        # By key, why each queued run could not be claimed.
        self._unstarted: dict[str, BaseException] = {}
        self._sweep_at = 0.0
        self._stopping = asyncio.Event()
        self._last_error: str | None = None

    def stop(self) -> None:
        """Takes no more runs. Called a second time, it gives up those that it has, leaving them lost."""
        if self._stopping.is_set():
            self._give_up_runs()
        self._stopping.set()

    async def serve(self) -> None:
        """Works until it is stopped or cancelled, and then gives its runs `grace_seconds` to finish.

        It outlasts any failure of the store but `StoreReplaced`, which it raises.
        """
        polling, stopping = asyncio.create_task(self._poll()), asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([polling, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            polling.cancel()
            await asyncio.wait([polling, stopping])
            await self._drain()
        if not polling.cancelled():
            polling.result()

    async def _poll(self) -> None:
        while True:
            try:
                async with aclosing(self._services.store.changes(every=POLL_SECONDS)) as changes:
                    async for _ in changes:
                        await self._resume_due_runs()
            except StoreReplaced:
                self._give_up_runs()
                raise
            except StoreError:
                pass
            await asyncio.sleep(POLL_SECONDS)

    async def _resume_due_runs(self) -> None:
        store = self._services.store
        try:
            await store.call(mark_lost, store)
            due = await store.aread(due_for_resume, include_lost=self._resume_lost)
            self._retry_at = {run: at for run, at in self._retry_at.items() if at > time.monotonic()}
            wanted = [run for run in due if run not in self._executions and run not in self._retry_at]
            for run in wanted[: self._concurrency - len(self._executions)]:
                execution = self._executions[run] = await self._runs.start_resuming(run, only_if=self._is_still_due)
                execution.task.add_done_callback(partial(self._on_done, run))
            await self._start_queued_runs()
            if time.monotonic() >= self._sweep_at:
                self._sweep_at = time.monotonic() + SWEEP_SECONDS
                await store.call(delete_expired, store, batches=1)
        except StoreReplaced:
            raise
        except Cc2Error as error:
            if self._last_error != str(error):
                self._report(f"cannot look for runs, and will keep trying: {error}")
            self._last_error = str(error)
        else:
            self._last_error = None

    async def _start_queued_runs(self) -> None:
        store = self._services.store
        while self._unstarted:
            key, error = self._unstarted.popitem()
            await store.call(refuse_unless_temporary, store, key, error, self._services.redactor.error(error))
        for queued in await store.alookup(queued_runs.waiting, limit=_QUEUED_AT_A_LOOK):
            is_free = queued.run not in self._executions and queued.run not in self._retry_at
            if is_free and len(self._executions) < self._concurrency:
                execution = self._executions[queued.run] = await self._runs.start_queued(queued)
                execution.task.add_done_callback(partial(self._on_queued_done, queued, execution))

    def _on_queued_done(self, queued: QueuedRunRow, execution: RunExecution, task: asyncio.Task[AgentResult]) -> None:
        self._on_done(queued.run, task)
        if execution.run_id is None and not task.cancelled() and (error := task.exception()) is not None:
            self._unstarted[queued.key] = error
            self._retry_at.setdefault(queued.run, time.monotonic() + POLL_SECONDS)

    def _is_still_due(self, row: RunRow) -> bool:
        """False if another worker has resumed the run since it was listed, and it has paused again."""
        return bool(row.ready) or (self._resume_lost and row.state == "lost")

    def _on_done(self, run: str, task: asyncio.Task[AgentResult]) -> None:
        del self._executions[run]
        if task.cancelled() or isinstance(error := task.exception(), ThreadBusy):
            return
        if error is None:
            result = task.result()
            self._report(f"{run} of {result.agent} {'paused again' if result.interrupted else 'completed'}")
        else:
            # It may still be due, as when this worker lacks its runtime. Other runs get their turn meanwhile.
            self._retry_at[run] = time.monotonic() + RETRY_SECONDS
            self._report(f"{run}: {self._services.redactor.error(error)}")

    async def _drain(self) -> None:
        executions = list(self._executions.values())
        try:
            if executions:
                await asyncio.wait([execution.task for execution in executions], timeout=self._grace_seconds)
        finally:
            self._give_up_runs()
            for execution in executions:
                await execution.ended()

    def _give_up_runs(self) -> None:
        for execution in self._executions.values():
            execution.give_up(f"its worker {self._services.composer.worker_id} was stopped before it finished")

"""The loop that resumes runs once they have been answered. Any number of workers may share a store."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress

from sqlalchemy import bindparam, exists, or_, select

from cc2.errors import Cc2Error, StoreError

from ..store.run_tables import RUNS, STEPS
from ..store.statements import Statement
from .errors import ThreadBusy
from .leases.expiry import mark_lost
from .lifecycle.execution import RunExecution
from .manager import Runs

LOOK_SECONDS = 1.0
RETRY_SECONDS = 10.0

_UNSETTLED = exists().where(STEPS.c.run == RUNS.c.id, STEPS.c.state == "unknown", STEPS.c.ended_at.is_(None))
_DUE = Statement(
    select(RUNS.c.id)
    .where(
        or_(RUNS.c.state == "paused", RUNS.c.state == "lost"),
        or_(RUNS.c.ready, RUNS.c.state == bindparam("also")),
        ~_UNSETTLED,
    )
    .order_by(RUNS.c.updated_at)
)


class Worker:
    """With `resume_lost` it also takes up dead workers' runs, once the calls that they cut off are settled."""

    def __init__(
        self,
        runs: Runs,
        *,
        concurrency: int = 16,
        grace_seconds: float = 30,
        resume_lost: bool = False,
        report: Callable[[str], object] | None = None,
    ) -> None:
        self._runs, self._services = runs, runs.services
        self._concurrency, self._grace_seconds, self._resume_lost = concurrency, grace_seconds, resume_lost
        self._report = report or (lambda message: self._services.telemetry.event("worker.report", message=message))
        self._taken: dict[str, RunExecution] = {}
        self._not_before: dict[str, float] = {}
        self._stopping = asyncio.Event()
        self._trouble: str | None = None

    def stop(self) -> None:
        """Takes no more runs. Asked a second time, it stops waiting for those that it has."""
        if self._stopping.is_set():
            self._leave()
        self._stopping.set()

    async def serve(self) -> None:
        """Works until it is stopped or cancelled, and then drains."""
        looking, stopping = asyncio.create_task(self._look()), asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([looking, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
            looking.cancel()
            await asyncio.wait([looking, stopping])
            await self._drain()
        if not looking.cancelled():
            looking.result()

    async def _look(self) -> None:
        store = self._services.store
        while True:
            with suppress(StoreError):
                async with aclosing(store.changes(every=LOOK_SECONDS)) as changes:
                    async for _ in changes:
                        await self._take_what_is_due()
            await asyncio.sleep(LOOK_SECONDS)

    async def _take_what_is_due(self) -> None:
        services, also = self._services, "lost" if self._resume_lost else ""
        try:
            await services.store.call(mark_lost, services.store)
            due = await services.read(lambda tx: tx.all(_DUE, also=also))
            self._not_before = {run: at for run, at in self._not_before.items() if at > time.monotonic()}
            wanted = [run for (run,) in due if run not in self._taken and run not in self._not_before]
            for run in wanted[: self._concurrency - len(self._taken)]:
                stretch = self._taken[run] = await self._runs.take_up(run, states=("ready", also))
                stretch.task.add_done_callback(lambda _, run=run: self._finished(run))  # type: ignore[misc]
        except Cc2Error as error:
            if self._trouble != str(error):
                self._report(f"cannot look for runs, and will keep trying: {error}")
            self._trouble = str(error)
        else:
            self._trouble = None

    def _finished(self, run: str) -> None:
        task = self._taken.pop(run).task
        if task.cancelled() or isinstance(error := task.exception(), ThreadBusy):
            return
        if error is None:
            self._report(
                f"{run} of {task.result().agent} {'paused again' if task.result().interrupted else 'completed'}"
            )
            return
        # It may still be due, as when this worker lacks its runtime. Others get their turn meanwhile.
        self._not_before[run] = time.monotonic() + RETRY_SECONDS
        self._report(f"{run}: {self._services.redactor.error(error)}")

    async def _drain(self) -> None:
        stretches = list(self._taken.values())
        try:
            if stretches:
                await asyncio.wait([stretch.task for stretch in stretches], timeout=self._grace_seconds)
        finally:
            self._leave()
            for stretch in stretches:
                await stretch.ended()

    def _leave(self) -> None:
        for stretch in self._taken.values():
            stretch.leave(f"its worker {self._services.composer.worker_id} was stopped before it finished")

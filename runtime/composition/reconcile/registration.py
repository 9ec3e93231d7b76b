"""A worker's row in a shared store, kept fresh, and its following of what other processes publish."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from cc2.compiler.model import codec
from cc2.runtime.registry import state
from cc2.runtime.store.audit import chain
from cc2.runtime.store.repositories import workers

from ..api.manifest import Manifest
from ..mount.mounter import Mounter
from .mount_changes import mounted_plugins, signatures_of

RETRY_SECONDS = 1
SEAL_SECONDS = 1


class WorkerRegistration:
    def __init__(
        self, mounter: Mounter, worker_id: str, lease_seconds: float, at_loop_end: Callable[[], Awaitable[None]]
    ) -> None:
        self._at_loop_end = at_loop_end
        self._sentinel: asyncio.Task[None] | None = None
        self._mounter = mounter
        self._store = mounter.registry.store
        self._id = worker_id
        self._lease = lease_seconds
        self._tasks: list[asyncio.Task[None]] = []
        self._news = asyncio.Event()
        self._announced: Manifest | None = None
        self._reporting = asyncio.Lock()
        self._edits = self._discoveries = 0

    async def update(self) -> None:
        """Once this returns, a publisher without an app is checked against all that this worker has registered."""
        if self._store.kind == "memory":
            return
        if not self._tasks:
            self._news, self._reporting = asyncio.Event(), asyncio.Lock()
            self._sentinel = asyncio.create_task(self._await_loop_end(), name="cc2 sentinel")
            # Beats have a task of their own, so that a slow mount cannot make a live worker look dead.
            loops = {"heartbeat": self._beat, "follower": self._follow}
            if self._store.kind == "postgresql":
                loops["sealer"] = self._seal
            self._tasks = [
                asyncio.create_task(self._keep_up(name, loop), name=f"cc2 {name}") for name, loop in loops.items()
            ]
        if self._announced is None or self._edits != self._mounter.catalog.edits:
            await self._attempt("report", self._report)
        else:
            self.nudge()

    def nudge(self) -> None:
        """Reports soon, not at the next beat."""
        self._news.set()

    async def stop(self) -> None:
        tasks = [*self._tasks, *filter(None, [self._sentinel])]
        self._tasks, self._sentinel = [], None
        for task in tasks:
            # A second cancellation would break into the clean-up of the first.
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)
            await self._attempt("farewell", self._leave)
        self._announced = None

    async def _await_loop_end(self) -> None:
        """`asyncio.run` cancels what is left when it ends, which is how a harness that nobody stops comes to leave."""
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if self._sentinel is asyncio.current_task():
                self._sentinel = None
                await self._attempt("stop", self._at_loop_end)
            raise

    async def _keep_up(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._attempt(name, loop)
            await asyncio.sleep(RETRY_SECONDS)

    async def _attempt(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            telemetry = self._mounter.telemetry
            telemetry.warn("worker.failed", f"the worker's {name} failed: {telemetry.redactor.error(error)}")

    async def _beat(self) -> None:
        logged, clock = None, asyncio.get_running_loop().time
        due = clock() + self._lease / 3
        while True:
            try:
                async with asyncio.timeout_at(due):
                    await self._news.wait()
            except TimeoutError:
                due = clock() + self._lease / 3
                # Not logged sooner, as an app may still be registering what is missing.
                if (trouble := self._mounter.trouble()) not in (None, logged):
                    self._mounter.telemetry.warn("worker.failed", f"this worker refuses some runs: {trouble}")
                logged = trouble
            self._news.clear()
            await self._report()
            # A burst of publishes is reported once.
            await asyncio.sleep(min(0.2, self._lease / 20))

    async def _seal(self) -> None:
        while True:
            await asyncio.sleep(SEAL_SECONDS)
            await self._store.call(chain.seal, self._store, wait=False)

    async def _follow(self) -> None:
        mounter, clock = self._mounter, asyncio.get_running_loop().time
        retry_at = clock() + self._lease / 3
        async for _ in self._store.changes(every=self._lease / 3, topic=state.TOPIC):
            again = mounter.failed_mounts() if clock() >= retry_at else frozenset()
            if again or await self._store.call(self._current) != mounter.site.generation:
                async with mounter.exclusively():
                    await mounter.catch_up(again)
                retry_at = clock() + self._lease / 3
                self.nudge()

    def _current(self) -> int:
        with self._store.read() as tx:
            return self._mounter.registry.current(tx)

    async def _report(self) -> None:
        mounter = self._mounter
        async with self._reporting:
            edits, discoveries, manifest = mounter.catalog.edits, mounter.discoveries, self._announced
            if manifest is None or (edits, discoveries) != (self._edits, self._discoveries):
                manifest = await self._manifest()
            await self._store.call(self._write, manifest, mounter.site.generation, mounter.trouble())
            self._announced, self._edits, self._discoveries = manifest, edits, discoveries

    def _write(self, manifest: Manifest, generation: int | None, problem: str | None) -> None:
        with self._store.write() as tx:
            beat = partial(workers.beat, tx, self._id, lease=self._lease, generation=generation, problem=problem)
            if manifest != self._announced or not beat():
                workers.announce(tx, self._id, manifest=codec.encode(manifest), lease=self._lease)
                beat()

    async def _leave(self) -> None:
        def leave() -> None:
            with self._store.write() as tx:
                workers.leave(tx, self._id)

        await self._report()
        await self._store.call(leave)

    async def _manifest(self) -> Manifest:
        def read_records() -> dict[str, Any]:
            with self._store.read() as tx:
                return mounter.registry.mounts(tx, mounter.registry.current(tx))

        mounter, catalog = self._mounter, self._mounter.catalog
        records = await self._store.call(read_records)
        return Manifest(
            plugin_types={name: plugin.info for name, plugin in catalog.types.items()},
            loadable=tuple(sorted(catalog.loadable.keys() - catalog.types.keys())),
            runtimes={name: next(reversed(versions)) for name, versions in catalog.runtimes.items()},
            host={name: hosted.description for name, hosted in mounter.host.items()},
            tools={
                entry.declared: signatures_of(instance)
                for entry, instance in mounted_plugins(mounter.site.stages.values())
                if not entry.hosted and records.get(entry.id, {}).get("declared") != entry.declared
            },
        )

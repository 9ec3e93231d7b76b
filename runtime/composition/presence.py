"""A worker's row in a shared store, kept fresh, and its following of what other processes publish."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from cc2.compiler.model import codec

from ..store import chain, workers
from .ledger import signatures_of
from .manifest import Manifest
from .mounter import Mounter

RETRY_SECONDS = 1


class Presence:
    def __init__(self, mounter: Mounter, worker_id: str, lease_seconds: float) -> None:
        self._mounter = mounter
        self._store = mounter.registry.store
        self._id = worker_id
        self._lease = lease_seconds
        self._tasks: list[asyncio.Task[None]] = []
        self._news = asyncio.Event()
        self._announced: Manifest | None = None
        self._announced_at: Hashable = None

    async def start(self) -> None:
        if self._tasks or self._store.kind == "memory":
            return
        await self._report()
        # Beats have a task of their own, so that a slow mount cannot make a live worker look dead.
        loops = {"heartbeat": self._beat, "follower": self._follow}
        self._tasks = [
            asyncio.create_task(self._keep_up(name, loop), name=f"cc2 {name}") for name, loop in loops.items()
        ]

    def nudge(self) -> None:
        """Reports soon, not at the next beat."""
        self._news.set()

    async def stop(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)
            try:
                await self._report()
                await self._store.call(self._leave)
            except Exception as error:
                self._warn("farewell", error)
        self._announced = None

    async def _keep_up(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await loop()
            except Exception as error:
                self._warn(name, error)
            await asyncio.sleep(RETRY_SECONDS)

    async def _beat(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._lease / 3):
                    await self._news.wait()
            except TimeoutError:
                await self._store.call(chain.seal, self._store)
            self._news.clear()
            await self._report()
            # A burst of publishes is reported once.
            await asyncio.sleep(min(0.2, self._lease / 20))

    async def _follow(self) -> None:
        mounter, clock = self._mounter, asyncio.get_running_loop().time
        retry_at = clock() + self._lease / 3
        async for _ in self._store.changes(every=self._lease / 3):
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
        state = (mounter.site.moves, mounter.catalog.edits)
        manifest = self._announced if self._announced and state == self._announced_at else self._manifest()
        await self._store.call(self._write, manifest, mounter.site.generation, mounter.trouble())
        self._announced, self._announced_at = manifest, state

    def _write(self, manifest: Manifest, generation: int | None, problem: str | None) -> None:
        with self._store.write() as tx:
            if manifest == self._announced and workers.beat(
                tx, self._id, lease=self._lease, generation=generation, problem=problem
            ):
                return
            workers.announce(tx, self._id, manifest=codec.encode(manifest), lease=self._lease, generation=generation)
            workers.beat(tx, self._id, lease=self._lease, generation=generation, problem=problem)

    def _leave(self) -> None:
        with self._store.write() as tx:
            workers.leave(tx, self._id)

    def _manifest(self) -> Manifest:
        catalog = self._mounter.catalog
        return Manifest(
            plugin_types={name: plugin.info for name, plugin in catalog.types.items()},
            loadable=tuple(sorted(catalog.loadable.keys() - catalog.types.keys())),
            runtimes={name: next(reversed(versions)) for name, versions in catalog.runtimes.items()},
            host={name: hosted.description for name, hosted in self._mounter.host.items()},
            tools={
                node.entry.declared: signatures_of(stage.instances[node.entry.id])
                for stage in self._mounter.site.stages.values()
                for node in stage.resolved.nodes
                if stage.view and not node.entry.hosted
            },
        )

    def _warn(self, what: str, error: Exception) -> None:
        telemetry = self._mounter.telemetry
        telemetry.warn("worker.failed", f"the worker's {what} failed: {telemetry.redactor.error(error)}")

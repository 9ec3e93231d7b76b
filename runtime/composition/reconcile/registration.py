"""Registers a worker in a shared store, and runs its background tasks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Self

from cc2.compiler.model import codec
from cc2.runtime.store import Transaction, chain
from cc2.runtime.store.repositories import workers
from cc2.runtime.store.repositories.registry import registry_state

from ..api import Manifest
from ..mount import Mounter
from .mount_changes import mounted_plugins, signatures_of

RETRY_SECONDS = 1
SEAL_SECONDS = 1


class WorkerRegistration:
    """A worker's row in the store, and the tasks that run while it is registered.

    The heartbeat renews the row and reports the worker's manifest. The follower mounts what other processes publish. On
    PostgreSQL, the sealer links new certificates into the audit chain.

    A harness has one on each event loop. `peers` gives them all, and they share the row.
    """

    def __init__(
        self, mounter: Mounter, worker_id: str, lease_seconds: float, peers: Callable[[], Iterable[Self]]
    ) -> None:
        self._peers = peers
        self._listening = self._stopped = False
        self._mounter = mounter
        self._store = mounter.registry.store
        self._id = worker_id
        self._lease = lease_seconds
        self._tasks: list[asyncio.Task[None]] = []
        self._report_requested = asyncio.Event()
        self._announced: Manifest | None = None
        self._reporting = asyncio.Lock()
        self._edits = self._foreign_mounts = 0

    async def update(self) -> None:
        """Starts the tasks and reports the manifest. On return, a publish with no app is checked against it."""
        if self._store.kind == "memory" or self._stopped:
            return
        if not self._tasks:
            # Beats have a task of their own, so that a slow mount cannot make a live worker look dead.
            loops = {"heartbeat": self._beat, "follower": self._follow}
            if self._store.kind == "postgresql":
                loops["sealer"] = self._seal
            self._tasks = [
                asyncio.create_task(self._restart_forever(name, loop), name=f"cc2 {name}")
                for name, loop in loops.items()
            ]
        if self._announced is None or self._edits != self._mounter.catalog.edits:
            await self._log_failure("report", self._report)
        else:
            self.report_soon()

    def report_soon(self) -> None:
        """Makes the heartbeat report without waiting for its next beat."""
        self._report_requested.set()

    async def stop(self) -> None:
        self._stopped = True
        for task in self._tasks:
            # A second cancellation would interrupt the clean-up of the first.
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
            if all(peer._stopped for peer in self._peers()):
                await self._log_failure("deregistration", self._leave)

    async def _restart_forever(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._log_failure(name, loop)
            if self._stopped:
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def _log_failure(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            telemetry = self._mounter.telemetry
            telemetry.warn("worker.failed", f"the worker's {name} failed: {telemetry.redactor.error(error)}")

    async def _beat(self) -> None:
        logged, clock = None, asyncio.get_running_loop().time
        due = clock() + self._lease / 3
        # `stop` does not cancel a task that its own timeout is cancelling just then.
        while not self._stopped:
            try:
                async with asyncio.timeout_at(due):
                    await self._report_requested.wait()
            except TimeoutError:
                due = clock() + self._lease / 3
                # Not logged sooner, as an app may still be registering what is missing.
                if (problem_summary := self._mounter.problem_summary()) not in (None, logged):
                    self._mounter.telemetry.warn("worker.failed", f"this worker refuses some runs: {problem_summary}")
                logged = problem_summary
            self._report_requested.clear()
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
        async for _ in self._publishes():
            if self._stopped:
                return
            again = mounter.failed_mounts() if clock() >= retry_at else frozenset()
            if again or await self._store.aread(mounter.registry.current) != mounter.tree.generation:
                async with mounter.exclusively():
                    await mounter.catch_up(again)
                retry_at = clock() + self._lease / 3
                self.report_soon()

    async def _publishes(self) -> AsyncIterator[None]:
        """Yields when there may be a new generation. Listening takes a connection, so only one loop does it."""
        while any(peer._listening and not peer._stopped for peer in self._peers() if peer is not self):
            await asyncio.sleep(self._lease / 3)
            yield
        self._listening = True
        async with aclosing(self._store.changes(every=self._lease / 3, topic=registry_state.TOPIC)) as changes:
            async for _ in changes:
                yield

    async def _report(self) -> None:
        mounter = self._mounter
        async with self._reporting:
            edits, foreign_mounts, manifest = mounter.catalog.edits, mounter.foreign_mounts, self._announced
            if manifest is None or (edits, foreign_mounts) != (self._edits, self._foreign_mounts):
                manifest = await self._manifest()
            await self._store.awrite(self._write, manifest, mounter.tree.generation, mounter.problem_summary())
            self._announced, self._edits, self._foreign_mounts = manifest, edits, foreign_mounts

    def _write(self, tx: Transaction, manifest: Manifest, generation: int | None, problem: str | None) -> None:
        beat = partial(workers.beat, tx, self._id, lease=self._lease, generation=generation, problem=problem)
        if manifest != self._announced or not beat():
            workers.announce(tx, self._id, manifest=codec.encode(manifest), lease=self._lease)
            beat()

    async def _leave(self) -> None:
        await self._report()
        await self._store.awrite(workers.leave, self._id)

    async def _manifest(self) -> Manifest:
        mounter, catalog = self._mounter, self._mounter.catalog
        records = await self._store.aread(lambda tx: mounter.registry.mounts(tx, mounter.registry.current(tx)))
        return Manifest(
            plugin_types={name: plugin.info for name, plugin in dict(catalog.types).items()},
            loadable=tuple(sorted(catalog.loadable.keys() - catalog.types.keys())),
            runtimes={name: next(reversed(versions)) for name, versions in catalog.runtimes.items()},
            host={name: root_plugin.description for name, root_plugin in catalog.host.items()},
            tools={
                entry.declared: signatures_of(instance)
                for entry, instance in mounted_plugins(mounter.tree.scopes.values())
                if not entry.host_entry and records.get(entry.id, {}).get("declared") != entry.declared
            },
        )

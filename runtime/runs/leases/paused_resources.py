"""A paused or lost run keeps what it had mounted open in this worker, until it ends here or anywhere else."""

import asyncio
from collections.abc import Sequence

from cc2.runtime.composition.mount.view import ViewLease

from .expiry import Heartbeat


class PausedRunResources:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._leases: dict[str, Sequence[ViewLease]] = {}
        self._releasing: set[asyncio.Task[None]] = set()

    async def keep(self, run_id: str, leases: Sequence[ViewLease]) -> None:
        if leases:
            earlier, self._leases[run_id] = self._leases.get(run_id, ()), leases
            self._heartbeat.watch(run_id, None, lambda _: self._release_soon(run_id))
            await release_all(earlier)

    async def release(self, run_id: str) -> None:
        if leases := self._leases.pop(run_id, None):
            self._heartbeat.forget(run_id, None)
            await release_all(leases)

    async def close(self) -> None:
        for run_id in list(self._leases):
            await self.release(run_id)
        await asyncio.gather(*self._releasing)

    def _release_soon(self, run_id: str) -> None:
        task = asyncio.create_task(self.release(run_id))
        self._releasing.add(task)
        task.add_done_callback(self._releasing.discard)


async def release_all(leases: Sequence[ViewLease]) -> None:
    for lease in leases:
        await lease.release()

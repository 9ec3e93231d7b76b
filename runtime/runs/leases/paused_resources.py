"""Keeps the plugins of paused and lost runs open on one event loop."""

import asyncio
from collections.abc import Sequence

from cc2.runtime.composition import ViewLease

from .heartbeat import Heartbeat


class PausedRunResources:
    """Holds what each paused or lost run had mounted, until the run ends in this process or in any other."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._mounts: dict[str, Sequence[ViewLease]] = {}
        self._releasing: set[asyncio.Task[None]] = set()

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._mounts

    async def keep(self, run_id: str, mounts: Sequence[ViewLease]) -> None:
        """Holds these in place of any that the run had when it last paused."""
        if mounts:
            earlier, self._mounts[run_id] = self._mounts.get(run_id, ()), mounts
            self._heartbeat.watch(run_id, None, lambda _: self._release_soon(run_id))
            await release_all(earlier)

    async def release(self, run_id: str) -> None:
        if mounts := self._mounts.pop(run_id, None):
            self._heartbeat.unwatch(run_id, None)
            await release_all(mounts)

    async def close(self) -> None:
        for run_id in list(self._mounts):
            await self.release(run_id)
        await asyncio.gather(*self._releasing)

    def _release_soon(self, run_id: str) -> None:
        task = asyncio.create_task(self.release(run_id))
        self._releasing.add(task)
        task.add_done_callback(self._releasing.discard)


async def release_all(mounts: Sequence[ViewLease]) -> None:
    for mount in mounts:
        await mount.release()

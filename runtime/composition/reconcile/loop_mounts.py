"""A harness's plugins on one event loop, from the loop's first use of the harness until either ends."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..mount import Mounter
from .registration import WorkerRegistration


class LoopMounts:
    """The plugins that a harness has mounted on the running loop, and the tasks that keep them up to date.

    Each loop has its own, since a plugin's sessions and clients work only on the loop that opened them. `stop_runs`
    ends that loop's runs, and `on_closed` is called once the plugins have been closed.
    """

    def __init__(
        self,
        mounter: Mounter,
        registration: WorkerRegistration,
        *,
        stop_runs: Callable[[], Awaitable[None]],
        on_closed: Callable[[], None],
    ) -> None:
        self.mounter = mounter
        self.registration = registration
        self._stop_runs, self._on_closed = stop_runs, on_closed
        self._closing = asyncio.Event()
        self._watcher = asyncio.create_task(self._close_at_the_end(), name="cc2 loop watcher")
        # A loop refers to its tasks only weakly, but keeps what a timer refers to.
        keeper = asyncio.get_running_loop().call_later(math.inf, self._closing.set)
        self._watcher.add_done_callback(lambda _: keeper.cancel())

    async def start(self) -> None:
        """Mounts the current generation, unless a publish on this loop has done so."""
        mounter = self.mounter
        if mounter.tree.generation is None:
            async with mounter.exclusively():
                if mounter.tree.generation is not None or mounter.stopped:
                    return
                await mounter.catch_up()
            await self.registration.update()

    async def close(self) -> None:
        self._closing.set()
        await asyncio.wait([self._watcher])

    async def _close_at_the_end(self) -> None:
        """Closes everything when asked to, or when `asyncio.run` ends and cancels this task."""
        with suppress(asyncio.CancelledError):
            await self._closing.wait()
        for step in (self._stop_runs, self.registration.stop, self.mounter.stop):
            # A loop may end while another thread is stopping the harness, so each step may have to be repeated.
            while not await self._finished(step):
                pass
        self._on_closed()

    async def _finished(self, step: Callable[[], Awaitable[None]]) -> bool:
        telemetry = self.mounter.telemetry
        try:
            await step()
        except asyncio.CancelledError:
            return False
        except Exception as error:
            telemetry.warn("worker.failed", f"the worker's stop failed: {telemetry.redactor.error(error)}")
        return True

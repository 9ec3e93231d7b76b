"""Work that can be cut short only where it says so, so that no commit is left half known."""

import asyncio
from collections.abc import Coroutine
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class CancellableTask(Generic[T]):
    task: "asyncio.Task[T]"

    def __init__(self) -> None:
        self._is_cut = False
        self._open = False

    def start(self, work: Coroutine[Any, Any, T]) -> None:
        loop = asyncio.get_running_loop()
        self._over = loop.create_future()
        self.task = loop.create_task(self._announced(work))

    async def _announced(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await work
        finally:
            # This wakes the waiter a turn of the loop sooner than a shield would.
            if not self._over.done():
                self._over.set_result(None)

    def cut(self) -> None:
        """Cancels the interruptible part that is under way, and any that follows."""
        if self._open and not self._is_cut:
            # From the loop, so that the task is suspended and the cancellation cannot land after that part.
            asyncio.get_running_loop().call_soon(lambda: self._open and self.task.cancel())
        self._is_cut = True

    @property
    def is_cut(self) -> bool:
        return self._is_cut

    def interruptible(self) -> AbstractContextManager[None]:
        return self

    def __enter__(self) -> None:
        if self._is_cut:
            raise asyncio.CancelledError
        self._open = True

    def __exit__(self, *exception: object) -> None:
        self._open = False

    async def result(self) -> T:
        """A waiter that is cancelled cuts the job, and still waits for it to put its records in order."""
        try:
            await self._over
        except asyncio.CancelledError:
            self.cut()
            await self.ended()
            raise
        return self.task.result()

    async def ended(self) -> None:
        while not self.task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.exception()

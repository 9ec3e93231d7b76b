"""A task that can be cancelled only inside the sections that allow it, so that no commit is cut off half way."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class CancellableTask(Generic[T]):
    """An asyncio task on which `cancel` takes effect only inside `with task.interruptible()`."""

    task: "asyncio.Task[T]"

    def __init__(self) -> None:
        self.cancelled = False
        self._interruptible = False

    def start(self, work: Coroutine[Any, Any, T]) -> None:
        self.task = asyncio.create_task(work)

    def cancel(self) -> None:
        """Cancels the interruptible section that is under way, and any that follows."""
        if self._interruptible and not self.cancelled:
            # From the loop, so that the task is suspended and the cancellation cannot land after that section.
            asyncio.get_running_loop().call_soon(lambda: self._interruptible and self.task.cancel())
        self.cancelled = True

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        if self.cancelled:
            raise asyncio.CancelledError
        self._interruptible = True
        try:
            yield
        finally:
            self._interruptible = False

    async def result(self) -> T:
        """A waiter that is cancelled cancels the task, and still waits for it to finish its writes."""
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:
            self.cancel()
            await self.ended()
            raise
        return self.task.result()

    async def ended(self) -> None:
        """Waits for the task, however often the waiter is cancelled, and discards its result."""
        while not self.task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.exception()

"""The events of a behavior or a coalition on their way to a caller who streams the run."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any

from ..runs import AgentEvent


class EventStream:
    """A queue of the events whose kinds are among `modes`."""

    def __init__(self, modes: Collection[str]) -> None:
        self.modes = modes
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[AgentEvent | None] = asyncio.Queue()

    def put(self, kind: str, data: Any) -> None:
        """May be called from a tool's thread."""
        if kind in self.modes:
            self._loop.call_soon_threadsafe(self._queue.put_nowait, AgentEvent(kind, data))

    async def delivered(self) -> None:
        """Waits for the reader to take every event, so that no step runs ahead of one who has stopped reading."""
        await asyncio.sleep(0)
        await self._queue.join()

    def close(self) -> None:
        self._loop.call_soon(self._queue.put_nowait, None)

    async def __aiter__(self) -> AsyncIterator[AgentEvent]:
        while (event := await self._queue.get()) is not None:
            yield event
            self._queue.task_done()

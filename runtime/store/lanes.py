"""PostgreSQL connections that an event loop awaits by itself, which costs far less than a trip to a thread.

They are apart from the pool: a tool that blocks the loop strands them, and the heartbeat must still get through.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any

import psycopg

from .pipeline import Pipeline

MAX_LANES = 4


class _Heard(asyncio.Future[None]):
    """Resumes the task that awaits it from the socket's own callback, which saves each commit a turn of the loop."""

    def add_done_callback(self, callback: Callable[[Any], object], /, *, context: Context | None = None) -> None:
        self._waiter = callback, context or copy_context()
        super().add_done_callback(callback, context=context)

    def resume_now(self) -> None:
        callback, context = self._waiter
        self.remove_done_callback(callback)
        self.set_result(None)
        context.run(callback, self)


class Lane:
    """The loop watches its socket for as long as it is open, so it closes as soon as the server ends it."""

    def __init__(self, connection: Pipeline, loop: asyncio.AbstractEventLoop) -> None:
        self.connection, self._loop = connection, loop
        self._heard: _Heard | None = None
        # In a context of its own, or the loop would keep that of the first run alive.
        Context().run(loop.add_reader, connection.socket, self._hear)

    async def commit(self) -> None:
        """What has been sent, with no BEGIN, is one transaction."""
        loop, socket = self._loop, self.connection.socket
        for sending in self.connection.waits():
            self._heard = _Heard(loop=loop)
            if sending:
                loop.add_writer(socket, self._hear)
            await self._heard
            if sending:
                loop.remove_writer(socket)
        self._heard = None

    def _hear(self) -> None:
        if (heard := self._heard) is None:
            self.close()
        elif not heard.done():
            try:
                self.connection.receive()
            except psycopg.Error as error:
                # At once, as libpq has closed the socket and its number may be given out again.
                self.close()
                heard.set_exception(error)
            else:
                heard.resume_now()

    def close(self) -> None:
        if not self.connection.closed:
            self._loop.remove_reader(self.connection.socket)
            self._loop.remove_writer(self.connection.socket)
            self.connection.close()


class Lanes:
    """They serve one event loop, and then the next once that one has closed."""

    def __init__(self, connect: Callable[[], Awaitable[Pipeline]]) -> None:
        self._connect = connect
        self._loop: asyncio.AbstractEventLoop | None = None
        self._changing_loops = threading.Lock()
        self._idle: list[Lane] = []
        self._free = asyncio.Semaphore(MAX_LANES)
        self._closed = False

    async def take(self) -> Lane | None:
        """Waits for a free one. None when they are another loop's."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop and not self._move_to(loop):
            return None
        await self._free.acquire()
        while self._idle:
            if not (lane := self._idle.pop()).connection.closed:
                return lane
        try:
            return Lane(await self._connect(), loop)
        except BaseException:
            self._free.release()
            raise

    def put_back(self, lane: Lane, sound: bool) -> None:
        self._free.release()
        if sound and not self._closed:
            self._idle.append(lane)
        else:
            lane.close()

    def close(self) -> None:
        """From any thread."""
        self._closed, loop = True, self._loop
        if loop is not None and loop.is_running():
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self._close_idle)
        else:
            self._close_idle()

    def _move_to(self, loop: asyncio.AbstractEventLoop) -> bool:
        with self._changing_loops:
            if self._loop is None or self._loop.is_closed():
                self._close_idle()
                self._loop, self._free = loop, asyncio.Semaphore(MAX_LANES)
            return self._loop is loop

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

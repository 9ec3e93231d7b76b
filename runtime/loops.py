"""What it takes to share an object among the event loops of several threads, which asyncio's own types do not allow."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

from cc2.errors import BadInput

from .forks import PROCESS_LOCK, after_fork, leave_to_parent

T = TypeVar("T")

# How long one loop waits for work that it has asked of another, which may be blocked.
OTHER_LOOP_SECONDS = 30
_POLL_SECONDS = 0.1


class LoopLocal(Generic[T]):
    """One value for each event loop, made when that loop first asks. A forked child starts with none."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}
        after_fork(self, LoopLocal._leave_to_parent)

    def find(self) -> T | None:
        return self._values.get(asyncio.get_running_loop())

    def get(self) -> T:
        if (value := self.find()) is None:
            value = self._make()
            with PROCESS_LOCK:
                self._values = {**self.all(), asyncio.get_running_loop(): value}
        return value

    def forget(self) -> None:
        """Drops the running loop's value."""
        with PROCESS_LOCK:
            self._values.pop(asyncio.get_running_loop(), None)

    def all(self) -> dict[asyncio.AbstractEventLoop, T]:
        """The values of the loops that have not been closed."""
        with PROCESS_LOCK:
            return {loop: value for loop, value in self._values.items() if not loop.is_closed()}

    def _leave_to_parent(self) -> None:
        leave_to_parent(self._values)
        self._values = {}


async def run_on(loop: asyncio.AbstractEventLoop, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Does the work on that loop. It waits for another loop only while that runs, and for `OTHER_LOOP_SECONDS`."""
    if loop is asyncio.get_running_loop():
        return await work()
    done: Future[None] = Future()

    def start() -> None:
        loop.create_task(work()).add_done_callback(lambda _: done.set_result(None))

    # RuntimeError: the loop has just been closed.
    with suppress(RuntimeError, TimeoutError):
        loop.call_soon_threadsafe(start)
        waiting = asyncio.wrap_future(done)
        async with asyncio.timeout(OTHER_LOOP_SECONDS):
            while not (await asyncio.wait([waiting], timeout=_POLL_SECONDS))[0] and loop.is_running():
                pass
    return None


class SharedSemaphore:
    """A first-come, first-served semaphore that tasks of any event loop acquire, and any thread releases."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: deque[tuple[asyncio.AbstractEventLoop, Future[None]]] = deque()

    def locked(self) -> bool:
        return not self._free

    async def acquire(self) -> None:
        with PROCESS_LOCK:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append((asyncio.get_running_loop(), turn))
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():
                self.release()
            raise

    def release(self) -> None:
        with PROCESS_LOCK:
            while self._waiting:
                loop, turn = self._waiting.popleft()
                if not loop.is_closed() and turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *exception: object) -> None:
        self.release()


class BackgroundLoop:
    """An event loop on a daemon thread, for callers that have none. It starts when it is first used."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        after_fork(self, BackgroundLoop._leave_to_parent)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Blocks until the work is done. A signal that interrupts the wait cancels it."""
        if threading.current_thread() is self._thread:
            work.close()
            raise BadInput("run_sync would wait for its own event loop here: use await")
        with PROCESS_LOCK:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, name="cc2-loop", daemon=True)
                self._thread.start()
        running = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return running.result()
        finally:
            running.cancel()

    def _leave_to_parent(self) -> None:
        leave_to_parent(self._loop)
        self._loop = self._thread = None

"""The threads on which blocking tools run. A call has its thread before its verdict, so no allowed call queues.

These are not `concurrent.futures`' threads, which cannot be reserved, and of which one that hangs keeps its place in
the pool and stops the process from exiting.
"""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from cc2.runtime.forks import PROCESS_LOCK, after_fork
from cc2.runtime.loops import SharedSemaphore

T = TypeVar("T")

DEFAULT_TOOL_THREADS = 64
# How many of one tool's calls may still be running after their time limit or a cancel.
MAX_OVERDUE_CALLS = 1_000

# The thread of the call whose tool is running in this context.
RESERVED_THREAD: ContextVar["ToolThread | None"] = ContextVar("cc2_tool_thread", default=None)


class NoThread(Exception):
    """A call cannot be given a thread, and must be denied."""


class ToolThread:
    """A daemon thread that has been started for one call, and runs at most one function.

    It calls `leave_pool` when that function ends or at `release`, whichever is first. In the second case it calls
    `count_overdue` with 1, and with -1 when the function ends.
    """

    def __init__(self, tool: str, leave_pool: Callable[[], None], count_overdue: Callable[[int], None]) -> None:
        self._leave_pool, self._count_overdue = leave_pool, count_overdue
        self._function: Future[Callable[[], Any] | None] = Future()
        self._outcome: Future[Any] = Future()
        self._in_pool = True
        threading.Thread(target=self._serve, name=f"cc2-tool-{tool}", daemon=True).start()

    @property
    def used(self) -> bool:
        return self._function.done()

    async def run(self, function: Callable[[], T]) -> T:
        self._function.set_result(partial(copy_context().run, function))
        try:
            await asyncio.wrap_future(self._outcome)
        except asyncio.CancelledError:
            # A busy event loop may hear of the time limit before it hears that the function has returned.
            if self._outcome.cancelled() or not self._outcome.done():
                raise
        value, error = self._outcome.result()
        if error is not None:
            raise error
        result: T = value
        return result

    def release(self) -> None:
        """Gives up its place in the pool. A function that is running cannot be stopped, and goes on outside it."""
        if not self.used:
            self._function.set_result(None)
        with PROCESS_LOCK:
            if self._leave() and not self._outcome.cancel():
                self._count_overdue(1)

    def _serve(self) -> None:
        if (function := self._function.result()) is None or not self._outcome.set_running_or_notify_cancel():
            return
        # As a pair, since a future changes some exceptions and cannot hold others.
        try:
            outcome: tuple[Any, BaseException | None] = function(), None
        except BaseException as error:
            outcome = None, error
        with PROCESS_LOCK:
            if not self._leave():
                self._count_overdue(-1)
        self._outcome.set_result(outcome)

    def _leave(self) -> bool:
        if in_pool := self._in_pool:
            self._in_pool = False
            self._leave_pool()
        return in_pool


class ToolThreads:
    """A harness's threads for blocking tools. Each tool has a pool of `size`, so a slow one keeps no other waiting."""

    def __init__(self, size: int = DEFAULT_TOOL_THREADS) -> None:
        self._size = size
        self._reset()
        after_fork(self, ToolThreads._reset)

    def _reset(self) -> None:
        self._pools: defaultdict[str, SharedSemaphore] = defaultdict(partial(SharedSemaphore, self._size))
        self._overdue: Counter[str] = Counter()

    async def reserve(self, tool: str, *, outside_pool: bool = False) -> ToolThread:
        """Waits for a place in the tool's pool, and starts a thread. The caller must release it."""
        with PROCESS_LOCK:
            pool = SharedSemaphore(1) if outside_pool else self._pools[tool]
        await pool.acquire()
        try:
            if (overdue := self._overdue[tool]) >= MAX_OVERDUE_CALLS:
                raise NoThread(f"{overdue:,} of its calls are still running after their time limit or a cancel")
            return ToolThread(tool, pool.release, lambda change: self._overdue.update({tool: change}))
        except (NoThread, RuntimeError) as error:
            pool.release()
            raise NoThread(f"it has no thread to run on: {error}") from None


async def run_blocking(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Runs a tool's blocking function on the thread that its call has reserved. Outside a call, on any thread."""

    def call() -> T:
        try:
            return function(*args, **kwargs)
        except StopIteration as error:
            # No future or coroutine can pass one on.
            raise RuntimeError("it raised StopIteration") from error

    thread = RESERVED_THREAD.get()
    return await (asyncio.to_thread(call) if thread is None or thread.used else thread.run(call))

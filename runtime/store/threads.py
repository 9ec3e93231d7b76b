"""The threads on which asynchronous code uses a store.

The loop's default executor also runs synchronous tools, and a commit must not queue behind those. A trip through
`concurrent.futures` also takes more CPU time than this one, and every call makes two.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 1.0


class Threads:
    """Started as they are needed, up to `most`. Each ends when it has been idle for a while."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        self._counting = threading.Lock()
        self._threads = self._unfinished = 0

    async def call(self, function: Callable[[], T]) -> T:
        context, ended = copy_context(), asyncio.get_running_loop().create_future()
        with self._counting:
            if self._threads <= self._unfinished and self._threads < self._most:
                threading.Thread(target=self._serve, name="cc2-store", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put((lambda: context.run(function), ended))
        value: T
        value, error = await ended
        if error is not None:
            raise error
        return value

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=IDLE_SECONDS))
            except Empty:
                with self._counting:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _run(self, function: Callable[[], Any], ended: asyncio.Future[Any]) -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = None if ended.cancelled() else function(), None
        except BaseException as error:
            outcome = None, error
        with self._counting:
            self._unfinished -= 1
        # The loop may have closed since.
        with suppress(RuntimeError):
            ended.get_loop().call_soon_threadsafe(_settle, ended, outcome)


def _settle(ended: asyncio.Future[Any], outcome: object) -> None:
    if not ended.cancelled():
        ended.set_result(outcome)

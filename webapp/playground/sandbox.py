"""Runs a function in a child process that is killed when it takes too long, so that no page waits for it."""

import asyncio
import gc
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from cc2.errors import BadInput, Cc2Error, Refused

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MOST_WAITING = 4
_MOST_MEMORY = 4 * 1024**3
_LENGTH_BYTES = 8
_START = f"from {__name__} import _answer_until_closed as answer; answer()"


class Busy(Refused):
    """Too many requests are waiting for the sandbox."""


class Sandbox:
    """One child process, started on first use and kept running. Both ends are ours, so they exchange pickles."""

    def __init__(self, *, seconds: float) -> None:
        self._seconds = seconds
        self._child: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def run(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        if self._waiting > _MOST_WAITING:
            raise Busy("The checker is busy with other requests. Try again in a moment.")
        self._waiting += 1
        try:
            async with self._turn:
                answer = await self._ask(pickle.dumps((function, args, kwargs)))
        finally:
            self._waiting -= 1
        result: _T | Cc2Error = pickle.loads(answer)
        if isinstance(result, Cc2Error):
            raise result
        return result

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child and child.returncode is None:
            child.kill()
            await child.communicate()

    async def _ask(self, question: bytes) -> bytes:
        if self._child is None or self._child.returncode is not None:
            pipe = asyncio.subprocess.PIPE
            self._child = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-c", _START, stdin=pipe, stdout=pipe
            )
        assert self._child.stdin and self._child.stdout
        answer = None
        try:
            async with asyncio.timeout(self._seconds):
                self._child.stdin.write(question)
                length = int.from_bytes(await self._child.stdout.readexactly(_LENGTH_BYTES))
                answer = await self._child.stdout.readexactly(length)
                return answer
        except TimeoutError:
            raise Refused(
                f"Checking took more than {self._seconds:g} seconds and was stopped. `cc2 check` allows more."
            ) from None
        except asyncio.IncompleteReadError:
            raise Refused("The checker stopped without an answer. `cc2 check` will say why.") from None
        finally:
            if answer is None:
                await self.aclose()


def _answer_until_closed() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        result: Any
        try:
            result = function(*args, **kwargs)
        except Cc2Error as error:
            result = (BadInput if isinstance(error, BadInput) else Refused)(str(error))
        answer = pickle.dumps(result)
        answers.write(len(answer).to_bytes(_LENGTH_BYTES) + answer)
        answers.flush()
        gc.collect()

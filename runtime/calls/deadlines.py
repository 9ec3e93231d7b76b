"""The time limits of one run's tools."""

import asyncio
import math
from collections.abc import Callable


class Deadlines:
    """Hardly any tool runs out of time, so they share one timer, which is moved only for an earlier deadline."""

    def __init__(self) -> None:
        self._due: dict[Callable[[], object], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = math.inf

    def add(self, expire: Callable[[], object], seconds: float) -> None:
        when = self._due[expire] = asyncio.get_running_loop().time() + seconds
        if when < self._rings_at:
            self._set(when)

    def discard(self, expire: Callable[[], object]) -> None:
        self._due.pop(expire, None)

    def close(self) -> None:
        self._set(math.inf)

    def _set(self, when: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._rings_at = when
        self._timer = None if when == math.inf else asyncio.get_running_loop().call_at(when, self._ring)

    def _ring(self) -> None:
        for expire in [expire for expire, when in self._due.items() if when <= self._rings_at]:
            del self._due[expire]
            expire()
        self._set(min(self._due.values(), default=math.inf))

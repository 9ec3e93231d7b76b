"""Enforces the time and node limits of one proof."""

import time
from collections.abc import Callable

from .results import ProofLimits

DEFAULT_LIMITS = ProofLimits()

# oxidd reserves 16 bytes of address space for each node at once, and aborts the process if that is refused.
MAX_NODES = 200_000_000

_SECONDS_BETWEEN_REPORTS = 1.0


class ProofUndecided(Exception):
    """The prover cannot give an answer that it trusts. The message says why."""


# All that can cut a proof short. oxidd raises a MemoryError at its node limit.
LIMIT_ERRORS = (ProofUndecided, MemoryError, RecursionError)


class ResourceLimit:
    """Tracks a proof's running time against its limits, and reports its progress about once a second."""

    def __init__(
        self,
        limits: ProofLimits,
        progress: Callable[[str], None] | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self.limits = limits
        self.activity = "reading the program"
        self._progress = progress
        self.restart()

    def restart(self) -> None:
        self._started = self._reported = self._clock()

    def check(self) -> None:
        """Raises `ProofUndecided` when time is up. Call it in every loop that a program can make long."""
        now = self._clock()
        if now - self._started >= self.limits.max_seconds:
            raise ProofUndecided(
                f"the proof reached its limit of {self.limits.max_seconds:g} seconds; raise it with --max-seconds"
            )
        if self._progress and now - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported = now
            self._progress(f"{self.activity} ({now - self._started:.0f} s)")

    def explain(self, error: Exception) -> str:
        """A sentence for the user about one of the `LIMIT_ERRORS`."""
        if isinstance(error, MemoryError) and self.limits.max_nodes >= MAX_NODES:
            return f"the proof reached the highest limit, {MAX_NODES:,} nodes; split the coalition"
        if isinstance(error, MemoryError):
            return f"the proof reached its limit of {self.limits.max_nodes:,} nodes; raise it with --max-nodes"
        return "a condition needs too many case splits" if isinstance(error, RecursionError) else str(error)

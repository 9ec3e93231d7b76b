"""The Harness, which is the Python API of one worker. It connects the other packages. Start with `harness`."""

from .guards import AsyncGuard, SyncGuard
from .harness import Harness

__all__ = [
    "AsyncGuard",
    "Harness",
    "SyncGuard",
]

"""Frees z3's memory, for a process that lives on after an analysis.

Reference cycles hold each context, and the garbage collector cannot see how large one is, so it waits too long.
"""

import gc
from weakref import WeakSet

CONTEXTS: WeakSet[object] = WeakSet()


def free_solvers() -> None:
    """A collection stops every thread, so none is made unless a context is in memory."""
    if CONTEXTS:
        gc.collect()

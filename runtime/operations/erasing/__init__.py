"""Erasing threads: those of a user or a tenant, one by its id, or all that are old. Start with `erasure.py`.

`choosing.py` says which threads go and which are spared. `clearing.py` removes their rows, `certifying.py` erases
certificates, and `quotes.py` finds their values in other threads' certificates. `reports.py` has what a caller gets.
"""

from .choosing import ErasureTarget
from .erasure import ErasureOptions, erase
from .reports import ErasureIncomplete, ErasureReport, SparedRun

__all__ = [
    "ErasureIncomplete",
    "ErasureOptions",
    "ErasureReport",
    "ErasureTarget",
    "SparedRun",
    "erase",
]

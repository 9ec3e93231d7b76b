"""Past calls as the store keeps them for rules to look up, on one long thread and across threads.

Start with `access.py`, through which a run reads them. `lookups.py` answers the gate from the indexes of `threads.py`
and `shared.py`, whose entries `entries.py` stores, under the locks of `locks.py`. `preview.py` is for the inbox.
"""

from .access import PAUSE_SECONDS, RunPast
from .locks import KeyLocks, StartOver
from .lookups import StoredCalls
from .preview import EarlierCalls, PreviewedCalls
from .records import StoredCall, call_begun_by, read_calls
from .usage import IndexUsage, Wanted, usage_across_threads, usage_on_thread

__all__ = [
    "PAUSE_SECONDS",
    "EarlierCalls",
    "IndexUsage",
    "KeyLocks",
    "PreviewedCalls",
    "RunPast",
    "StartOver",
    "StoredCall",
    "StoredCalls",
    "Wanted",
    "call_begun_by",
    "read_calls",
    "usage_across_threads",
    "usage_on_thread",
]

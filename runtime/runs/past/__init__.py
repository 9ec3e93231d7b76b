"""Past calls as the store keeps them for rules to look up, on one long thread and across threads.

Start with `access.py`, through which a run reads them. `lookups.py` answers the gate from the indexes of `threads.py`
and `shared.py`, whose entries `entries.py` stores, under the locks of `locks.py`. `preview.py` is for the inbox.
"""

from .access import RunPast
from .locks import KeyLocks
from .lookups import StoredCalls
from .preview import PreviewedCalls
from .records import call_begun_by, read_calls

__all__ = ["KeyLocks", "PreviewedCalls", "RunPast", "StoredCalls", "call_begun_by", "read_calls"]

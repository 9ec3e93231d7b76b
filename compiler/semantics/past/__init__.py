"""What a condition can know of past calls.

Start with `lookups`, the interface to whatever keeps them. `call_values` is a call as conditions see it, and `reader`
remembers what one verdict has read.
"""

from .call_values import CALL_FIELDS, UNREADABLE, call_value, key_of, lacks
from .lookups import (
    MICROSECONDS,
    Audience,
    CallIndex,
    CallLookup,
    CallRecord,
    CallStatus,
    Entry,
    PastCalls,
    Sums,
    call_time,
    microseconds,
)
from .reader import MAX_SCANNED, MAX_WINDOW_DAYS, PastAnswer, PastReader, Reading

__all__ = [
    "CALL_FIELDS",
    "MAX_SCANNED",
    "MAX_WINDOW_DAYS",
    "MICROSECONDS",
    "UNREADABLE",
    "Audience",
    "CallIndex",
    "CallLookup",
    "CallRecord",
    "CallStatus",
    "Entry",
    "PastAnswer",
    "PastCalls",
    "PastReader",
    "Reading",
    "Sums",
    "call_time",
    "call_value",
    "key_of",
    "lacks",
    "microseconds",
]

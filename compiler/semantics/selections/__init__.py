"""What `history`, `first`, `last`, `called`, `calls` and `total` give for a selection of calls.

Start with `evaluation`. `planning` splits a `where:` into an index and a lookup, and `recording` keeps the answers that
a certificate needs.
"""

from .evaluation import Compilers, calls_in_selection, compile_selection
from .planning import conjuncts, plan_selection, required_fields
from .recording import recorded_test, shows_the_past, unknown_cause

__all__ = [
    "Compilers",
    "calls_in_selection",
    "compile_selection",
    "conjuncts",
    "plan_selection",
    "recorded_test",
    "required_fields",
    "shows_the_past",
    "unknown_cause",
]

"""Encodes conditions and runs for the z3 solver. Start at `encoder.py`.

z3 is slow to import, so code that `cc2 check` loads imports this package only inside the function that needs it.
"""

from .encoder import StateEncoder
from .solver import (
    UNKNOWN,
    Kleene,
    Solution,
    Term,
    all_of,
    any_of,
    decided,
    if_then_else,
    implies,
    kleene_and,
    kleene_or,
    not_,
)
from .state import LazyDict, SmtContext, SymbolicFact, SymbolicHistory, UnknownHistory, concrete_fact
from .symbolic_step import SymbolicStep
from .trace_search import TraceSearch
from .values import NO_HISTORY, WELL_TYPED, SymbolicValue, number

__all__ = [
    "NO_HISTORY",
    "UNKNOWN",
    "WELL_TYPED",
    "Kleene",
    "LazyDict",
    "SmtContext",
    "Solution",
    "StateEncoder",
    "SymbolicFact",
    "SymbolicHistory",
    "SymbolicStep",
    "SymbolicValue",
    "Term",
    "TraceSearch",
    "UnknownHistory",
    "all_of",
    "any_of",
    "concrete_fact",
    "decided",
    "if_then_else",
    "implies",
    "kleene_and",
    "kleene_or",
    "not_",
    "number",
]

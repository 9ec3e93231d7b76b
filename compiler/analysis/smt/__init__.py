"""Encodes conditions and runs for the z3 solver. Start at `encoder.py`.

z3 is slow to import, so code that `cc2 check` loads imports this package only inside the function that needs it.
"""

from .encoder import StateEncoder
from .solver import (
    UNKNOWN,
    Kleene,
    LazyDict,
    Solver,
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
from .state import SmtContext, SymbolicFact, SymbolicHistory, UnknownHistory, concrete_fact, either_fact
from .symbolic_gate import SymbolicVerdict, outcomes, verdict_at_end, verdict_on_call
from .symbolic_step import SymbolicStep
from .trace_search import TraceSearch, stops
from .symbolic import NO_HISTORY, ROUND, SMALL, WELL_TYPED, SymbolicValue, list_of, number
from .calls import NOT_RUN, RAISED, RETURNED, RUNNING, SymbolicCall, SymbolicLog, UnknownLog
from .concrete import ValueReader
from .folds import Items, Listed, Mapped, Member

__all__ = [
    "stops",
    "SymbolicVerdict",
    "outcomes",
    "verdict_at_end",
    "verdict_on_call",
    "either_fact",
    "Solver",
    "ROUND",
    "SMALL",
    "list_of",
    "NOT_RUN",
    "RAISED",
    "RETURNED",
    "RUNNING",
    "SymbolicCall",
    "SymbolicLog",
    "UnknownLog",
    "ValueReader",
    "Items",
    "Listed",
    "Mapped",
    "Member",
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

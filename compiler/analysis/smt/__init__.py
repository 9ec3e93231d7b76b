"""Encodes conditions and runs for the z3 solver. Start at `encoder.py`.

z3 is slow to import, so code that `cc2 check` loads imports this package only inside the function that needs it.
"""

from .calls import NOT_RUN, RAISED, RETURNED, RUNNING, SymbolicCall, SymbolicLog, UnknownLog
from .concrete import ValueReader
from .encoder import StateEncoder
from .folds import Items, Listed, Mapped, Member
from .solver import (
    UNKNOWN,
    Kleene,
    LazyDict,
    Solution,
    Solver,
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
from .symbolic import NO_HISTORY, ROUND, SMALL, WELL_TYPED, SymbolicValue, list_of, number
from .symbolic_gate import SymbolicVerdict, outcomes, verdict_at_end, verdict_on_call
from .symbolic_step import SymbolicStep
from .trace_search import TraceSearch, stops

__all__ = [
    "NOT_RUN",
    "NO_HISTORY",
    "RAISED",
    "RETURNED",
    "ROUND",
    "RUNNING",
    "SMALL",
    "UNKNOWN",
    "WELL_TYPED",
    "Items",
    "Kleene",
    "LazyDict",
    "Listed",
    "Mapped",
    "Member",
    "SmtContext",
    "Solution",
    "Solver",
    "StateEncoder",
    "SymbolicCall",
    "SymbolicFact",
    "SymbolicHistory",
    "SymbolicLog",
    "SymbolicStep",
    "SymbolicValue",
    "SymbolicVerdict",
    "Term",
    "TraceSearch",
    "UnknownHistory",
    "UnknownLog",
    "ValueReader",
    "all_of",
    "any_of",
    "concrete_fact",
    "decided",
    "either_fact",
    "if_then_else",
    "implies",
    "kleene_and",
    "kleene_or",
    "list_of",
    "not_",
    "number",
    "outcomes",
    "stops",
    "verdict_at_end",
    "verdict_on_call",
]

"""Counts of what each clause has made of calls, which are derived from certificates.

Start with `marking.py`, which turns certificates into marks: one for each call in each figure of each clause.
`identity.py` says when two clauses are the same, and `other_checks.py` names whatever else stops calls. `table.py`
stores the marks and their counts, and `reading.py` reads them back with the certificates that it has yet to take in.
"""

from ..store.repositories.clause_counts import ClauseRow, Mark
from .identity import HeldClause, PlanClauses, clauses_held_by
from .marking import ANSWERS, VERDICTS
from .other_checks import is_other_check
from .reading import END_OF_TIME, ClauseCounts
from .table import DAY, HOUR, MINUTE, TABLE, forget_steps

__all__ = [
    "ANSWERS",
    "DAY",
    "END_OF_TIME",
    "HOUR",
    "MINUTE",
    "TABLE",
    "VERDICTS",
    "ClauseCounts",
    "ClauseRow",
    "HeldClause",
    "Mark",
    "PlanClauses",
    "clauses_held_by",
    "forget_steps",
    "is_other_check",
]

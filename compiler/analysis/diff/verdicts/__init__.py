"""Compares the verdicts of two versions of one agent. Start at `comparer.py`, then read `counterexample_search.py`.

`queries.py` and `paired_execution.py` load z3, and are imported only when a solver is needed.
"""

from .comparer import VerdictComparer
from .counterexample_search import SEVERITIES

__all__ = ["SEVERITIES", "VerdictComparer"]

"""Uses of the gate with no live run: a program's `test` blocks, and confirming the examples that z3 finds."""

from .coverage import ClauseCoverage, clause_coverage
from .meaning_diff import compare_programs
from .policy_tests import FailedExpectation, TestResult, run_tests, try_last_call
from .simulation import AgentGates, Simulation

__all__ = [
    "AgentGates",
    "ClauseCoverage",
    "FailedExpectation",
    "Simulation",
    "TestResult",
    "clause_coverage",
    "compare_programs",
    "run_tests",
    "try_last_call",
]

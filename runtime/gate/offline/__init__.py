"""Uses of the gate with no live run: a program's `test` blocks, and confirming the examples that z3 finds."""

from .meaning_diff import compare_programs
from .policy_tests import TestResult, run_tests

__all__ = ["TestResult", "compare_programs", "run_tests"]

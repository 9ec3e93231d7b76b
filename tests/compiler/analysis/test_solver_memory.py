"""Freeing z3's memory."""

import weakref

from cc2.compiler.analysis import free_solvers
from cc2.compiler.analysis.smt.solver import Solver


def test_a_context_that_only_a_cycle_holds_is_freed():
    cycle = [Solver()]
    cycle.append(cycle)
    context = weakref.ref(cycle[0].context)
    del cycle
    free_solvers()
    assert context() is None

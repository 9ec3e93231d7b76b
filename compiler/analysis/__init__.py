"""Static analyses that compare rules by their meaning: what implies what, and how two programs differ.

From the bottom up:

    normal_form.py, conjuncts.py        conditions and clauses in the forms that the analyses take
    selection_uses.py                   which way a selection of calls can help its condition
    witnesses.py                        concrete runs that serve as counterexamples
    bounds.py                           the sizes within which those are sought
    solver_memory.py                    frees what z3 holds
    smt/                                the z3 encoding
    satisfiability.py, implication.py   the two questions; each tries a cheap method before it loads z3
    floors/                             checks a new program against every floor ever published
    diff/                               says whether a change is looser or stricter
    never/                              proves or refutes an `expect :never` line

Every "yes, it holds" is a proof, and every counterexample is confirmed by the real evaluator. Otherwise the answer is
`Undecided`.
"""

from .conjuncts import other_tool
from .limits import MAX_REFUSALS, MAX_REFUTING_CALLS, Undecided
from .satisfiability import satisfiable
from .solver_memory import free_solvers
from .witnesses import FIRST_THREAD, START, CallHistory, Witness, WitnessStep

__all__ = [
    "FIRST_THREAD",
    "MAX_REFUSALS",
    "MAX_REFUTING_CALLS",
    "START",
    "CallHistory",
    "Undecided",
    "Witness",
    "WitnessStep",
    "free_solvers",
    "other_tool",
    "satisfiable",
]

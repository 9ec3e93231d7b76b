"""Static analyses that compare rules by their meaning: what implies what, and how two programs differ.

From the bottom up:

    normal_form.py, conjuncts.py        conditions and clauses in the forms that the analyses take
    witnesses.py                        concrete runs that serve as counterexamples
    smt/                                the z3 encoding
    satisfiability.py, implication.py   the two questions; each tries a cheap method before it loads z3
    floors/                             checks a new program against every floor ever published
    diff/                               says whether a change is looser or stricter

Every "yes, it holds" is a proof, and every counterexample is confirmed by the real evaluator. Otherwise the answer is
`Undecided`.
"""

from .conjuncts import other_tool
from .limits import MAX_REFUSALS
from .satisfiability import satisfiable
from .witnesses import CallHistory, Witness, WitnessStep

__all__ = ["MAX_REFUSALS", "CallHistory", "Witness", "WitnessStep", "other_tool", "satisfiable"]

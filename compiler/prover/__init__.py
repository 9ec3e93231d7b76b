"""The prover: decides whether a coalition is admissible, and synthesizes the strategy that a run plays.

Start at `prove.py`, which judges the gates of docs/proofs.md in order. From the bottom up:

    results.py    the `Proof` and its parts, which certificates store
    game/         lowers the program to a finite game over facts, counters and monitors
    hidden/       makes a game with hidden facts into one over what the members think possible
    bdd/          solves that game on binary decision diagrams, and extracts traces
    context.py    the lazily built game, model and solutions of one coalition
    gates/        asks each gate's question of them, and words the answer
    playbook.py   plays an admissible coalition step by step at run time, and says which steps still win
    regrouping.py rewrites a running coalition with other members, for a proof from its present state
"""

from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit
from .quoting import quoted
from .reporting import diagnostics_of, summary
from .results import RUNGS, Move, Possible, Proof, ProofLimits, Trace

__all__ = [
    "DEFAULT_LIMITS",
    "LIMIT_ERRORS",
    "RUNGS",
    "Move",
    "Possible",
    "Proof",
    "ProofLimits",
    "ResourceLimit",
    "Trace",
    "diagnostics_of",
    "quoted",
    "summary",
]

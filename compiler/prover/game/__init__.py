"""A coalition's part of a program as a finite game, with no decision diagrams.

Start at `arena.py`. `lowering.py` turns conditions into propositions, `factory.py` turns capabilities into actions, and
`explicit.py` defines what a move does to one state.
"""

from .actions import Action, MemberRule, Precondition
from .arena import Arena
from .automata import ANY_MOVE, Automaton, StatelessMonitor
from .cone import Cone, cone_of
from .counters import CallCounter
from .explicit import ExplicitGame, GameState, IllegalMove, unmet, violated
from .factory import ActionFactory
from .history import NO_HISTORY, History, PastMove
from .lowering import Lowering
from .partition import connected
from .propositions import (
    CountReached,
    FactIs,
    Junction,
    Literal,
    Prop,
    SlotIn,
    Variable,
    all_of,
    any_of,
    conjuncts,
    for_all_values,
    holds,
    literals,
    negate,
    restrict,
    substitute,
    variables,
)
from .residuals import Transition
from .shared_budget import SharedBudget
from .undeclared import as_declared, opposing_plan, undeclared_moves

__all__ = [
    "ANY_MOVE",
    "NO_HISTORY",
    "Action",
    "ActionFactory",
    "Arena",
    "Automaton",
    "CallCounter",
    "Cone",
    "CountReached",
    "ExplicitGame",
    "FactIs",
    "GameState",
    "History",
    "IllegalMove",
    "Junction",
    "Literal",
    "Lowering",
    "MemberRule",
    "PastMove",
    "Precondition",
    "Prop",
    "SharedBudget",
    "SlotIn",
    "StatelessMonitor",
    "Transition",
    "Variable",
    "all_of",
    "any_of",
    "as_declared",
    "cone_of",
    "conjuncts",
    "connected",
    "for_all_values",
    "holds",
    "literals",
    "negate",
    "opposing_plan",
    "restrict",
    "substitute",
    "undeclared_moves",
    "unmet",
    "variables",
    "violated",
]

"""Solves games and searches pipelines on binary decision diagrams (BDDs), with the oxidd library.

Start at `games.py`, or at `pipeline_search.py` for a coalition with `compose`. Both work backward through the preimages
of `model.py`. `counterexamples.py` turns a solved game into traces. `budgets.py` decides which budgets a game must
count, `parts.py` splits a large one, and `winning_set.py` answers for runs in which agents choose their own steps.
"""

from .budgets import solve, usage_of, without_budgets
from .counterexamples import LosingPlay, losing_play, sample_plays
from .diagrams import Diagram, DiagramManager
from .games import Objective, SymbolicGame
from .levels import LevelGame
from .model import SymbolicModel
from .pipeline_search import FoundPlay, PipelineSearch, SearchTarget
from .traces import confirm
from .usage import Amount, Weight
from .winning_set import WinningSet

__all__ = [
    "Amount",
    "Diagram",
    "DiagramManager",
    "FoundPlay",
    "LevelGame",
    "LosingPlay",
    "Objective",
    "PipelineSearch",
    "SearchTarget",
    "SymbolicGame",
    "SymbolicModel",
    "Weight",
    "WinningSet",
    "confirm",
    "losing_play",
    "sample_plays",
    "solve",
    "usage_of",
    "without_budgets",
]

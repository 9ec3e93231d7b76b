"""Solves games and searches pipelines on binary decision diagrams (BDDs), with the oxidd library.

Start at `games.py`, or at `pipeline_search.py` for a coalition with `compose`. Both work backward through the preimages
of `model.py`. `counterexamples.py` turns a solved game into traces.
"""

from .budgets import solve
from .counterexamples import LosingPlay, losing_play, sample_plays
from .diagrams import Diagram, DiagramManager
from .games import Objective, SymbolicGame
from .model import SymbolicModel
from .pipeline_search import FoundPlay, PipelineSearch, SearchTarget
from .traces import confirm

__all__ = [
    "Diagram",
    "DiagramManager",
    "FoundPlay",
    "LosingPlay",
    "Objective",
    "PipelineSearch",
    "SearchTarget",
    "SymbolicGame",
    "SymbolicModel",
    "confirm",
    "losing_play",
    "sample_plays",
    "solve",
]

"""Turns a game with hidden facts into an ordinary game over what the members think possible.

The members hold a set of states. It is kept as a product: `grouping.py` splits the hidden variables into independent
groups, and `groups.py` numbers the sets that one group can have, so that each group is one slot of an ordinary state.
Start at `arena.py`, which rewrites guards and goals to read those slots. `exploring.py` lists a group's transitions for
the diagrams, `explicit.py` plays the result, and `witnesses.py` puts the silent moves back into its traces.
"""

from .arena import HiddenArena, arena_of
from .explicit import HiddenGame, explicit_game
from .knowledge import MemberKnowledge, knowledge_of

__all__ = ["HiddenArena", "HiddenGame", "MemberKnowledge", "arena_of", "explicit_game", "knowledge_of"]

"""How many of the coalition's steps each winning state is from the goal, by breadth-first search backward.

A step is as far as its worst outcome, and a fair one as its best. The opposition's bounded moves are left out, as each
sets a play back only a few times.
"""

from bisect import bisect_left
from collections.abc import Sequence

from ..game import Action
from .games import SymbolicGame
from .model import Point
from .step_relation import StepRelation


class Distances:
    """The winning set in nested sets, grown on demand. Set n is within n steps, with the opposition to move."""

    def __init__(self, game: SymbolicGame, steps: Sequence[Action]) -> None:
        self._game, model = game, game.model
        self._winning = winning = game.winning
        retried = {step: model.preimage(step, winning, every_outcome=True) for step in steps if step.fair}
        self._steps = StepRelation(model, steps, game.live, retried)
        self._live = winning & ~model.goal
        self._within = [winning & model.goal]

    def at(self, point: Point) -> int | None:
        """None outside the winning set."""
        if not self._winning.eval(point):
            return None
        while not self._within[-1].eval(point):
            nearer = self._within[-1]
            farther = ~(self._winning & (nearer | self._steps.preimage(nearer)))
            within = ~self._game.against_unbounded_moves(farther, self._live)
            if within == nearer:
                return None
            self._within.append(within)
        return bisect_left(self._within, True, key=lambda states: states.eval(point))

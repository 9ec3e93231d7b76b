"""The opposition's moves as one transition relation, so that a preimage under all of them is a single operation."""

from collections.abc import Sequence
from functools import cached_property, partial

from ..game import Action
from .diagrams import Diagram
from .model import SymbolicModel
from .relations import JoinedRelation, either, relation_of

_ROUNDS_BEFORE_CHAINING = 3


class OppositionRelation:
    """The union of some opposing moves."""

    def __init__(self, model: SymbolicModel, moves: Sequence[Action]) -> None:
        self.model = model
        self.moves = sorted(moves, key=model.order.depth, reverse=True)

    def preimage(self, target: Diagram) -> Diagram:
        """The states from which one move can lead into the target."""
        if not self.moves:
            return self.model.dd.false
        self.model.dd.check()
        return self._joined.preimage(self.model.before_monitor_step(target))

    def attractor(self, target: Diagram, through: Diagram) -> Diagram:
        """The target, and the states from which these moves alone can reach it without leaving `through`."""
        rounds = 0
        while self.moves and (wider := target | (through & self.preimage(target))) != target:
            target, rounds = wider, rounds + 1
            if rounds >= _ROUNDS_BEFORE_CHAINING:
                # Many moves are needed. Taking them in turn avoids the large sets that count how many.
                for move in self.moves:
                    target |= through & self.model.preimage(move, target, every_outcome=False)
        return target

    @cached_property
    def _joined(self) -> JoinedRelation:
        parts = [relation_of(self.model, move) for move in self.moves]
        return JoinedRelation(self.model.dd, self.model.dd.folded(parts, partial(either, self.model.dd)))

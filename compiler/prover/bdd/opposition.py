"""The opposition's moves as one transition relation, so that a preimage under all of them is a single operation."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from oxidd.bcdd import BCDDFunction, BCDDSubstitution
from oxidd.util import BooleanOperator

from ..game import Action
from .diagrams import Diagram, substitution
from .model import SymbolicModel

# A relation, and the numbers of the bits that it writes.
_Relation = tuple[Diagram, set[int]]

_ROUNDS_BEFORE_CHAINING = 3


class OppositionRelation:
    """The union of some opposing moves, relating the bits that they write to their primed copies.

    A move that is in `only_from` is made only in the states given for it.
    """

    def __init__(
        self, model: SymbolicModel, moves: Sequence[Action], only_from: Mapping[Action, Diagram] | None = None
    ) -> None:
        self._only_from = only_from or {}
        self.model = model
        self.moves = sorted(moves, key=model.order.depth, reverse=True)

    def preimage(self, target: Diagram) -> Diagram:
        """The states from which one move can lead into the target."""
        if not self.moves:
            return self.model.dd.false
        self.model.dd.check()
        relation, to_primed, primed = self._joined
        return relation.apply_exists(
            BooleanOperator.AND, self.model.before_monitor_step(target).substitute(to_primed), primed
        )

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
    def _joined(self) -> tuple[Diagram, BCDDSubstitution, Diagram]:
        dd = self.model.dd

        def unchanged(bits: Iterable[int]) -> Diagram:
            return dd.all_of(dd.bits[bit].equiv(dd.bits[bit + 1]) for bit in sorted(bits))

        def either(one: _Relation, other: _Relation) -> _Relation:
            first, second = one[0] & unchanged(other[1] - one[1]), other[0] & unchanged(one[1] - other[1])
            return first | second, one[1] | other[1]

        relation, written = dd.folded([self._relation(move) for move in self.moves], either)
        primed = {bit: dd.bits[bit + 1] for bit in sorted(written)}
        return relation, BCDDFunction.make_substitution(primed.items()), dd.all_of(primed.values())

    def _relation(self, move: Action) -> _Relation:
        dd, capability, slot_values = self.model.dd, move.capability, self.model.effect(move).slot_values
        facts = {dd.numbers[fact][0]: fact for fact in move.changes if fact in dd.numbers}
        parts = [self.model.enabled(move), self._only_from.get(move, dd.true)]
        for bit, fact in facts.items():
            old, new = dd.bits[bit], dd.bits[bit + 1]
            ways = [new.equiv(old)] if fact in move.uncertain else []
            ways += [new] if fact in capability.sets or fact in capability.may_set else []
            ways += [~new] if fact in capability.clears or fact in capability.may_clear else []
            parts.append(dd.any_of(ways))
        to_primed = substitution({bit: dd.bits[bit + 1] for bit in facts}) if move.seen_by else None
        for bit, value in slot_values.items():
            parts.append(dd.bits[bit + 1].equiv(value.substitute(to_primed) if to_primed else value))
        return dd.all_of(parts), {*facts, *slot_values}

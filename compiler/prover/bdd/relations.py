"""Transition relations, which relate the bits that some actions write to their primed copies."""

from collections.abc import Iterable
from typing import NamedTuple

from oxidd.bcdd import BCDDFunction
from oxidd.util import BooleanOperator

from ..game import Action
from .diagrams import Diagram, DiagramManager, substitution
from .model import SymbolicModel


class Relation(NamedTuple):
    """A relation, and the numbers of the bits that it writes. It leaves out the step of the state monitors."""

    pairs: Diagram
    written: set[int]


class JoinedRelation:
    """A finished relation, under which a preimage is a single operation."""

    def __init__(self, dd: DiagramManager, relation: Relation) -> None:
        primed = {bit: dd.bits[bit + 1] for bit in sorted(relation.written)}
        self._pairs, self._primed = relation.pairs, dd.all_of(primed.values())
        self._to_primed = BCDDFunction.make_substitution(primed.items())

    def preimage(self, target: Diagram) -> Diagram:
        return self._pairs.apply_exists(BooleanOperator.AND, target.substitute(self._to_primed), self._primed)


def either(dd: DiagramManager, one: Relation, other: Relation) -> Relation:
    def unchanged(bits: Iterable[int]) -> Diagram:
        return dd.all_of(dd.bits[bit].equiv(dd.bits[bit + 1]) for bit in sorted(bits))

    first = one.pairs & unchanged(other.written - one.written)
    return Relation(first | (other.pairs & unchanged(one.written - other.written)), one.written | other.written)


def relation_of(model: SymbolicModel, move: Action) -> Relation:
    dd, capability, slot_values = model.dd, move.capability, model.effect(move).slot_values
    facts = {dd.numbers[fact][0]: fact for fact in move.changes if fact in dd.numbers}
    parts = [model.enabled(move)]
    for bit, fact in facts.items():
        old, new = dd.bits[bit], dd.bits[bit + 1]
        ways = [new.equiv(old)] if fact in move.uncertain else []
        ways += [new] if fact in capability.sets or fact in capability.may_set else []
        ways += [~new] if fact in capability.clears or fact in capability.may_clear else []
        parts.append(dd.any_of(ways))
    to_primed = substitution({bit: dd.bits[bit + 1] for bit in facts}) if move.seen_by else None
    for bit, value in slot_values.items():
        parts.append(dd.bits[bit + 1].equiv(value.substitute(to_primed) if to_primed else value))
    return Relation(dd.all_of(parts), {*facts, *slot_values})

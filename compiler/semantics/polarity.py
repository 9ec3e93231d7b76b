"""Polarity: whether a rise or a fall of each thing that a condition reads can help to make it true."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

from ..model import Capability
from ..model import expressions as ex
from .builtins import EXPRESSION_ROLES, Polarity, unpack
from .frames import Read, ReadSource
from .reads import direct_reads

Quantity: TypeAlias = Literal["fact", "knowledge", "cost", "confidence"]

_QUANTITIES: Mapping[ReadSource, Quantity] = {
    "fact": "fact",
    "belief": "fact",
    "knowledge": "knowledge",
    "spent": "cost",
    "confidence": "confidence",
}


@dataclass(frozen=True, slots=True, order=True)
class SignedRead:
    """A quantity that calls can change, with a direction: up (toward true, for a fact) if `upward`, or else down."""

    reading: Quantity
    upward: bool
    fact: str = ""

    @property
    def opposite(self) -> "SignedRead":
        return SignedRead(self.reading, not self.upward, self.fact)


def signed_reads(conditions: Iterable[ex.Expression]) -> set[SignedRead]:
    """The changes of facts, knowledge, cost and confidence that can help to make one of the conditions true."""
    return {
        SignedRead(_QUANTITIES[read.source], upward, read.name)
        for node in conditions
        for read, upward in helpful_changes(node)
        if read.source in _QUANTITIES
    }


def is_helped_by_unknown(condition: ex.Expression, change: SignedRead) -> bool:
    """Whether a `belief` in it could come to hold when the fact becomes unknown, and so counts as 0.5."""
    belief = ex.Belief(change.fact)
    for part in ex.walk(condition):
        if belief not in (operands := ex.children(part)):
            continue
        limits = [operand.value for operand in operands if isinstance(operand, ex.Number)]
        if not (isinstance(part, ex.Compare) and part.operator not in ("==", "!=") and limits):
            return True
        if limits[0] <= 0.5 if change.upward else limits[0] >= 0.5:
            return True
    return False


def fact_moves(capability: Capability) -> set[SignedRead]:
    """The ways in which a call can move facts."""
    ways = {True: (*capability.sets, *capability.may_set), False: (*capability.clears, *capability.may_clear)}
    return {SignedRead("fact", upward, fact) for upward, facts in ways.items() for fact in facts}


@lru_cache(maxsize=4096)
def helpful_changes(node: ex.Expression) -> frozenset[tuple[Read, bool]]:
    """Each read with True if its rise can raise the expression's value, and with False if its fall can."""
    return frozenset(_helpful_changes(node, (True,)))


def _helpful_changes(node: ex.Expression, directions: tuple[bool, ...]) -> Iterator[tuple[Read, bool]]:
    """`directions` are those in which this node has to move."""
    if isinstance(node, ex.Application):
        builtin, arguments = unpack(node)
        own = builtin.reads_polarity
        operands = [(each, one.polarity) for one, each in builtin.bind(arguments) if one.role in EXPRESSION_ROLES]
    else:
        own, operands = Polarity.POSITIVE, [(item, Polarity.MIXED) for item in ex.children(node)]
    yield from ((read, upward) for read in direct_reads(node) for upward in _through(own, directions))
    for operand, polarity in operands:
        yield from _helpful_changes(operand, _through(polarity, directions))


def _through(polarity: Polarity, directions: tuple[bool, ...]) -> tuple[bool, ...]:
    """The directions in which an input has to move, for the result to move in these."""
    if polarity is Polarity.MIXED:
        return (True, False)
    return directions if polarity is Polarity.POSITIVE else tuple(not upward for upward in directions)

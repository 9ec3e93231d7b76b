"""Which way each thing that a condition reads has to move to help satisfy it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..model import expressions as ex
from ..model.plans import Capability


@dataclass(frozen=True, slots=True, order=True)
class SignedRead:
    """The condition is helped when the reading goes up (toward true, for a fact) if `upward`, or else down."""

    reading: Literal["fact", "knowledge", "cost", "confidence"]
    upward: bool
    fact: str = ""

    @property
    def opposite(self) -> "SignedRead":
        return SignedRead(self.reading, not self.upward, self.fact)


def signed_reads(conditions: Iterable[ex.Expression]) -> set[SignedRead]:
    return {leaning for node in conditions for leaning in _of_one(node)}


def is_helped_by_unknown(condition: ex.Expression, leaning: SignedRead) -> bool:
    """Whether a `belief` in it could come to hold when the fact becomes unknown, and so counts as 0.5."""
    belief = ex.Belief(leaning.fact)
    for part in ex.walk(condition):
        match part:
            case ex.Compare(symbol, subject, ex.Number(limit)) | ex.Compare(symbol, ex.Number(limit), subject) if (
                subject == belief and symbol not in ("==", "!=")
            ):
                if limit <= 0.5 if leaning.upward else limit >= 0.5:
                    return True
            case _ if belief in ex.children(part):
                return True
    return False


def fact_moves(capability: Capability) -> set[SignedRead]:
    """The ways in which a call can move facts."""
    ways = {True: (*capability.sets, *capability.may_set), False: (*capability.clears, *capability.may_clear)}
    return {SignedRead("fact", upward, fact) for upward, facts in ways.items() for fact in facts}


@lru_cache(maxsize=4096)
def _of_one(node: ex.Expression) -> frozenset[SignedRead]:
    return frozenset(_leanings(node, True))


def _leanings(node: ex.Expression, upward: bool) -> Iterator[SignedRead]:
    directions: list[tuple[bool, ...]]
    match node:
        case ex.Fact(name) | ex.Belief(name):
            yield SignedRead("fact", upward, name)
        case ex.Spent():
            yield SignedRead("cost", upward)
        case ex.ConfidenceBelow():
            yield SignedRead("confidence", not upward)
        case ex.Knows(operand):
            yield from (SignedRead("knowledge", upward, name) for name in ex.facts_in(operand))
    children = ex.children(node)
    match node:
        case ex.Not():
            directions = [(not upward,)]
        case ex.Implies() | ex.Compare("<" | "<=", _, _):
            directions = [(not upward,), (upward,)]
        case ex.Compare(">" | ">=", _, _):
            directions = [(upward,), (not upward,)]
        case ex.Quantified():
            directions = [(True, False), (upward,)]
        case ex.Compare() | ex.Length() | ex.ListOf() | ex.MapOf():
            # Found once and turned both ways, so that nesting does not double the work.
            for leaning in signed_reads(children):
                yield from (SignedRead(leaning.reading, way, leaning.fact) for way in (True, False))
            return
        case _:
            directions = [(upward,)] * len(children)
    for child, ways in zip(children, directions, strict=True):
        for way in ways:
            yield from _leanings(child, way)

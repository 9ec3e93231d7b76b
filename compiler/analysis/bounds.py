"""The sizes within which examples are sought, for conditions whose unbounded encoding yields no real example."""

from collections.abc import Iterable
from typing import NamedTuple

from ..model import expressions as ex
from ..semantics import is_closed

# The functions whose encoding is the same with a bound and without.
_EXACT = frozenset(
    ("+", "-", "negate", "abs", "if", "present", "default", "now", "seconds", "minutes", "hours", "days")
)


class SizeBound(NamedTuple):
    """The most distinct `items` in a list, or earlier calls of a tool, and the most times that one `repeats`.

    If `sampled`, an uninterpreted function is applied only to arguments for which the solver knows its result, and
    one factor of a product is small.
    """

    items: int
    repeats: int = 1
    sampled: bool = True


BOUNDS = (SizeBound(1), SizeBound(3), SizeBound(2, repeats=20_000), SizeBound(2, sampled=False))


def is_exact(node: ex.Expression) -> bool:
    """Whether the node itself needs no bound for its solutions to be real."""
    if isinstance(node, ex.Apply):
        return node.function in _EXACT or is_closed(node)
    return not isinstance(node, ex.Comprehension | ex.Selected)


def bounds_for(expressions: Iterable[ex.Expression]) -> tuple[SizeBound | None, ...]:
    """The bounds to try in turn. None is no bound."""
    inexact = [part for node in expressions for part in ex.walk(node) if not is_exact(part)]
    return (*BOUNDS, None) if inexact else (None,)

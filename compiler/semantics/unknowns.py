"""Explains why a condition is unknown, for the message of a denial."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..model import expressions as ex
from .builtins import unpack
from .evaluator import condition, reader
from .frames import Frame
from .printing import show
from .reads import reads_data
from .selections import unknown_cause
from .values import KINDS

_Naming = Callable[[ex.Expression, Frame], str]


def _by_rule(node: ex.Expression, _: Frame) -> str:
    return show(node, by_rule=True)


def unknown_parts(node: ex.Expression, frame: Frame, name: _Naming = _by_rule) -> Iterator[tuple[str, str]]:
    """The `name` of each part that leaves the condition unknown, and what is wrong with it."""
    if condition(node)(frame) is not None:
        return
    if isinstance(node, ex.Connective):
        for child in ex.children(node):
            yield from unknown_parts(child, frame, name)
    else:
        yield from ((name(part, frame), problem) for part, problem in _unusable(node, frame))


def _unusable(node: ex.Expression, frame: Frame) -> list[tuple[ex.Expression, str]]:
    """The causes for an operand that is unknown, or that has a value which its operator could not use."""
    if (value := reader(node)(frame)) is not None:
        kind = KINDS[type(value)]
        problem = f"is a {kind} that does not fit here" if kind in ("list", "map") else f"is a {kind}"
        return [(node, problem)] if reads_data(node) else []
    if isinstance(node, ex.Application):
        builtin, arguments = unpack(node)
        if operands := [each for parameter, each in builtin.bind(arguments) if parameter.role in ("value", "list")]:
            absent = [operand for operand in operands if reader(operand)(frame) is None]
            return [cause for operand in absent or operands for cause in _unusable(operand, frame)]
    return [(node, _why_unknown(node, frame))]


def _why_unknown(node: ex.Expression, frame: Frame) -> str:
    if isinstance(node, ex.Field | ex.Last):
        return "is missing"
    if isinstance(node, ex.Selected):
        return unknown_cause(node, frame)
    if isinstance(node, ex.Prose):
        return "needs a person's judgment"
    if isinstance(node, ex.Nil):
        return "compares with nothing"
    if isinstance(node, ex.Total):
        if reader(replace(node, signed=True))(frame) is None:
            return "takes in an amount that is missing or not a number"
        return "takes in a negative amount, which only a total with `signed: true` may"
    if isinstance(node, ex.Fact | ex.Belief) and frame.disputes(
        [node.name if isinstance(node, ex.Fact) else node.fact]
    ):
        return "is unknown, as a report went against the direction that was declared for it"
    return "is unknown"

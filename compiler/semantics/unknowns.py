"""Explains why a condition is unknown, for the message of a denial."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..model import expressions as ex
from .builtins import unpack
from .evaluator import condition, lookup, reader
from .frames import Frame
from .printing import show
from .reads import reads_data, reads_other_threads
from .selections import shows_the_past, unknown_cause
from .values import KINDS, listed, opened
from .work import Work, WorkLimitExceeded

_Naming = Callable[[ex.Expression, Frame], str]


def _by_rule(node: ex.Expression, _: Frame) -> str:
    return show(node, by_rule=True)


def unknown_parts(node: ex.Expression, frame: Frame, name: _Naming = _by_rule) -> Iterator[tuple[str, str]]:
    """The `name` of each part that leaves the condition unknown, and what is wrong with it."""
    # The verdict is made, and a limit that is reached in wording it must not change it.
    with suppress(WorkLimitExceeded):
        yield from ((name(*cause[:2]), cause.problem) for cause in _of_condition(node, replace(frame, work=Work())))


class _Cause(NamedTuple):
    """A part that is to blame, and the frame in which its variables have their values."""

    part: ex.Expression
    frame: Frame
    problem: str


def _of_condition(node: ex.Expression, frame: Frame) -> list[_Cause]:
    if condition(node)(frame) is not None:
        return []
    if isinstance(node, ex.Connective):
        return [cause for child in ex.children(node) for cause in _of_condition(child, frame)]
    return _unusable(node, frame)


def _unusable(node: ex.Expression, frame: Frame) -> list[_Cause]:
    """The causes for an operand that is unknown, or that has a value which its operator could not use."""
    if (value := reader(node)(frame)) is not None:
        kind = KINDS[type(value)]
        problem = f"is a {kind} that does not fit here" if kind in ("list", "map") else f"is a {kind}"
        if kind == "list" and shows_the_past(node):
            problem = "has an item that cannot be judged"
        return [_Cause(node, frame, problem)] if reads_data(node) else []
    if isinstance(node, ex.Comprehension) and (causes := _of_items(node, frame)):
        return causes
    if isinstance(node, ex.Apply) and node.operands:
        return _of_function(node, frame) or [_Cause(node, frame, _why_unknown(node, frame))]
    if isinstance(node, ex.Application):
        builtin, arguments = unpack(node)
        if operands := [each for parameter, each in builtin.bind(arguments) if parameter.role in ("value", "list")]:
            absent = [operand for operand in operands if reader(operand)(frame) is None]
            return [cause for operand in absent or operands for cause in _unusable(operand, frame)]
    return [_Cause(node, frame, _why_unknown(node, frame))]


def _of_function(node: ex.Apply, frame: Frame) -> list[_Cause]:
    """The causes among the operands. There are none if the function got what it takes, and still has no value."""
    first, *others = node.operands
    if node.function == "if":
        truth = condition(first)(frame)
        return _of_condition(first, frame) if truth is None else _unusable(others[0 if truth else 1], frame)
    if node.function in ("present", "default"):
        if lookup(first)(frame) is None:
            return _unusable(others[0], frame)
        return (
            [_Cause(first, frame, "is withheld")] if isinstance(first, ex.Field | ex.Last) else _unusable(first, frame)
        )
    causes: list[_Cause] = []
    for parameter, operand in unpack(node)[0].bind(node.operands):
        value = reader(operand)(frame)
        if value is None or not {KINDS.get(type(each)) for each in (value, opened(value))} & {*parameter.types}:
            causes += _unusable(operand, frame)
        elif isinstance(operand, ex.Comprehension):
            causes += _of_items(operand, frame)
    return causes


def _of_items(node: ex.Comprehension, frame: Frame) -> list[_Cause]:
    """The causes in the first item whose filter or value is unknown.

    A cause may quote its item, so items that are past calls, or that come from other threads, are not gone into.
    """
    if shows_the_past(node.collection) or reads_other_threads(node.collection):
        return []
    if not isinstance(items := listed(reader(node.collection)(frame)), list):
        return _unusable(node.collection, frame)
    keeps, value = condition(node.condition), reader(node.body)
    for item in items:
        kept = frame.with_item(item, keeps)
        if kept is None or (kept and frame.with_item(item, value) is None):
            inner = replace(frame, bound=(item, *frame.bound))
            return _of_condition(node.condition, inner) if kept is None else _unusable(node.body, inner)
    return []


def _why_unknown(node: ex.Expression, frame: Frame) -> str:
    if isinstance(node, ex.Field | ex.Last):
        return "is missing"
    if isinstance(node, ex.Selected):
        return unknown_cause(node, frame)
    if isinstance(node, ex.Apply) and (unknown := unpack(node)[0].unknown):
        return unknown[0]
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

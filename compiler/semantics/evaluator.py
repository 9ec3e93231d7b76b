"""Compiles an expression to a closure over a `Frame`. This is the one interpreter of conditions on real values."""

import itertools
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, assert_never

from ..model import expressions as ex
from .builtins import CompiledClaim, Parameter, unpack
from .frames import Frame, Reader, Test
from .reads import facts_in, reads_of
from .values import Truth, plain, text, value_at


@lru_cache(maxsize=8192)
def condition(node: ex.Expression) -> Test:
    """The condition compiled. The closure depends on no plan, so agents that share a rule share it."""
    return _test(node)


def reader(node: ex.Expression) -> Reader:
    """The expression compiled. Raises `ValueError` for a temporal operator or a measure."""
    if isinstance(node, ex.Application):
        return _application(node)
    match node:
        case ex.Fact(name):
            return lambda frame: frame.facts.get(name)
        case ex.Field():
            return _field(node)
        case ex.Truth(value) | ex.Number(value) | ex.Text(value):
            constant = plain(value)
            return lambda _: constant
        case ex.Nil() | ex.Withheld() | ex.Prose():
            return lambda _: None
        case ex.ListOf(items):
            readers = [reader(item) for item in items]
            return lambda frame: [read(frame) for read in readers]
        case ex.MapOf(keys, items):
            entries = list(zip(keys, map(reader, items), strict=True))
            return lambda frame: {key: read(frame) for key, read in entries}
        case _:
            assert_never(node)


def is_closed(node: ex.Expression) -> bool:
    """Whether the expression has the same value in every state."""
    return not ex.is_temporal(node) and all(read.source == "it" for read in reads_of(node)) and not _has_free_item(node)


def constant_value(node: ex.Expression) -> Any:
    """The value of a closed expression, or None if it is unknown."""
    return reader(node)(Frame())


def _has_free_item(node: ex.Expression) -> bool:
    if isinstance(node, ex.Field):
        return node.root == "it"
    if not isinstance(node, ex.Application):
        return any(map(_has_free_item, ex.children(node)))
    builtin, arguments = unpack(node)
    unbound = (each for parameter, each in builtin.bind(arguments) if parameter.role in ("value", "list", "condition"))
    return any(map(_has_free_item, unbound))


def _test(node: ex.Expression) -> Test:
    read = reader(node)
    if isinstance(node, ex.Fact) or (isinstance(node, ex.Application) and unpack(node)[0].result == "boolean"):
        return read
    return lambda frame: value if type(value := read(frame)) is bool else None


def _application(node: ex.Application) -> Reader:
    builtin, arguments = unpack(node)
    if builtin.evaluate is None:
        raise ValueError(f"{builtin.name} has no value in a single state")
    general = builtin.evaluate(*(_compile_argument(*pair) for pair in builtin.bind(arguments)))
    if not isinstance(node, ex.Compare):
        return general
    if believed := [fact for side in arguments for fact in _believed(side)]:
        return _across_disputes(general, believed)
    return _shortcut(node, general) or general


def _compile_argument(parameter: Parameter, argument: Any) -> Any:
    if parameter.role in ("value", "list"):
        return reader(argument)
    if parameter.role in ("condition", "body"):
        return _test(argument)
    if parameter.role == "claim":
        nested = any(read.source == "knowledge" for read in reads_of(argument))
        return CompiledClaim(_test(argument), sorted(facts_in(argument)), nested)
    return argument


def _field(node: ex.Field) -> Reader:
    root, keys = operator.attrgetter(node.root), node.keys
    if node.root in ("input", "user", "tenant"):
        # These come straight from the host, and may be large, so only the part that is read is made plain.
        return (lambda frame: plain(value_at(root(frame), keys))) if keys else lambda frame: plain(root(frame))
    return lambda frame: value_at(root(frame), keys)


def _believed(side: ex.Expression) -> list[str]:
    """The facts whose belief is a side of a comparison, by itself or inside functions."""
    if isinstance(side, ex.Apply):
        return [fact for operand in side.operands for fact in _believed(operand)]
    return [side.fact] if isinstance(side, ex.Belief) else []


def _across_disputes(test: Test, facts: list[str]) -> Test:
    """A comparison of a disputed fact's belief is known only if the held and the reported value agree on it."""

    def compare(frame: Frame) -> Truth:
        if not (disputes := frame.disputes(facts)):
            return test(frame)
        cases = itertools.product(*disputes.values())
        truths = {test(frame.after(dict(zip(disputes, case, strict=True)))) for case in cases}
        return truths.pop() if len(truths) == 1 else None

    return compare


_STRING_TESTS: Mapping[str, Callable[[str, str], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


def _shortcut(node: ex.Compare, general: Test) -> Test | None:
    """A faster closure with the same result as `general`, for the commonest conditions: a value against a literal."""
    left, right, symbol = node.left, node.right, node.operator
    is_argument = isinstance(left, ex.Field) and left.root == "args" and len(left.keys) == 1 and left.keys[0].isascii()
    name = left.keys[0] if is_argument and isinstance(left, ex.Field) else None
    if isinstance(right, ex.Text) and symbol in _STRING_TESTS and (written := text(right.value)):
        test = _STRING_TESTS[symbol]
        if name is not None:
            return lambda frame: None if (value := text(frame.args.get(name))) is None else test(value, written)
        read = reader(left) if isinstance(left, ex.Field) else None
        return read and (lambda frame: None if (value := text(read(frame))) is None else test(value, written))
    if name is None:
        return None
    if isinstance(right, ex.Number) and symbol in ex.RELATIONS and (limit := plain(right.value)) is not None:
        holds = ex.RELATIONS[symbol]
        return lambda frame: holds(value, limit) if type(value := frame.args.get(name)) in (int, float) else None
    if symbol == "in" and isinstance(right, ex.ListOf) and all(isinstance(item, ex.Text) for item in right.items):
        strings = frozenset(text(item.value) for item in right.items if isinstance(item, ex.Text))
        return lambda frame: general(frame) if (value := text(frame.args.get(name))) is None else value in strings
    return None

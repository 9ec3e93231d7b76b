"""Compiles an expression to a closure over a `Frame`. This is the one interpreter of conditions on real values."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeGuard, assert_never

from ..model import expressions as ex
from ..model import variables
from .builtins import CompiledClaim, Parameter, unpack
from .frames import Frame, Lookup, Reader, Test
from .past import CallRecord
from .reads import facts_in, reads_of
from .selections import Compilers, calls_in_selection, compile_selection, recorded_test, shows_the_past
from .values import WITHHELD, Truth, as_result, find, for_rules, plain, text


@lru_cache(maxsize=8192)
def condition(node: ex.Expression) -> Test:
    """The condition compiled. The closure depends on no plan, so agents that share a rule share it."""
    return _test(node)


def selected_calls(node: ex.Selected, frame: Frame) -> Iterator[CallRecord]:
    """The past calls in a selection, newest first, or the one call that `first`, `last` or `called` finds."""
    return calls_in_selection(node, Compilers(reader, lookup, _test), frame)


def reader(node: ex.Expression) -> Reader:
    """The expression compiled. Raises `ValueError` for a temporal operator or a measure."""
    if isinstance(node, ex.Application):
        return _application(node)
    match node:
        case ex.Fact(name):
            return lambda frame: frame.facts.get(name)
        case ex.Field():
            return _known(_field(node))
        case ex.Selected():
            return _known(lookup(node))
        case ex.Truth(value) | ex.Number(value) | ex.Text(value):
            constant = plain(value)
            return lambda _: constant
        case ex.Nil() | ex.Withheld() | ex.Prose():
            return lambda _: None
        case ex.ListOf(items):
            lookups = [lookup(item) for item in items]
            return lambda frame: [look(frame) for look in lookups]
        case ex.MapOf(keys, items):
            entries = list(zip(keys, map(lookup, items), strict=True))
            return lambda frame: {key: look(frame) for key, look in entries}
        case _:
            assert_never(node)


def lookup(node: ex.Expression) -> Lookup:
    """As `reader`, but it gives None only for a value that is absent or null, and `WITHHELD` for other unknowns."""
    if isinstance(node, ex.Field):
        return _field(node)
    if isinstance(node, ex.Selected):
        return compile_selection(node, Compilers(reader, lookup, _test))
    if isinstance(node, ex.Nil):
        return lambda _: None
    if isinstance(node, ex.Application):
        builtin, arguments = unpack(node)
        if builtin.lookup:
            return builtin.lookup(*(_compile_argument(*pair) for pair in builtin.bind(arguments)))
    read = reader(node)
    return lambda frame: WITHHELD if (value := read(frame)) is None else value


def is_closed(node: ex.Expression) -> bool:
    """Whether the expression has the same value in every state."""
    reads_nothing = not ex.is_temporal(node) and all(read.source == "it" for read in reads_of(node))
    return reads_nothing and not variables.free_variables(node)


def constant_value(node: ex.Expression) -> Any:
    """The value of a closed expression, or None if it is unknown."""
    return reader(node)(Frame())


def _known(look: Lookup) -> Reader:
    return lambda frame: None if (value := look(frame)) is WITHHELD else value


def _test(node: ex.Expression) -> Test:
    read = reader(node)
    if shows_the_past(node):
        return recorded_test(node, read)
    if isinstance(node, ex.Fact) or (isinstance(node, ex.Application) and unpack(node)[0].result == "boolean"):
        return read
    return lambda frame: value if type(value := read(frame)) is bool else None


def _application(node: ex.Application) -> Reader:
    builtin, arguments = unpack(node)
    if builtin.evaluate is None:
        if builtin.lookup is None:
            raise ValueError(f"{builtin.name} has no value in a single state")
        return _known(lookup(node))
    general = builtin.evaluate(*(_compile_argument(*pair) for pair in builtin.bind(arguments)))
    if not isinstance(node, ex.Compare):
        return general
    if believed := [fact for side in arguments for fact in _believed(side)]:
        return _across_disputes(general, believed)
    return _shortcut(node, general) or general


def _compile_argument(parameter: Parameter, argument: Any) -> Any:
    match parameter.role:
        case "value" | "list":
            return reader(argument)
        case "nullable":
            return lookup(argument)
        case "condition":
            return _test(argument)
        case "body":
            return _charged(_test(argument), argument)
        case "each":
            return _charged(lookup(argument), argument)
        case "claim":
            nested = any(read.source == "knowledge" for read in reads_of(argument))
            return CompiledClaim(_test(argument), sorted(facts_in(argument)), nested)
    return argument


def _charged(read: Reader, body: ex.Expression) -> Reader:
    """A body is evaluated once for each item, at a step for each of its terms."""
    steps = sum(1 for _ in ex.walk(body))

    def charged(frame: Frame) -> Any:
        frame.work.spend(steps)
        return read(frame)

    return charged


def _field(node: ex.Field) -> Lookup:
    keys, binder = node.keys, node.binder
    match node.root:
        case "args":
            return lambda frame: find(frame.args, keys)
        case "it":
            return lambda frame: find(frame.bound[binder], keys)
        case "result":
            return lambda frame: find(as_result(frame.result), keys)
    root = operator.attrgetter(node.root)

    def of_host(frame: Frame) -> Any:
        # These come straight from the host, and may be large, so only the part that is read is made plain.
        value = for_rules(find(root(frame), keys))
        frame.work.spend_on(value)
        return value

    return of_host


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


def _is_ascii(value: Any) -> TypeGuard[str]:
    """Such text is in NFC already, so comparing it with a literal is no work to count."""
    return type(value) is str and value.isascii()


def _shortcut(node: ex.Compare, general: Test) -> Test | None:
    """A faster closure with the same result as `general`, for the commonest conditions: a value against a literal."""
    left, right, symbol = node.left, node.right, node.operator
    is_argument = isinstance(left, ex.Field) and left.root == "args" and len(left.keys) == 1 and left.keys[0].isascii()
    name = left.keys[0] if is_argument and isinstance(left, ex.Field) else None
    if isinstance(right, ex.Text) and symbol in _STRING_TESTS and (written := text(right.value)):
        test = _STRING_TESTS[symbol]
        if name is not None:
            return lambda frame: test(value, written) if _is_ascii(value := frame.args.get(name)) else general(frame)
        read = reader(left) if isinstance(left, ex.Field) else None
        return read and (lambda frame: test(value, written) if _is_ascii(value := read(frame)) else general(frame))
    if name is None:
        return None
    if isinstance(right, ex.Number) and symbol in ex.RELATIONS and (limit := plain(right.value)) is not None:
        holds = ex.RELATIONS[symbol]
        return lambda frame: holds(value, limit) if type(value := frame.args.get(name)) in (int, float) else None
    if symbol == "in" and isinstance(right, ex.ListOf) and all(isinstance(item, ex.Text) for item in right.items):
        strings = frozenset(text(item.value) for item in right.items if isinstance(item, ex.Text))
        return lambda frame: value in strings if _is_ascii(value := frame.args.get(name)) else general(frame)
    return None

"""Comparisons of two values. Each is unknown when a side is missing or has the wrong type."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...model import expressions as ex
from ..frames import Frame, Reader, Test
from ..values import VALUE_TYPES, Truth, compare_numbers, compare_strings, contains, equal, member, negate
from .record import Builtin, Parameter, Polarity


def _evaluate(holds: Callable[[Any, Any], Truth], left: Reader, right: Reader) -> Test:
    def compare(frame: Frame) -> Truth:
        one, other = left(frame), right(frame)
        if type(one) is not int or type(other) is not int:
            # An ASCII key is found in a map at once.
            at_once = holds is member and type(other) is dict and isinstance(one, str) and one.isascii()
            frame.work.spend_on(one)
            frame.work.spend_on(None if at_once else other)
        return holds(one, other)

    return compare


def _comparison(
    name: ex.Operator,
    parameters: tuple[Parameter, Parameter],
    holds: Callable[[Any, Any], Truth],
    *,
    doc: str,
    example: str,
) -> Builtin:
    return Builtin(
        name=name,
        notation="call" if example.startswith(f"{name}(") else "infix",
        parameters=parameters,
        result="boolean",
        doc=doc,
        example=example,
        build=partial(ex.Compare, name),
        evaluate=partial(_evaluate, holds),
        encode=lambda smt, left, right: smt.compare(name, left, right),
    )


def _ordering(name: ex.Operator, left: Polarity, right: Polarity, words: str) -> Builtin:
    return _comparison(
        name,
        (Parameter("a", types=("number",), polarity=left), Parameter("b", types=("number",), polarity=right)),
        partial(compare_numbers, ex.RELATIONS[name]),
        doc=f"Whether the first number is {words} the second.",
        example=f"args.amount {name} 100",
    )


_SAME_TYPE = (Parameter("a"), Parameter("b", like_first=VALUE_TYPES))
_ITEM_AND_LIST = (Parameter("item"), Parameter("list", "list", ("list", "map"), like_first=VALUE_TYPES))
_STRINGS = (Parameter("text", types=("string",)), Parameter("part", types=("string",)))

COMPARISONS = (
    _comparison(
        "==",
        _SAME_TYPE,
        equal,
        doc="Whether two values of one type are equal. Lists and maps compare item by item.",
        example='args.currency == "EUR"',
    ),
    _comparison(
        "!=",
        _SAME_TYPE,
        lambda left, right: negate(equal(left, right)),
        doc="Whether two values of one type differ.",
        example='args.currency != "EUR"',
    ),
    _ordering("<", Polarity.NEGATIVE, Polarity.POSITIVE, "less than"),
    _ordering("<=", Polarity.NEGATIVE, Polarity.POSITIVE, "at most"),
    _ordering(">", Polarity.POSITIVE, Polarity.NEGATIVE, "greater than"),
    _ordering(">=", Polarity.POSITIVE, Polarity.NEGATIVE, "at least"),
    _comparison(
        "in",
        _ITEM_AND_LIST,
        member,
        doc="Whether some item of the list equals the value, or the map has it as a key.",
        example='args.currency in ["EUR", "USD"]',
    ),
    Builtin(
        name="not in",
        notation="infix",
        parameters=_ITEM_AND_LIST,
        result="boolean",
        doc="Short for `not (item in list)`.",
        example='args.currency not in ["EUR", "USD"]',
        build=lambda item, items: ex.Negation(ex.Compare("in", item, items)),
    ),
    _comparison(
        "starts_with",
        _STRINGS,
        partial(compare_strings, str.startswith),
        doc="Whether the first string begins with the second.",
        example='starts_with(args.path, "/tmp/")',
    ),
    _comparison(
        "ends_with",
        _STRINGS,
        partial(compare_strings, str.endswith),
        doc="Whether the first string ends with the second.",
        example='ends_with(args.to, ".example")',
    ),
    _comparison(
        "contains",
        (Parameter("whole", types=("string", "list")), Parameter("part", like_first=("string",))),
        contains,
        doc="Whether a string has the other in it, or a list has the item.",
        example='contains(args.text, "word")',
    ),
)

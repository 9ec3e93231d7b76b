"""Built-ins that bind a variable to each item of a list in turn."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ...model import expressions as ex
from ..frames import Frame, Lookup, Reader, Test
from ..values import Truth, every, listed, some
from .record import Builtin, Parameter, Polarity


def _quantifier(combine: Callable[[Iterable[Truth]], Truth], collection: Reader, body: Test) -> Test:
    def quantified(frame: Frame) -> Truth:
        items = listed(collection(frame))
        return combine(frame.with_item(item, body) for item in items) if isinstance(items, list) else None

    return quantified


def _comprehension(collection: Reader, keeps: Test, body: Lookup, nested: bool) -> Reader:
    def comprehension(frame: Frame) -> list[Any] | None:
        if not isinstance(items := listed(collection(frame)), list):
            return None
        found: list[Any] = []
        for item in items:
            if (kept := frame.with_item(item, keeps)) is None:
                return None
            if kept:
                value = frame.with_item(item, body)
                if nested and not isinstance(value, list):
                    return None
                found += value if nested else [value]
        return found

    return comprehension


_LIST = Parameter("list", "list", ("list",))
_OVER_A_LIST = (_LIST, Parameter("condition", "body", ("boolean",), Polarity.POSITIVE))
_FILTER = Parameter("condition", "body", ("boolean",))

COMPREHENSIONS = (
    Builtin(
        name="all",
        parameters=_OVER_A_LIST,
        result="boolean",
        doc="Whether the condition holds of every item of the list. With no `x <-`, the item is `it`.",
        example="all(x <- args.items, x > 0)",
        build=partial(ex.Quantified, "all"),
        evaluate=partial(_quantifier, every),
        encode=lambda smt, items, body: smt.for_all(items, body),
    ),
    Builtin(
        name="any",
        parameters=_OVER_A_LIST,
        result="boolean",
        doc="Whether the condition holds of some item of the list. With no `x <-`, the item is `it`.",
        example="any(x <- args.items, x > 0)",
        build=partial(ex.Quantified, "any"),
        evaluate=partial(_quantifier, some),
        encode=lambda smt, items, body: smt.negation(smt.for_all(items, lambda item: smt.negation(body(item)))),
    ),
    Builtin(
        name="for",
        parameters=(_LIST, _FILTER, Parameter("do", "each", keyword=True), Parameter("nested", "flag")),
        result="list",
        doc="The list of the values after `do:`, one for each item that passes the filters. "
        "Several generators and filters may stand before `do:`. An unknown filter makes the list unknown.",
        example="for(x <- args.items, x > 0, do: x * 2)",
        build=ex.Comprehension,
        evaluate=_comprehension,
        encode=lambda smt, *operands: smt.operations.comprehension(*operands),
    ),
    Builtin(
        name="count",
        parameters=(_LIST, _FILTER),
        result="number",
        doc="The number of items of which the condition holds. It is unknown if the condition is, for any item.",
        example="count(x <- args.items, x > 0)",
        never_negative=True,
        build=lambda items, keeps: ex.Length(ex.Comprehension(items, keeps, ex.TRUE)),
    ),
)

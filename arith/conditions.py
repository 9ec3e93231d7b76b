"""The JSON conditions of `cc2 govern`, turned into predicates over an option's context."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from .document import Node, kind_of

Predicate: TypeAlias = Callable[[dict[str, Any]], bool]

_ABSENT = object()
_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_COMPARISONS = ("eq", "ne", "in", *_ORDERINGS)
_OPERATORS = ("all", "any", "not", "truthy", *_COMPARISONS)


def read_condition(node: Node) -> Predicate:
    if isinstance(constant := node.value, bool):
        return lambda _: constant
    fields = node.fields(optional=("field", *_OPERATORS))
    subject = fields.pop("field", None)
    if len(fields) != 1:
        node.fail(f"needs exactly one of {', '.join(_OPERATORS)}; join several with all or any")
    [(name, operand)] = fields.items()
    if name in _COMPARISONS:
        if subject is None:
            node.fail(f'"{name}" needs a "field"')
        return _comparison(subject.text(), name, operand)
    if subject is not None:
        subject.fail(f'"{name}" takes no "field"')
    if name == "truthy":
        field = operand.text()
        # As in JavaScript, an empty list or object is truthy.
        return lambda context: _lookup(context, field) not in (_ABSENT, None, False, "")
    if name == "not":
        negated = read_condition(operand)
        return lambda context: not negated(context)
    parts = [read_condition(item) for item in operand.items()]
    quantifier = all if name == "all" else any
    return lambda context: quantifier(part(context) for part in parts)


def _comparison(field: str, name: str, operand: Node) -> Predicate:
    if name in _ORDERINGS:
        compare, bound = _ORDERINGS[name], operand.number()
        return lambda context: bool(compare(_number(context, field), bound))
    candidates = [_scalar(item) for item in (operand.items() if name == "in" else [operand])]

    def matches(context: dict[str, Any]) -> bool:
        value = _lookup(context, field)
        return any(kind_of(value) == kind_of(candidate) and value == candidate for candidate in candidates)

    return (lambda context: not matches(context)) if name == "ne" else matches


def _scalar(node: Node) -> object:
    if isinstance(node.value, list | dict):
        node.fail(f"cannot compare with {kind_of(node.value)}; use a string, a number, true, false or null")
    return node.value


def _number(context: dict[str, Any], field: str) -> Any:
    value = _lookup(context, field)
    if kind_of(value) != "a number":
        raise TypeError(f"{field} is {'absent' if value is _ABSENT else kind_of(value)}, so it cannot be ordered")
    return value


def _lookup(context: dict[str, Any], field: str) -> object:
    if field in context:
        return context[field]
    value: object = context
    for key in field.split("."):
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value

"""A call as a value that conditions read, and the keys under which equal values meet."""

from collections.abc import Iterable
from typing import Any

from ..values import (
    KINDS,
    WITHHELD,
    CallValue,
    ValueType,
    amount,
    as_result,
    listed,
    member,
    opened,
    text,
    with_nfc_keys,
)
from .lookups import CallRecord

# The fields of a call, each with its type if that is fixed.
CALL_FIELDS: dict[str, ValueType | None] = {
    "tool": "string",
    "args": "map",
    "result": None,
    "at": "number",
    "index": "number",
    "agent": "string",
    "user": None,
    "tenant": None,
    "thread": "string",
}

# Stands in a shape for a part that equals nothing.
UNREADABLE = "?"


def call_value(call: CallRecord) -> CallValue:
    """A call that has not returned has a result that is withheld, and so lacks no field."""
    value = CallValue(
        tool=call.tool,
        args=call.args,
        result=as_result(call.result) if call.status == "returned" else WITHHELD,
        at=WITHHELD if call.at is None else call.at,
        index=call.index,
        agent=call.agent,
        user=call.user,
        tenant=call.tenant,
        thread=call.thread,
    )
    if call.erased:
        value.update(dict.fromkeys(("args", "result", "user", "tenant", "thread"), WITHHELD))
    return value


def lacks(whole: Any, part: Any) -> bool:
    """Whether it is certain that `whole[part]` is not there. A null is there."""
    if (content := opened(whole)) is WITHHELD:
        return False
    if isinstance(part, str):
        return type(content) is not dict or member(part, content) is False
    if KINDS.get(type(part)) == "number":
        return not (isinstance(items := listed(whole), list) and -len(items) <= part < len(items))
    return False


def key_of(values: Iterable[Any]) -> tuple[str, str]:
    """The shape and the key of some values.

    Values of one shape with no `UNREADABLE` in it are equal if their keys are, and unequal otherwise.
    """
    shape, key = "", ""
    for value in values:
        part = _key_of(value)
        shape, key = shape + part[0], f"{key}{len(part[1])}:{part[1]}"
    return shape, key


def _key_of(value: Any) -> tuple[str, str]:
    kind = KINDS.get(type(value))
    if kind == "string":
        return (UNREADABLE, value) if (composed := text(value)) is None else ("s", composed)
    if kind == "number":
        return "n", str(amount(value))
    if kind == "boolean":
        return "b", str(value)
    if kind == "list":
        shape, key = key_of(value)
        return f"[{shape}]", key
    if kind == "map":
        entries = with_nfc_keys(value)
        shape, key = key_of(part for pair in sorted((entries or value).items()) for part in pair)
        return f"{{{shape}{UNREADABLE * (entries is None)}}}", key
    return UNREADABLE, "null" if value is None else ""

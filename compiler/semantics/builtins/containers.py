"""Functions of lists and maps."""

from collections.abc import Hashable
from typing import Any

from ...model import expressions as ex
from ..frames import Frame, Reader
from ..values import KINDS, amount, length, text, with_nfc_keys
from .functions import function
from .record import Builtin, Parameter


def _length(whole: Reader) -> Reader:
    def measure(frame: Frame) -> int | None:
        if not isinstance(value := whole(frame), list):
            frame.work.spend_on(list(value) if type(value) is dict else value)
        return length(value)

    return measure


def _entries(whole: dict[str, Any], side: int) -> list[Any] | None:
    """The keys or the values, by key. Equal maps must give equal lists, whatever order they were written in."""
    entries = with_nfc_keys(whole)
    return None if entries is None else [pair[side] for pair in sorted(entries.items(), key=lambda pair: pair[0] or "")]


def _identity(value: Any) -> Hashable | None:
    """What the values that are equal to this one share. None if it is, or holds, an unknown."""
    kind = KINDS.get(type(value))
    if kind == "list":
        parts = tuple(map(_identity, value))
        return None if None in parts else (kind, parts)
    if kind == "map":
        contents = _identity(_entries(value, 1))
        return contents and (kind, _identity(_entries(value, 0)), contents)
    scalar = text(value) if kind == "string" else amount(value) if kind == "number" else value
    return None if kind is None or scalar is None else (kind, scalar)


def _uniq(items: list[Any]) -> list[Any] | None:
    first: dict[Hashable, Any] = {}
    for item in items:
        first.setdefault(_identity(item), item)
    return None if None in first else list(first.values())


def _list(name: str) -> Parameter:
    return Parameter(name, types=("list",))


CONTAINERS = (
    # Stored plans hold `length` as a node of its own.
    Builtin(
        name="length",
        parameters=(Parameter("whole", types=("string", "list", "map")),),
        result="number",
        doc="The number of characters in a string, items in a list or keys in a map.",
        example="length(args.items)",
        never_negative=True,
        build=ex.Length,
        evaluate=_length,
        encode=lambda smt, whole: smt.length(whole),
    ),
    function(
        "++",
        _list("a"),
        _list("b"),
        notation="infix",
        result="list",
        doc="The items of the first list, and then those of the second.",
        example="args.to ++ args.cc",
        compute=lambda a, b: [*a, *b],
        encode_values=lambda smt, a, b: smt.joined(a, b),
    ),
    function(
        "keys",
        Parameter("map", types=("map",)),
        result="list",
        doc="The keys of a map, sorted.",
        example="keys(args.options)",
        items="string",
        compute=lambda whole: _entries(whole, 0),
        encode_values=lambda smt, whole: smt.entries(whole, keys=True),
    ),
    function(
        "values",
        Parameter("map", types=("map",)),
        result="list",
        doc="The values of a map, in the order of `keys`.",
        example="values(args.options)",
        compute=lambda whole: _entries(whole, 1),
        encode_values=lambda smt, whole: smt.entries(whole, keys=False),
    ),
    function(
        "uniq",
        _list("list"),
        result="list",
        doc="The list without the items that equal an earlier one. It is unknown if any item is.",
        example="uniq(args.items)",
        unknown=("takes in an item that is missing", "leave out `nil`"),
        compute=_uniq,
        encode_values=lambda smt, items: smt.uniq(items),
    ),
    function(
        "zip",
        _list("a"),
        _list("b"),
        result="list",
        doc="The list of the pairs `[a[i], b[i]]`. It is unknown if the lists differ in length.",
        example="zip(args.old, args.new)",
        items="list",
        unknown=("pairs lists of different lengths", "give both lists as many items"),
        compute=lambda a, b: list(map(list, zip(a, b, strict=True))) if len(a) == len(b) else None,
        encode_values=lambda smt, a, b: smt.zipped(a, b),
    ),
)

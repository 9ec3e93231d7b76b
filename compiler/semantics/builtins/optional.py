"""Built-ins that choose between values, or that tell an absent value from one that is withheld."""

from typing import Any

from ...model import expressions as ex
from ..frames import Frame, Lookup, Reader, Test
from ..values import KINDS, WITHHELD, Truth, amount, find, listed, opened, text
from .record import Builtin, Parameter, Polarity, condition


def _if(test: Test, then: Lookup, otherwise: Lookup) -> Lookup:
    return lambda frame: WITHHELD if (truth := test(frame)) is None else then(frame) if truth else otherwise(frame)


def _present(look: Lookup) -> Test:
    def present(frame: Frame) -> Truth:
        return None if (value := look(frame)) is WITHHELD else value is not None

    return present


def _default(look: Lookup, fallback: Lookup) -> Lookup:
    return lambda frame: fallback(frame) if (value := look(frame)) is None else value


def _index(look: Lookup, read: Reader) -> Lookup:
    def index(frame: Frame) -> Any:
        whole, position = look(frame), read(frame)
        if (key := text(position)) is not None:
            whole = opened(whole)
            frame.work.spend_on(key)
            if type(whole) is dict and not key.isascii():
                frame.work.spend_on(list(whole))
            return find(whole, (key,))
        whole = listed(whole)
        if type(number := amount(position)) is not int or whole is WITHHELD or KINDS.get(type(whole)) == "map":
            return WITHHELD
        return whole[number] if isinstance(whole, list) and -len(whole) <= number < len(whole) else None

    return index


OPTIONAL = (
    Builtin(
        name="if",
        parameters=(
            condition("condition", Polarity.MIXED),
            Parameter("do", "nullable", polarity=Polarity.POSITIVE, keyword=True, is_result=True),
            Parameter("else", "nullable", polarity=Polarity.POSITIVE, keyword=True, is_result=True),
        ),
        result=None,
        doc="The value after `do:` if the condition is true, and that after `else:` if it is false. Otherwise unknown.",
        example="if(args.express, do: 20, else: 5)",
        build=lambda *operands: ex.Apply("if", operands),
        lookup=_if,
        encode=lambda smt, *operands: smt.operations.if_(*operands),
    ),
    Builtin(
        name="present",
        parameters=(Parameter("x", "nullable"),),
        result="boolean",
        doc="Whether the value is given and not null. It is unknown for a value that was withheld, such as a secret.",
        example="present(args.note)",
        build=lambda *operands: ex.Apply("present", operands),
        evaluate=_present,
        encode=lambda smt, *operands: smt.operations.present(*operands),
    ),
    Builtin(
        name="default",
        parameters=(
            Parameter("x", "nullable", is_result=True),
            Parameter("fallback", "nullable", polarity=Polarity.POSITIVE, is_result=True),
        ),
        result=None,
        doc="The first value, or the second if the first is absent or null. A value that was withheld stays unknown.",
        example="default(args.bcc, [])",
        build=lambda *operands: ex.Apply("default", operands),
        lookup=_default,
        encode=lambda smt, *operands: smt.operations.default(*operands),
    ),
    Builtin(
        name="[]",
        notation="index",
        parameters=(Parameter("whole", "nullable", ("list", "map")), Parameter("index", types=("number", "string"))),
        result=None,
        doc="A map's value under a key, or a list's item at a position. 0 is the first, and -1 the last.",
        example="args.items[0]",
        unknown=("is missing", "name a key or a position that is there"),
        build=ex.item_of,
        lookup=_index,
        encode=lambda smt, *operands: smt.operations.index(*operands),
    ),
)

"""Built-ins that tell where a value came from: what the user wrote, and whether a text names a value."""

import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ...model import expressions as ex
from ..frames import Frame, Read, Reader
from ..values import KINDS, WITHHELD, CallValue, ResultBlocks, Truth, amount, as_result, opened, some, text
from ..work import CHARACTERS_A_STEP, Work
from .record import Builtin, Parameter

# These join two letters or digits into one word, number or address.
_JOINERS = ".,-_+@'"


def _mentions(source: Reader, value: Reader) -> Reader:
    def mentions(frame: Frame) -> Truth:
        whole, wanted = source(frame), _as_text(value(frame))
        if wanted is None or KINDS.get(type(whole)) not in ("string", "list", "map"):
            return None
        return wanted != "" and some(_stands_in(each, wanted, frame.work) for each in _strings(whole, frame.work))

    return mentions


def _as_text(value: Any) -> str | None:
    """A string in NFC, or a number as people write it."""
    if (number := amount(value)) is None:
        return text(value)
    if number.denominator == 1:
        return str(number)
    written = format(Decimal(repr(float(number))), "f") if -(2**53) < number < 2**53 else ""
    return written if written and Decimal(written) == number else None


def _strings(whole: Any, work: Work) -> Iterator[str | None]:
    """Each string in a value, newest first, or None for one that cannot be read."""
    # With each value, whether it was read from JSON text, in which a number is text too.
    pending = [(whole, False)]
    while pending:
        work.spend(1)
        value, in_text = pending.pop()
        if isinstance(value, CallValue):
            pending.append((value["result"], False))
        elif isinstance(value, ResultBlocks):
            pending += ((as_result(part), False) for block in value for part in block.values())
        elif (content := opened(value)) is not value:
            pending.append((content, True))
        elif isinstance(value, dict | list):
            pending += ((part, in_text) for part in ((*value, *value.values()) if isinstance(value, dict) else value))
        elif value is WITHHELD or isinstance(value, str) or (in_text and amount(value) is not None):
            yield _as_text(value)


def _stands_in(whole: str | None, wanted: str, work: Work) -> Truth:
    if whole is None:
        return None
    work.spend(len(whole) // CHARACTERS_A_STEP)
    start = -1
    while (start := whole.find(wanted, start + 1)) >= 0:
        work.spend(1 + len(wanted) // CHARACTERS_A_STEP)
        end = start + len(wanted)
        if not _goes_on(whole[max(start - 2, 0) : start][::-1]) and not _goes_on(whole[end : end + 2]):
            return True
    return False


def _goes_on(beyond: str) -> bool:
    """Whether the characters beside a match, nearest first, make it a part of something longer."""
    nearest = beyond[1:] if beyond and beyond[0] in _JOINERS else beyond[:1]
    return nearest != "" and unicodedata.category(nearest)[0] in "LMN"


ORIGINS = (
    Builtin(
        name="said",
        result="list",
        doc="What the user has written on this thread, oldest first. Text from a tool or the model never enters it.",
        example="said()",
        build=lambda: ex.Apply("said", ()),
        reads=lambda: [Read("said")],
        evaluate=lambda: lambda frame: frame.past and frame.past.said(),
        encode=lambda smt: smt.said(),
    ),
    Builtin(
        name="mentions",
        parameters=(
            Parameter("source", types=("string", "list", "map")),
            Parameter("value", types=("string", "number")),
        ),
        result="boolean",
        doc="Whether the value stands whole in any string inside the source. Of a call it reads only the result.",
        example="mentions(said(), args.account)",
        build=lambda *operands: ex.Apply("mentions", operands),
        evaluate=_mentions,
        encode=lambda smt, source, value: smt.mentions(source, value),
    ),
)

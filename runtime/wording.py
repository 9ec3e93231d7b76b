"""Formats ages and counts, for both the command line and the dashboard."""

import re
from datetime import UTC, datetime

from cc2.errors import BadInput

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60))


def age(seconds: float) -> str:
    """A duration in the largest unit that fits, rounded down."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{max(seconds, 0) // size:.0f}{unit}"


def until(deadline: float | None) -> str:
    """The end of a sentence that gives a deadline, if there is one."""
    return "" if deadline is None else f" before {datetime.fromtimestamp(deadline, UTC):%Y-%m-%d %H:%M:%S} UTC"


def seconds_in(text: str, *, or_zero: bool = False) -> int:
    """The seconds in a duration such as `90d`."""
    found = re.fullmatch(r"(0|[1-9][0-9]{0,4}) ?([smhdw])", text.strip().lower())
    if not found or (found[1] == "0" and not or_zero):
        raise BadInput(f"{text} is not a duration. Write a number and s, m, h, d or w, such as 90d")
    return int(found[1]) * dict(_UNITS, s=1, w=604_800)[found[2]]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

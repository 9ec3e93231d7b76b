"""The period between two times that a person has typed or pasted into a filter."""

import re
import time
from datetime import UTC, date, datetime
from typing import NamedTuple

from cc2.errors import BadInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Period(NamedTuple):
    """`since` is included and `until` is not."""

    since: float | None
    until: float | None


def period(since: str | None, until: str | None) -> Period:
    """A date as `until` takes in that whole day. So does a time its minute or second, if `since` is the same time."""
    since, until = (since or "").strip(), (until or "").strip()
    start, end = _moment(since), _moment(until)
    if end is None:
        return Period(start, None)
    if _is_date(until):
        end += _SECONDS["d"]
    # With its UTC, it is a time as a page shows it, and must find what that page showed.
    elif start == end or until.endswith(" UTC"):
        end += 1 if re.search(r":[0-9]{2}:[0-9]{2}", until) else _SECONDS["m"]
    return Period(start, end)


def _moment(text: str) -> float | None:
    if not text:
        return None
    if age := re.fullmatch(r"([0-9]{1,6}) ?([smhdw])(?: ago)?", text):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        written = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise BadInput(f"{text} is not a time. Write an age such as 15m, 2h or 7d, or 2027-01-31 14:00.") from None
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return False
    return True

"""The clock, durations, and times in zones. A time is a number of seconds since 1970 began in UTC."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import cache
from typing import Any

from ...model import expressions as ex
from ...wording import nearest
from ..frames import Read
from ..values import Amount, ValueType
from ..work import within_limit
from .arithmetic import exactly, number
from .functions import function
from .record import Builtin, Parameter, Polarity
from .strings import string

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"([-+])([01][0-9]|2[0-3]):([0-5][0-9])")
# `fromisoformat` by itself takes any character for the `T`, and so reads the offset of a date as a time of day.
_ISO_8601 = re.compile(
    r"[0-9W-]{7,10}(?:[T ][0-9]{2}(?::?[0-9]{2}(?::?[0-9]{2}(?:[.,][0-9]{1,30})?)?)?"
    r"(?:Z|[-+][0-9]{2}(?::?[0-5][0-9])?)?)?"
)
# What reading or writing one time is charged.
_STEPS = 10
# The times that examples choose from: the hours of the first week of 2026, and days far before it and after.
_FIRST_SAMPLE = 1_767_225_600
_SAMPLE_HOURS = (*range(7 * 24), *(sign * 24 * 2**power for power in range(13) for sign in (-1, 1)))
_SAMPLE_TIMES = tuple(_FIRST_SAMPLE + 3600 * hours for hours in _SAMPLE_HOURS)


@cache
def _sample_texts() -> list[str]:
    """Some of the sample times as text. Every fifth hour of the week gives each hour of the day, and each day."""
    times = (*_SAMPLE_TIMES[: 7 * 24 : 5], *_SAMPLE_TIMES[7 * 24 :])
    return [f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" for time in times]


@cache
def _zone_names() -> frozenset[str]:
    from importlib.resources import files

    return frozenset(files("tzdata").joinpath("zones").read_text("utf-8").split())


@cache
def _named_zone(name: str) -> tzinfo:
    """From the `tzdata` package and never from the system, so that workers on different hosts agree."""
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, name)


def _zone(name: str) -> tzinfo | None:
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    return UTC if name == "Z" else _named_zone(name) if name in _zone_names() else None


def _fault_of_zone(name: str) -> tuple[str, str] | None:
    if _zone(name):
        return None
    by_city = {each.rpartition("/")[2]: each for each in sorted(_zone_names(), reverse=True)}
    near = nearest(name, _zone_names()) if "/" in name else by_city.get(nearest(name, by_city) or "")
    hint = 'write a name such as `"Europe/Oslo"` or `"UTC"`, or an offset such as `"-05:00"`'
    return "is not a time zone", f'did you mean `"{near}"`? If not, {hint}' if near else hint


def _time(written: str, zone_name: str | None = None) -> Amount | None:
    zone = None if zone_name is None else _zone(zone_name)
    if not _ISO_8601.fullmatch(written := written.upper()) or (zone_name is not None and zone is None):
        return None
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        # The two differ for a time that the clocks skip or repeat.
        if zone is None or moment.utcoffset() != moment.replace(fold=1).utcoffset():
            return None
    return within_limit(Fraction((moment - _EPOCH) // timedelta(microseconds=1), 10**6))


def _in_zone(
    name: str, result: ValueType, doc: str, part: Callable[[datetime], Any], within: range | None = None
) -> Builtin:
    def compute(seconds: float, zone_name: str) -> Any:
        with suppress(OverflowError):
            if zone := _zone(zone_name):
                return part((_EPOCH + timedelta(seconds=math.floor(seconds))).astimezone(zone))
        return None

    return function(
        name,
        number("time"),
        string("zone", _fault_of_zone),
        result=result,
        doc=doc,
        example=f'{name}(now(), "Europe/Oslo")',
        never_negative=result == "number",
        unknown=("has an unknown zone, or a time outside the years 1 to 9999", "give the time in seconds"),
        steps=lambda *_: _STEPS,
        compute=compute,
        try_numbers=_SAMPLE_TIMES,
        within=within,
    )


def _duration(unit: str, seconds: int) -> Builtin:
    return function(
        unit,
        number("n", Polarity.POSITIVE),
        result="number",
        doc=f"That many {unit}, as a number of seconds.",
        example=f"{unit}(30)",
        compute=exactly(lambda n: n * seconds),
        encode=lambda _, n: n * seconds,
    )


TIMES = (
    Builtin(
        name="now",
        result="number",
        doc="The time by the store's clock, in seconds since 1970. It is read once for a verdict.",
        example="now()",
        build=lambda: ex.Apply("now", ()),
        reads=lambda: [Read("now")],
        evaluate=lambda: lambda frame: frame.now,
        encode=lambda smt: smt.now(),
    ),
    function(
        "time",
        string("text"),
        Parameter("zone", types=("string",), optional=True, fault=_fault_of_zone),
        result="number",
        doc="The time that ISO 8601 text names, in seconds since 1970. Text with no offset needs the zone. "
        "A date alone is midnight.",
        example='time(args.at, "Europe/Oslo")',
        unknown=(
            "is given text that is not one clear ISO 8601 time; text with no offset needs a zone",
            'write `time("2026-01-05T09:00:00Z")`, or `time("2026-01-05", "Europe/Oslo")`',
        ),
        steps=lambda *_: _STEPS,
        compute=_time,
        try_also=lambda _: _sample_texts(),
    ),
    _in_zone(
        "hour", "number", "The hour of the time in the zone, from 0 to 23.", lambda moment: moment.hour, range(24)
    ),
    _in_zone(
        "weekday",
        "number",
        "The day of the time in the zone, from 1 for Monday to 7.",
        datetime.isoweekday,
        range(1, 8),
    ),
    _in_zone("date", "string", 'The date in the zone, such as `"2026-12-29"`.', lambda moment: str(moment.date())),
    _duration("seconds", 1),
    _duration("minutes", 60),
    _duration("hours", 60 * 60),
    _duration("days", 24 * 60 * 60),
)

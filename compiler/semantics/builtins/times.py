"""The clock, durations, and times in zones. A time is a number of seconds since 1970 began in UTC."""

from ...model import expressions as ex
from ..frames import Read
from .arithmetic import exactly, number
from .functions import function
from .record import Builtin, Polarity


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
    ),
    _duration("seconds", 1),
    _duration("minutes", 60),
    _duration("hours", 60 * 60),
    _duration("days", 24 * 60 * 60),
)

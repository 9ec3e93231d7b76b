"""The periods that the Rules page counts over, each cut into the intervals of a chart."""

import math
from dataclasses import dataclass

from cc2.errors import BadInput
from cc2.runtime.counts import DAY, HOUR, MINUTE

# The seconds in an interval, and the number of intervals. The last is the one that is under way.
_INTERVALS = {"1h": (MINUTE, 60), "24h": (HOUR, 24), "7d": (6 * HOUR, 28), "30d": (DAY, 30), "90d": (DAY, 90)}
NAMES = ("all", *_INTERVALS)
_FEWEST, _MOST = 12, 90


@dataclass(frozen=True, slots=True)
class ChartPeriod:
    """`intervals` of `seconds` each, from the time `since` until now."""

    name: str
    since: int
    seconds: int
    intervals: int


def chart_period(name: str, now: float, earliest: float) -> ChartPeriod:
    """The period "all" reaches back to `earliest`, in the shortest intervals that a chart has room for."""
    if name not in NAMES:
        raise BadInput(f"{name} is not a period. Write one of {', '.join(NAMES)}.")
    if name == "all":
        longest = DAY * math.ceil((now - earliest + DAY) / (_MOST - 1) / DAY)
        choices = (
            (each, int(now // each - earliest // each) + 1, most)
            for each, most in (*_INTERVALS.values(), (longest, _MOST))
        )
        seconds, intervals = next((each, max(needed, _FEWEST)) for each, needed, most in choices if needed <= most)
    else:
        seconds, intervals = _INTERVALS[name]
    return ChartPeriod(name, (int(now // seconds) - intervals + 1) * seconds, seconds, intervals)

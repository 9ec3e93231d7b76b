"""Lays out bar charts of counts over time. Templates draw them as SVG."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from cc2.runtime.views import ChartPeriod

_DAY = 86_400
# As parts of a bar's place and of the chart's height. A count of one must show beside one of a million.
_GAP, _LEAST = 0.18, 0.05


class Interval(NamedTuple):
    """One interval of a period. `since` and `until` are for an address, and the last interval has no `until`."""

    label: str
    since: str
    until: str | None


class ChartBar(NamedTuple):
    """The bar of the interval `number`. Its place and size are percentages of the chart."""

    number: int
    calls: int
    x: float
    y: float
    width: float
    height: float


def timestamp(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%MZ}"


def intervals(period: ChartPeriod) -> list[Interval]:
    form = "%Y-%m-%d" if period.seconds >= _DAY else "%Y-%m-%d %H:%M"
    starts = [period.since + number * period.seconds for number in range(period.intervals)]
    ends = [*map(timestamp, starts[1:]), None]
    return [
        Interval(f"{datetime.fromtimestamp(start, UTC):{form}}", timestamp(start), end)
        for start, end in zip(starts, ends, strict=True)
    ]


def axis_top(counts: Sequence[int]) -> int:
    """The least round number that no count exceeds."""
    most = max(counts)
    unit = int(10 ** (len(str(most)) - 1))
    return next(step * unit for step in (1, 2, 5, 10) if step * unit >= most)


def bars(counts: Sequence[int], top: int) -> list[ChartBar]:
    place, found = 100 / len(counts), []
    for number, calls in enumerate(counts):
        if calls:
            height = 100 * max(calls / top, _LEAST)
            sizes = (number + _GAP / 2) * place, 100 - height, (1 - _GAP) * place, height
            found.append(ChartBar(number, calls, *(round(each, 2) for each in sizes)))
    return found


def outline(counts: Sequence[int], top: int) -> str:
    """All the bars as one SVG path, in a box that is 100 high and as wide as there are counts."""
    heights = ((number, round(100 * max(calls / top, _LEAST))) for number, calls in enumerate(counts) if calls)
    return "".join(f"M{number}.1 100v-{height}h.8V100z" for number, height in heights)

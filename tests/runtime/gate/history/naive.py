"""Selections as the manual states them, read call by call with no code of cc2. None is unknown."""

from dataclasses import dataclass, field
from fractions import Fraction

ABSENT, HIDDEN = "<absent>", "<hidden>"


@dataclass
class Call:
    tool: str
    args: dict
    agent: str
    thread: str
    at: int
    index: int
    status: str = "running"
    result: object = None


@dataclass
class Moment:
    """A proposed call, all calls before it, and the agents that the clause binds."""

    proposed: Call
    calls: list
    bound: tuple


def kind(value):
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float | Fraction):
        return "number"
    return None if value in (None, ABSENT, HIDDEN) else type(value).__name__


def exact(value):
    return Fraction(str(value)) if kind(value) == "number" else value


def both(*truths):
    return False if False in truths else None if None in truths else True


def opposite(truth):
    return None if truth is None else not truth


def either(*truths):
    return opposite(both(*map(opposite, truths)))


def compare(operator, a, b):
    if kind(a) is None or kind(a) != kind(b):
        return None
    if operator in ("==", "!="):
        same = exact(a) == exact(b)
        if kind(a) == "list":
            same = len(a) == len(b) and both(*(compare("==", *pair) for pair in zip(a, b, strict=True)))
        return same if operator == "==" else opposite(same)
    if kind(a) != "number":
        return None
    a, b = exact(a), exact(b)
    return {"<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}[operator]


def read(call, *path):
    if call is None or (path[0] == "result" and call.status != "returned"):
        return HIDDEN
    value = getattr(call, path[0])
    for key in path[1:]:
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def present(value):
    return None if value == HIDDEN else value not in (None, ABSENT)


@dataclass
class Selection:
    """`where` takes the moment, the call and an outer call. `needs` are the fields of the result that it reads."""

    tools: tuple | None
    where: object = None
    needs: set = field(default_factory=set)
    within: int | None = None
    across: bool = False

    def membership(self, moment, outer, calls):
        """Each call that may be in the selection, with True or None."""
        found = []
        for call in calls:
            if self.tools is not None and call.tool not in self.tools:
                continue
            if call.thread != moment.proposed.thread and not (self.across and call.agent in moment.bound):
                continue
            if self.within is not None and moment.proposed.at - call.at > self.within:
                continue
            if any(read(call, "result", key) == ABSENT for key in self.needs):
                continue
            if (truth := self.where(moment, call, outer) if self.where else True) is not False:
                found.append((call, truth))
        return found

    def returned(self, moment, outer):
        """The calls that returned, with None for each that may yet, or that may match."""
        waited_for = ("running", "unknown") if self.where or self.within is not None else ()
        calls = [call for call in moment.calls if call.status in ("returned", *waited_for)]
        return [
            call if truth and call.status == "returned" else None
            for call, truth in self.membership(moment, outer, calls)
        ]

    def history(self, moment, outer=None):
        return None if None in (calls := self.returned(moment, outer)) else calls

    def first(self, moment, outer=None):
        return (self.returned(moment, outer) or [None])[0]

    def last(self, moment, outer=None):
        return (self.returned(moment, outer) or [None])[-1]

    def called(self, moment, outer=None):
        found = self.membership(moment, outer, [call for call in moment.calls if call.status != "not_run"])
        return True if any(truth and call.status == "returned" for call, truth in found) else None if found else False

    def charged(self, moment, outer):
        found = self.membership(moment, outer, [*moment.calls, moment.proposed])
        return [call for call, _ in found] if all(truth for _, truth in found) else None

    def calls(self, moment, outer=None):
        return None if (calls := self.charged(moment, outer)) is None else len(calls)

    def total(self, moment, outer=None, signed=False):
        if (calls := self.charged(moment, outer)) is None:
            return None
        terms = [call.args.get("n") for call in calls]
        if any(kind(term) != "number" or (term < 0 and not signed) for term in terms):
            return None
        return sum(map(exact, terms))

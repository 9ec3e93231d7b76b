"""Answers a selection from the calls that its lookup finds.

Whether a call is in a selection is true, false or unknown. The answer is known if no unknown call could change it:

    called          true once one is in, and false if all are out
    first, last     the nearest call that is not out, which must be in
    history         all that are in, if none is unknown; and so for calls and total, with the proposed call
"""

import heapq
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from ...model import expressions as ex
from ..frames import Frame, Lookup, Reader, Test
from ..past import (
    MAX_WINDOW_DAYS,
    MICROSECONDS,
    UNREADABLE,
    CallLookup,
    CallRecord,
    PastAnswer,
    PastCalls,
    PastReader,
    Sums,
    call_time,
    call_value,
    key_of,
    lacks,
    microseconds,
)
from ..values import EXACT_FLOATS, WITHHELD, Amount, amount, entry, every, find, for_rules
from ..work import WorkLimitExceeded
from .planning import conjuncts, plan_selection
from .recording import recorded

_LONGEST_WINDOW = MAX_WINDOW_DAYS * 24 * 60 * 60 * MICROSECONDS
_DOUBTS = {
    "running": "could be changed by a call that has not ended",
    "unknown": "could be changed by a call whose outcome is unknown",
    "raised": "could be changed by a call that failed, which may have taken effect",
}


class Compilers(NamedTuple):
    """The evaluator's functions, which compile the expressions inside a selection."""

    reader: Callable[[ex.Expression], Reader]
    lookup: Callable[[ex.Expression], Lookup]
    test: Callable[[ex.Expression], Test]


class _Search(NamedTuple):
    """One verdict's lookup. No call can be in the selection for sure unless it is `decidable`."""

    past: PastReader
    calls: PastCalls
    lookup: CallLookup
    decidable: bool


class _Unknown(Exception):
    """The answer is unknown, for the reason that is given."""


def compile_selection(node: ex.Selected, compilers: Compilers) -> Lookup:
    return recorded(node, _Selection(node, compilers).answer)


def calls_in_selection(node: ex.Selected, compilers: Compilers, frame: Frame) -> Iterator[CallRecord]:
    """The past calls that the node's value is made of, for a person to see. It stops at the first that is in doubt."""
    with suppress(_Unknown, WorkLimitExceeded):
        yield from _Selection(node, compilers).calls(frame)


class _Selection:
    """A compiled selection."""

    def __init__(self, node: ex.Selected, compilers: Compilers) -> None:
        reader, lookup, test = compilers
        self._node, plan = node, plan_selection(node, lambda closed: reader(closed)(Frame()))
        self._index, self._exact = plan.index, plan.exact
        self._keys, self._guards = list(map(reader, plan.keys)), list(map(test, plan.guards))
        self._bound = plan.bound and (plan.bound[0], reader(plan.bound[1]))
        self._starts = [(operator, reader(start)) for operator, start in plan.starts]
        self._required = [(lookup(whole), reader(part)) for whole, part in map(ex.children, plan.required)]
        self._where = None if node.where is None else test(node.where)
        self._within = node.within and reader(node.within)
        self._window = None if self._index.window is None else self._window_length(Frame())
        self._holds_of_proposed = all(map(_is_reflexive, conjuncts(node.where)))
        self._steps = sum(1 for _ in ex.walk(node))
        self._counts = node.function in ("calls", "total")
        self._from: Callable[[_Search | None, Frame], Any] = {
            "history": self._history,
            "first": self._nearest,
            "last": self._nearest,
            "called": self._called,
            "calls": self._sum,
            "total": self._sum,
        }[node.function]

    def answer(self, frame: Frame) -> PastAnswer:
        try:
            return PastAnswer(self._from(self._search_from(frame), frame))
        except _Unknown as unknown:
            return PastAnswer(WITHHELD, str(unknown))

    def calls(self, frame: Frame) -> Iterator[CallRecord]:
        function = self._node.function
        found = self._in_order(self._search_from(frame), frame, newest_first=function != "first")
        return islice(found, 1) if function in ("first", "last", "called") else found

    def _search_from(self, frame: Frame) -> _Search | None:
        since = self._window_start(frame) if self._within else None
        search: _Search | None = frame.with_item(WITHHELD, lambda inner: self._search(inner, since))
        return search

    def _window_length(self, frame: Frame) -> int | None:
        """In microseconds."""
        window = amount(self._within and self._within(frame))
        return None if window is None or window < 0 else microseconds(window)

    def _window_start(self, frame: Frame) -> int:
        if (window := self._window or self._window_length(frame)) is None:
            raise _Unknown("has a window that is missing, negative or not a number")
        if self._node.across and window > _LONGEST_WINDOW:
            raise WorkLimitExceeded(f"its window is more than {MAX_WINDOW_DAYS} days, the limit across threads")
        if frame.now is None:
            raise _Unknown("has a window, and the time is not known")
        return microseconds(frame.now) - window

    def _search(self, frame: Frame, since: int | None) -> _Search | None:
        """None if `where:` is false whatever the call."""
        past = frame.past
        assert past is not None and past.calls is not None
        if (guarded := every(guard(frame) for guard in self._guards) if self._guards else True) is False:
            return None
        shape, key = key_of([read(frame) for read in self._keys])
        decidable, bound = bool(guarded), None
        if UNREADABLE in shape:
            # No entry has this shape, so all come as doubts.
            shape, key, decidable = "-", "", False
        if self._bound:
            limit = amount(self._bound[1](frame))
            bound, decidable = (None, False) if limit is None else ((self._bound[0], limit), decidable)
        for operator, read in self._starts:
            if (start := amount(read(frame))) is None:
                decidable = False
            else:
                least = math.ceil(start * MICROSECONDS) if operator == ">=" else math.floor(start * MICROSECONDS) + 1
                since = least if since is None else max(since, least)
        if self._node.across and frame.audience is None:
            raise _Unknown("reads other threads, and it is not known whose calls count")
        # In a coalition's run a member's own rules count only its own calls.
        actor = past.agent if self._counts and past.member and frame.tally is not frame.shared else None
        others = frame.audience if self._node.across else None
        lookup = CallLookup(self._index, shape, key, past.thread, actor, others, since, bound)
        return _Search(past, past.calls, lookup, decidable)

    # One method for each function. They give its value, or raise `_Unknown`.

    def _history(self, search: _Search | None, frame: Frame) -> list[Any]:
        return [call_value(call) for call in self._in_order(search, frame, newest_first=False)]

    def _nearest(self, search: _Search | None, frame: Frame) -> Any:
        if (call := next(self._in_order(search, frame, newest_first=self._node.function == "last"), None)) is None:
            raise _Unknown("is missing, as no such call has returned")
        return find(call_value(call), self._node.keys)

    def _called(self, search: _Search | None, frame: Frame) -> bool:
        if search is None:
            return False
        doubt = None
        for call in search.calls.matches(search.lookup, newest_first=True):
            try:
                if self._is_in(search, frame, call):
                    return True
            except _Unknown as unknown:
                if not search.decidable:
                    raise
                doubt = unknown
        if doubt:
            raise doubt
        return any(self._is_in(search, frame, call) for call in search.calls.doubts(search.lookup, newest_first=True))

    def _sum(self, search: _Search | None, frame: Frame) -> Amount:
        if search is None:
            return 0
        calls, lookup, node = search.calls, search.lookup, self._node
        indexed = calls.sums(lookup) if self._exact and search.decidable else None
        sums, streams = indexed or Sums(), [calls.doubts] if indexed else [calls.doubts, calls.matches]
        for stream in streams:
            for call in stream(lookup, newest_first=True):
                sums = sums.plus(self._term(call.args)) if self._is_in(search, frame, call) else sums
        if (
            frame.tool
            and self._index.covers(frame.tool)
            and not search.past.in_flight
            and self._is_proposed_in(search, frame)
        ):
            sums = sums.plus(self._term(frame.args))
        if node.function == "calls":
            return sums.calls
        if sums.unreadable:
            raise _Unknown("takes in an amount that is erased, missing or not a number")
        if sums.negative and not node.signed:
            raise _Unknown("takes in a negative amount, which only a total with `signed: true` may")
        return sums.net

    def _term(self, args: Any) -> Sums:
        return Sums.of(amount(entry(args, self._node.argument)) if self._node.argument else 0)

    def _in_order(self, search: _Search | None, frame: Frame, *, newest_first: bool) -> Iterator[CallRecord]:
        if search is None:
            return iter(())
        streams = [
            each(search.lookup, newest_first=newest_first) for each in (search.calls.matches, search.calls.doubts)
        ]
        merged = heapq.merge(*streams, key=attrgetter("index"), reverse=newest_first)
        return (call for call in merged if self._is_in(search, frame, call))

    def _is_in(self, search: _Search, frame: Frame, call: CallRecord) -> bool:
        """Whether a call that the lookup found is in the selection. Raises `_Unknown` if it may be."""
        past, sure = search.past, self._index.statuses.get(call.status)
        past.scan()
        if sure is None or (call.id == past.in_flight and call.status == "running" and not self._counts):
            return False
        if (truth := self._holds(frame, call._replace(status="running") if self._counts else call)) is False:
            return False
        if not sure:
            raise _Unknown(_DOUBTS[call.status])
        if truth is None:
            earlier = "a call that was erased" if call.erased else "an earlier call"
            which = earlier if search.decidable else "this call's values"
            raise _Unknown(f"has a `where:` that cannot be judged for {which}")
        if self._within and call.at is None:
            raise _Unknown("has a window, and the time of an earlier call is not known")
        return True

    def _is_proposed_in(self, search: _Search, frame: Frame) -> bool:
        if self._holds_of_proposed and search.decidable:
            return True
        past, at, user, tenant = search.past, call_time(frame.now), for_rules(frame.user), for_rules(frame.tenant)
        call = CallRecord(
            "",
            frame.tool or "",
            frame.args,
            EXACT_FLOATS - 1,
            "running",
            None,
            at,
            past.agent,
            user,
            tenant,
            past.thread,
        )
        if (truth := self._holds(frame, call)) is None:
            raise _Unknown("has a `where:` that cannot be judged for this call")
        return truth

    def _holds(self, frame: Frame, call: CallRecord) -> bool | None:
        if self._where is None:
            return True
        frame.work.spend(self._steps)
        value = call_value(call)
        if self._required and frame.with_item(value, self._lacks_a_field):
            return False
        truth: bool | None = frame.with_item(value, self._where)
        return truth

    def _lacks_a_field(self, frame: Frame) -> bool:
        return any(lacks(whole(frame), part(frame)) for whole, part in self._required)


def _is_reflexive(node: ex.Expression) -> bool:
    """Whether it is like `it.args.x == args.x`, which the proposed call meets if its value can be read."""
    match node:
        case ex.Compare("==", ex.Field("it", path, 0), ex.Field(root, keys)) | ex.Compare(
            "==", ex.Field(root, keys), ex.Field("it", path, 0)
        ):
            return root in ("args", "user", "tenant") and path == (root, *keys)
    return False

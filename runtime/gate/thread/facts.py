"""The facts of one thread, and how far a tool's report or a run's starting values may change them."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cc2.compiler.semantics import Belief, FactValue, Truth, apply_changes

from .events import CallEnded, CallStarted

Changes = Mapping[str, FactValue]


@dataclass(slots=True)
class _OpenCall:
    """A call that can change facts and has not ended for good.

    `before` has those facts as it found them. `others` has each fact and direction in which something else could have
    moved them since.
    """

    before: Changes
    others: set[tuple[str, bool]] = field(default_factory=set)
    cut_off: bool = False


class ThreadFacts:
    """The current value of each fact on a thread.

    The methods named after events return the changes that the event causes, and `apply` makes them.
    """

    def __init__(self, initial: Mapping[str, Truth]) -> None:
        self.truths = dict(initial)
        self.beliefs: dict[str, Belief] = {}
        # The facts that a call, a move or a person has affected, and the starting values given before that.
        self._decided: set[str] = set()
        self._given: dict[str, FactValue] = {}
        self._open: dict[str, _OpenCall] = {}

    def value(self, name: str) -> FactValue:
        return self.beliefs.get(name, self.truths.get(name))

    def apply(self, changes: Changes) -> None:
        apply_changes(changes, self.truths, self.beliefs)

    def trial_copy(self) -> "ThreadFacts":
        """A copy on which `in_flight` and `apply` can be tried."""
        other = copy.copy(self)
        other.truths, other.beliefs, other._decided = dict(self.truths), dict(self.beliefs), set(self._decided)
        return other

    def to_json(self) -> dict[str, Any]:
        return {
            "values": {name: self.value(name) for name in self.truths},
            "decided": sorted(self._decided),
            "given": self._given,
            "open": {name: [call.before, sorted(call.others), call.cut_off] for name, call in self._open.items()},
        }

    def restore(self, data: Mapping[str, Any]) -> None:
        """Takes the values that `to_json` gave."""
        self.apply(data["values"])
        self._decided, self._given = set(data["decided"]), data["given"]
        for name, (before, others, cut_off) in data["open"].items():
            self._open[name] = _OpenCall(before, set(map(tuple, others)), cut_off)

    def unknown_after(self, call: CallStarted) -> dict[str, FactValue]:
        """The facts that the call could have changed, each as unknown."""
        return {name: None for name, value in _directions(call) if self.truths.get(name) is not value}

    def changes_beside(self, call_id: str) -> set[tuple[str, bool]]:
        record = self._open.get(call_id)
        return set() if record is None or record.cut_off else set(record.others)

    def undone_by(self, given: Changes) -> list[str]:
        """The decided facts for which these starting values are neither the present ones nor the thread's own start."""
        return [
            name
            for name, value in given.items()
            if name in self._decided
            and not _same(value, self.value(name))
            and not (name in self._given and _same(value, self._given[name]))
        ]

    def run_started(self, given: Changes) -> Changes:
        # A run with such values is refused, but a stored thread may hold one. Either side could be the right one.
        changes: dict[str, FactValue] = {
            name: _disputed(self.value(name), given[name]) for name in self.undone_by(given)
        }
        for name, value in given.items():
            if name not in self._decided:
                changes[name] = self._given[name] = value
            elif not _same(value, self._given.get(name)):
                self._given.pop(name, None)
        return changes

    def call_started(self, call: CallStarted, open_calls: Mapping[str, CallStarted]) -> None:
        directions = _directions(call)
        running = (name for name, record in self._open.items() if name != call.id and not record.cut_off)
        others = {way for name in running if name in open_calls for way in _directions(open_calls[name])}
        self._note_concurrent_changes(directions, call.id)
        self._open[call.id] = _OpenCall({name: self.value(name) for name, _ in directions}, others)

    def in_flight(self, call: CallStarted) -> Changes:
        """What is known of a call that has not ended when something else happens."""
        self._decided.update(call.could_set, call.could_clear)
        return {name: _accepted_value(call, name, self.value(name), None) for name in self.unknown_after(call)}

    def call_ended(self, call: CallStarted, event: CallEnded) -> Changes:
        record = self._open.pop(call.id, None) or _OpenCall({})
        reported = event.changes
        if event.ending == "returned" and not record.cut_off:
            # Threads in the first stored format do not list a fact that could have gone either way unreported.
            reported = {name: None for name in call.could_set if name in call.could_clear} | dict(reported)
        changes = {}
        for name, value in reported.items():
            changed_by_another = any((name, way) in record.others for way in (True, False) if way is not value)
            if changed_by_another and record.cut_off:
                # Nobody knows whether this call or the other came last.
                continue
            now = self.value(name)
            before = now if changed_by_another or _same(value, now) else record.before.get(name, now)
            changes[name] = _accepted_value(call, name, before, value)
            if not _same(value, before) or name in (call.could_set if value else call.could_clear):
                self._decided.add(name)
        if event.ending != "returned":
            self._decided.update(call.could_set, call.could_clear)
        if event.ending == "cut_off":
            self._open[call.id], record.cut_off = record, True
        elif not record.cut_off:
            self._note_concurrent_changes(_directions(call), call.id)
        return changes

    def external_change(self, changes: Changes) -> Changes:
        """The changes of an opponent's move or a person's answer, which are accepted as given."""
        self._decided.update(changes)
        ways = [(name, way) for name, value in changes.items() for way in (True, False) if value is not (not way)]
        self._note_concurrent_changes(ways, None)
        return changes

    def _note_concurrent_changes(self, directions: Iterable[tuple[str, bool]], source: str | None) -> None:
        for identity, record in self._open.items():
            if identity != source:
                record.others.update(directions)


def is_declared(before: FactValue, after: FactValue, *, may_rise: bool, may_fall: bool) -> bool:
    """Whether a fact may go from one value to the other."""
    rise = _rank(after) - _rank(before)
    return rise == 0 or (may_rise if rise > 0 else may_fall)


def _accepted_value(call: CallStarted, name: str, before: FactValue, value: FactValue) -> FactValue:
    """The value that a fact takes when a call reports this one.

    A report against the declared direction leaves the fact disputed, and an unknown against it changes nothing. From a
    `may_set` tool, false can mean "it is not so" or "I did not set it". Either reading could allow wrongly.
    """
    if is_declared(before, value, may_rise=name in call.could_set, may_fall=name in call.could_clear):
        return value
    return before if value is None else _disputed(before, value)


def _directions(call: CallStarted) -> list[tuple[str, bool]]:
    return [(name, True) for name in call.could_set] + [(name, False) for name in call.could_clear]


def _disputed(before: FactValue, reported: FactValue) -> FactValue:
    return _held(before), _held(reported)


def _held(value: FactValue) -> bool | float | None:
    return value[0] if isinstance(value, tuple | list) else value


def _rank(value: FactValue) -> float:
    """False is below every belief, and true above."""
    if isinstance(held := _held(value), bool):
        return 2 if held else -1
    return 0.5 if held is None else held


def _same(one: FactValue, other: FactValue) -> bool:
    return _rank(one) == _rank(other) and isinstance(one, tuple | list) == isinstance(other, tuple | list)

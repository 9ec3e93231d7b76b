"""A thread's history in memory: the state that its events add up to under one set of rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from cc2.compiler.semantics import FactValue, nulls_withheld

from ..gate import CallEnded, CallStarted, CoalitionGate, CoalitionState, Event, Gate, Moved, RunStarted, ThreadState
from .steps import StepRecord


class Gates(Protocol):
    """The gate of an agent, or the gates of a coalition and its members."""

    @property
    def team(self) -> CoalitionGate | None: ...

    def gate(self, actor: str | None = None) -> Gate: ...


class ThreadHistory:
    """The facts, totals and open calls of a thread. Advance it by each event once that has been committed."""

    def __init__(self, gates: Gates, events: Iterable[Event] = ()) -> None:
        self._gates = gates
        self.team: CoalitionState | None = None if gates.team is None else gates.team.state()
        self._overall = None if self.team is None else self.team.overall
        self.unknown = UnknownCalls()
        self.advance(events)

    @property
    def overall(self) -> ThreadState:
        """The state with every fact that the caller can see. It is built on first use, as many runs make no call."""
        if self._overall is None:
            self._overall = self._gates.gate().state()
        return self._overall

    def facts(self) -> dict[str, bool | None]:
        return dict(self._gates.gate().tracked.facts if self._overall is None else self._overall.for_judging().facts)

    def of(self, actor: str | None) -> ThreadState:
        """The state as that member of a coalition sees it."""
        return self.overall if self.team is None or actor is None else self.team.of(actor)

    def advance(self, events: Iterable[Event]) -> None:
        for event in events:
            self.unknown.advance(event, self.overall.open_calls)
            (self.team or self.overall).advance(event)

    def ending(self, start: CallStarted, step: StepRecord | None) -> Event | None:
        """The event that brings an open call up to date with its stored step, if it needs one."""
        doubts = self.overall.unknown_after(start)
        if step is None or step.state == "cancelled":
            return CallEnded(id=start.id, ending="raised", changes=doubts)
        if step.state == "unknown" and not self.unknown.is_open(start.id):
            return CallEnded(id=start.id, ending="cut_off", changes=doubts)
        if step.state not in ("returned", "not_run"):
            return None
        changes = {**step.notes.facts_before, **(step.facts if step.state == "returned" else {})}
        if self.unknown.is_open(start.id):
            # A settlement fills in what is still in doubt, unless something since may have made it otherwise.
            changes = {
                name: value
                for name, value in changes.items()
                if self.overall.facts.get(name) is None and not self.unknown.overtaken(start.id, name, value)
            }
        ending = CallEnded(id=start.id, result=nulls_withheld(step.result), changes=changes)
        return self.uncontested(ending if step.state == "returned" else replace(ending, ending="raised", result=None))

    def uncontested(self, event: CallEnded) -> CallEnded:
        """The event, with each fact unknown that an unsettled call could still turn the other way.

        A function that has timed out may go on. A repeatable tool's later answer replaces its earlier one.
        """
        if not (event.changes and self.unknown):
            return event
        own = self.overall.open_calls[event.id]
        replaces = self._gates.gate(own.actor if self.team else None).capability(own.tool).repeatable
        rivals = [
            call for call in self.unknown.unsettled() if call.id != own.id and not (replaces and call.tool == own.tool)
        ]
        changes = {
            name: None if any(_could_undo(call, name, value) for call in rivals) else value
            for name, value in event.changes.items()
        }
        return replace(event, changes=changes)

    def without(self, events: list[Event], call: str) -> "ThreadHistory":
        """The history as if that open call had not started, to judge its restart without charging it twice."""
        start = self.overall.open_calls[call]
        del events[max(position for position, event in enumerate(events) if event == start)]
        return ThreadHistory(self._gates, events)


@dataclass
class _UnknownCall:
    """A call of unknown outcome. `since` has each (fact, value) that a later call or move may have brought about."""

    start: CallStarted
    open: bool
    since: set[tuple[str, bool]] = field(default_factory=set)


class UnknownCalls:
    """The calls on a thread whose outcome is, or lately was, unknown.

    A settled call is kept until the next run starts, as the present run may have been told only of the doubt.
    """

    def __init__(self) -> None:
        self._calls: dict[str, _UnknownCall] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def advance(self, event: Event, open_calls: Mapping[str, CallStarted]) -> None:
        """`open_calls` are the thread's, before this event."""
        if isinstance(event, CallEnded) and event.id in open_calls:
            # Reads stored data: the first release ended a call as `timed_out`, which leaves nothing to settle.
            if event.ending in ("cut_off", "timed_out"):
                self._calls[event.id] = _UnknownCall(open_calls[event.id], open=event.ending == "cut_off")
            elif event.id in self._calls:
                self._calls[event.id].open = False
        elif isinstance(event, RunStarted):
            self._calls = {name: call for name, call in self._calls.items() if call.open}
        elif self._calls and isinstance(event, CallStarted | Moved):
            for call in self._calls.values():
                call.since |= _possible_changes(event)

    def is_open(self, call_id: str) -> bool:
        return call_id in self._calls and self._calls[call_id].open

    def unsettled(self) -> list[CallStarted]:
        return [call.start for call in self._calls.values() if call.open]

    def of_tool(self, tool: str) -> list[str]:
        """Their ids, oldest first."""
        return [name for name, call in self._calls.items() if call.start.tool == tool]

    def overtaken(self, call_id: str, fact: str, value: FactValue) -> bool:
        """Whether anything after that call could have turned the fact away from this value."""
        return any(value is not turned and (fact, turned) in self._calls[call_id].since for turned in (True, False))


def _possible_changes(event: CallStarted | Moved) -> set[tuple[str, bool]]:
    if isinstance(event, Moved):
        return {(name, value) for name in event.changes for value in (True, False)}
    return {(name, True) for name in event.could_set} | {(name, False) for name in event.could_clear}


def _could_undo(call: CallStarted, fact: str, value: FactValue) -> bool:
    """Whether the call could turn the fact away from this value."""
    return (value is not True and fact in call.could_set) or (value is not False and fact in call.could_clear)

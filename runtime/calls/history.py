"""A thread's history in memory: the state that its events add up to under one set of rules."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from ..gate.coalitions import CoalitionGate, CoalitionState
from ..gate.gate import Gate
from ..gate.thread.events import CallEnded, CallStarted, Event
from ..gate.thread.state import ThreadState
from .steps import StepRecord
from .unknown_calls import UnknownCalls, could_undo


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
        """Has every fact that the run can see. A run that makes no call never needs it."""
        if self._overall is None:
            self._overall = self._gates.gate().state()
        return self._overall

    def facts(self) -> dict[str, bool | None]:
        return dict(self._gates.gate().tracked.facts if self._overall is None else self._overall.at_rest().facts)

    def of(self, actor: str | None) -> ThreadState:
        return self.overall if self.team is None or actor is None else self.team.of(actor)

    def advance(self, events: Iterable[Event]) -> None:
        for event in events:
            self.unknown.advance(event, self.overall.open_calls)
            (self.team or self.overall).advance(event)

    def ending(self, start: CallStarted, step: StepRecord | None) -> Event | None:
        """The event that brings an open call up to date with its stored step, if it needs one."""
        doubts = self.overall.doubts(start)
        if step is None or step.state == "cancelled":
            return CallEnded(id=start.id, ending="raised", changes=doubts)
        if step.state == "unknown" and not self.unknown.is_open(start.id):
            return CallEnded(id=start.id, ending="cut_off", changes=doubts)
        if step.state not in ("returned", "not_run"):
            return None
        news = {**step.notes.facts_before, **(step.facts if step.state == "returned" else {})}
        if self.unknown.is_open(start.id):
            # A settlement fills in what is still in doubt, unless something since may have made it otherwise.
            news = {
                name: value
                for name, value in news.items()
                if self.overall.facts.get(name) is None and not self.unknown.overtaken(start.id, name, value)
            }
        ending = CallEnded(id=start.id, result=step.result, changes=news)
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
            name: None if any(could_undo(call, name, value) for call in rivals) else value
            for name, value in event.changes.items()
        }
        return replace(event, changes=changes)

    def without(self, events: list[Event], call: str) -> "ThreadHistory":
        """The history as if that open call had not started, to judge its restart without charging it twice."""
        start = self.overall.open_calls[call]
        del events[max(position for position, event in enumerate(events) if event == start)]
        return ThreadHistory(self._gates, events)

"""A thread's events, and what they amount to under one pin. Only the run that holds the thread appends to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, select

from ..gate.coalitions import CoalitionState
from ..gate.thread.events import CallEnded, CallStarted, Event, event_from_json, event_to_json
from ..gate.thread.state import ThreadState
from ..runs.pins import Pin
from ..runs.stored.encrypted import event_text, event_value
from ..runs.stored.rows import find_step
from ..store.keys import Key
from ..store.run_tables import EVENTS
from ..store.statements import Statement, insert_row
from ..store.transactions import Transaction
from .steps import StepRecord
from .unknown_calls import UnknownCalls, could_undo

APPEND_EVENT = insert_row(EVENTS)
_SINCE = Statement(
    select(EVENTS.c.event)
    .where(EVENTS.c.thread == bindparam("thread"), EVENTS.c.position >= bindparam("position"))
    .order_by(EVENTS.c.position)
)


def thread_events(tx: Transaction, thread: str, *, since: int = 0) -> list[Event]:
    return [event_from_json(event_value(tx, row.event)) for row in tx.all(_SINCE, thread=thread, position=since)]


class ThreadHistory:
    def __init__(self, pin: Pin, thread: str, events: Iterable[Event] = ()) -> None:
        self._pin = pin
        self.thread = thread
        self.team: CoalitionState | None = None if pin.team is None else pin.team.state()
        self._overall = None if self.team is None else self.team.overall
        self.unknown = UnknownCalls()
        self.advance(events)

    @property
    def overall(self) -> ThreadState:
        """Has every fact that the run can see. A run that makes no call never needs it."""
        if self._overall is None:
            self._overall = self._pin.gate().state()
        return self._overall

    def facts(self) -> dict[str, bool | None]:
        return dict(self._pin.gate().tracked.facts if self._overall is None else self._overall.at_rest().facts)

    def of(self, actor: str | None) -> ThreadState:
        return self.overall if self.team is None or actor is None else self.team.of(actor)

    def advance(self, events: Iterable[Event]) -> None:
        for event in events:
            self.unknown.advance(event, self.overall.open_calls)
            (self.team or self.overall).advance(event)

    def catch_up(self, tx: Transaction) -> None:
        self.advance(thread_events(tx, self.thread, since=self.overall.position))

    def rows(self, events: Sequence[Event], key: Key | None) -> list[dict[str, Any]]:
        """For `APPEND_EVENT`. Advance by the same events once they have been committed."""
        return [
            {"thread": self.thread, "position": position, "event": event_text(event_to_json(event), key)}
            for position, event in enumerate(events, self.overall.position)
        ]

    def loose_ends(self, tx: Transaction) -> list[Event]:
        """What has become of the calls that the history leaves open: cut off, settled, or given up with their run."""
        endings = (self.ending(start, find_step(tx, start.id)) for start in self.overall.open_calls.values())
        return [ending for ending in endings if ending is not None]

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
        replaces = self._pin.gate(own.actor if self.team else None).capability(own.tool).repeatable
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
        return ThreadHistory(self._pin, self.thread, events)

"""Loads and saves the events of a thread. Only the run that holds a thread appends to its history."""

import json
from collections.abc import Sequence

from cc2.compiler.semantics import WITHHELD_JSON
from cc2.runtime.calls import ThreadHistory, dumps
from cc2.runtime.gate import CallEnded, CallRestarted, CallStarted, Event, event_from_json, event_to_json
from cc2.runtime.store import Key, Transaction
from cc2.runtime.store.repositories import threads
from cc2.runtime.store.repositories.threads import EventRow

from .encrypted import column_value
from .steps import find_steps

# Facts and costs stay in clear, so that a dashboard or a publish can follow a thread without its key.
_ENCRYPTED_FIELDS = ("arguments", "input", "result", "text")
# What a process that lacks the key reads, by the kind of event.
_UNREADABLE = {"call_started": "input", "call_ended": "result", "said": "text"}


def thread_events(tx: Transaction, thread: str, *, since: int = 0) -> list[Event]:
    return [decode_event(tx, row) for row in threads.events(tx, thread, since=since)]


def event_rows(thread: str, history: ThreadHistory, events: Sequence[Event], key: Key | None) -> list[EventRow]:
    """The rows that append the events to the history. Advance the history by the events once those are committed."""
    if not events:
        return []
    return [_row(thread, at, event, history, key) for at, event in enumerate(events, history.overall.position)]


def missing_endings(tx: Transaction, history: ThreadHistory) -> list[Event]:
    """The events that end the history's open calls, if they have since been cut off, settled or cancelled."""
    open_calls = history.overall.open_calls
    stored = {step.id: step for step in find_steps(tx, open_calls)}
    endings = (history.ending(start, stored.get(start.id)) for start in open_calls.values())
    return [ending for ending in endings if ending is not None]


def decode_event(tx: Transaction, row: EventRow) -> Event:
    fields = json.loads(row.event)
    if "encrypted" in fields:
        fields.update(column_value(tx, fields.pop("encrypted")) or {_UNREADABLE[fields["is"]]: WITHHELD_JSON})
    if row.at is not None:
        fields["at"] = row.at
    return event_from_json(fields)


def _row(thread: str, position: int, event: Event, history: ThreadHistory, key: Key | None) -> EventRow:
    fields = event_to_json(event)
    at = fields.pop("at", None)
    if key is not None and (private := {name: fields.pop(name) for name in _ENCRYPTED_FIELDS if name in fields}):
        fields["encrypted"] = key.encrypt_text(dumps(private))
    start = history.overall.open_calls.get(event.id) if isinstance(event, CallEnded | CallRestarted) else event
    call, agent, tool = (start.id, start.actor, start.tool) if isinstance(start, CallStarted) else (None, None, None)
    callers = "/".join(start.callers) if isinstance(start, CallStarted) else ""
    return EventRow(thread, position, dumps(fields), fields["is"], call, agent, tool, at, callers or None)

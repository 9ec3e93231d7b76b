"""Loads and saves the events of a thread. Only the run that holds a thread appends to its history."""

import json
from collections.abc import Sequence

from cc2.runtime.calls import ThreadHistory, dumps
from cc2.runtime.gate import Event, event_from_json, event_to_json
from cc2.runtime.store import Key, Transaction
from cc2.runtime.store.repositories import threads
from cc2.runtime.store.repositories.threads import EventRow

from .encrypted import column_value
from .steps import find_steps

# Facts and costs stay in clear, so that a dashboard or a publish can follow a thread without its key.
_ENCRYPTED_FIELDS = ("arguments", "input", "result")


def thread_events(tx: Transaction, thread: str, *, since: int = 0) -> list[Event]:
    return [_decode(tx, text) for text in threads.events(tx, thread, since=since)]


def event_rows(thread: str, history: ThreadHistory, events: Sequence[Event], key: Key | None) -> list[EventRow]:
    """The rows that append the events to the history. Advance the history by the events once those are committed."""
    return [EventRow(thread, at, _encode(event, key)) for at, event in enumerate(events, history.overall.position)]


def missing_endings(tx: Transaction, history: ThreadHistory) -> list[Event]:
    """The events that end the history's open calls, if they have since been cut off, settled or cancelled."""
    open_calls = history.overall.open_calls
    stored = {step.id: step for step in find_steps(tx, open_calls)}
    endings = (history.ending(start, stored.get(start.id)) for start in open_calls.values())
    return [ending for ending in endings if ending is not None]


def _encode(event: Event, key: Key | None) -> str:
    fields = event_to_json(event)
    if key is not None and (private := {name: fields.pop(name) for name in _ENCRYPTED_FIELDS if name in fields}):
        fields["encrypted"] = key.encrypt_text(dumps(private))
    return dumps(fields)


def _decode(tx: Transaction, text: str) -> Event:
    fields = json.loads(text)
    if "encrypted" in fields:
        fields.update(column_value(tx, fields.pop("encrypted")) or {})
    return event_from_json(fields)

"""Loads a thread's history from its snapshot and the events since, and makes the next snapshot when one is due."""

from contextlib import suppress

from cc2.runtime.calls import ThreadHistory, dumps
from cc2.runtime.store import Key, KeyUnavailable, Transaction
from cc2.runtime.store.repositories import snapshots
from cc2.runtime.store.repositories.snapshots import SnapshotRow

from ..pins import Pin
from .encrypted import column_text, column_value
from .history import decode_event, thread_events
from .threads import thread_key

EVENTS_PER_SNAPSHOT = 64
# Raise it when `ThreadState` holds other things, or folds an event another way. Older snapshots are then passed over.
_FORMAT = 1


def caught_up(tx: Transaction, pin: Pin, history: ThreadHistory) -> ThreadHistory:
    """The history with the events that it lacks or, if those are many, one that starts from the snapshot."""
    since = history.overall.position
    if not history.takes_snapshots:
        history.advance(thread_events(tx, history.thread, since=since))
        return history
    least = since + EVENTS_PER_SNAPSHOT
    snapshot, rows = snapshots.with_later_events(tx, history.thread, pin.name, _plan(pin), least=least, since=since)
    if snapshot is not None:
        history = ThreadHistory.from_snapshot(pin, history.thread, column_value(tx, snapshot.state))
    history.advance(decode_event(tx, row) for row in rows)
    return history


def short_history(tx: Transaction, pin: Pin, thread: str, *, most_events: int) -> ThreadHistory | None:
    """The thread's history, unless that takes reading more events, or a key that this process lacks."""
    with suppress(KeyUnavailable):
        thread_key(tx, thread)
        history = ThreadHistory(pin, thread=thread)
        plan = _plan(pin) if history.takes_snapshots else ""
        if snapshots.count_later_events(tx, thread, pin.name, plan) <= most_events:
            return caught_up(tx, pin, history)
    return None


def due_snapshot(pin: Pin, history: ThreadHistory, key: Key | None, *, periods: int = 1) -> SnapshotRow | None:
    """A snapshot of the history as it stands, if the last is that many periods old and one can be taken."""
    position = history.overall.position
    if position - history.snapshot_position < periods * EVENTS_PER_SNAPSHOT or (state := history.snapshot()) is None:
        return None
    return SnapshotRow(history.thread, pin.name, _plan(pin), position, column_text(dumps(state), key))


def _plan(pin: Pin) -> str:
    return " ".join([str(_FORMAT), *(each.actor().digest for each in (pin, *pin.callees.values()))])

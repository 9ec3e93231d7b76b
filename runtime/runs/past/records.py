"""Reads calls back from the events with which they began and ended."""

import json
from collections.abc import Collection
from typing import NamedTuple

from cc2.compiler.semantics import CallRecord, microseconds
from cc2.runtime.calls import SecretMasker, dumps, ending_of
from cc2.runtime.gate import CallEnded, CallRestarted, CallStarted
from cc2.runtime.observability import Redactor
from cc2.runtime.store import Transaction, hashing
from cc2.runtime.store.repositories import call_events, secrets
from cc2.runtime.store.repositories.threads import EventRow

from ..stored import decode_event, find_steps, thread_secrets

_UNDER_WAY = ("running", "interrupted", "waiting", "approved")


class StoredCall(NamedTuple):
    """A call, and the position of its start among its thread's events.

    It is `superseded` if it has since restarted, and so counts at a later position.
    """

    record: CallRecord
    position: int
    superseded: bool = False

    @property
    def place(self) -> tuple[str, int]:
        return self.record.thread, self.position

    @property
    def is_open(self) -> bool:
        return self.record.status in ("running", "unknown")

    def ended(self, event: CallEnded) -> "StoredCall":
        return self._replace(record=self.record._replace(status=event.status, result=event.result))

    def restarted(self, event: CallRestarted, position: int) -> "StoredCall":
        assert event.at is not None
        return StoredCall(self.record._replace(at=event.at, index=microseconds(event.at)), position)

    def erased_row(self, alias_key: str) -> EventRow:
        """The event that stands for it once it is erased: when it was made, by which agent, and how it ended."""
        record, kind = self.record, call_events.ERASED_CALL
        thread = hashing.thread_alias(record.thread, alias_key)
        identity = call_events.erased_call_id(thread, self.position)
        text, callers = dumps({"is": kind, "status": record.status}), "/".join(record.callers) or None
        return EventRow(thread, self.position, text, kind, identity, record.agent, record.tool, record.at, callers)

    def without_values(self) -> "StoredCall":
        return self._replace(record=self.record._replace(args={}, result=None, user=None, tenant=None, erased=True))

    def at_start(self) -> "StoredCall":
        return self._replace(record=self.record._replace(status="running", result=None))


def call_begun_by(start: CallStarted, thread: str, position: int) -> StoredCall:
    """Times rise strictly along a thread, so a call's time also serves as its place in the order of all calls."""
    assert start.at is not None
    return StoredCall(start.record(thread, microseconds(start.at)), position)


def read_calls(tx: Transaction, ids: Collection[str]) -> dict[tuple[str, int], StoredCall]:
    """The calls with these ids, by their places. An id has several if its call began again."""
    calls: dict[tuple[str, int], StoredCall] = {}
    latest: dict[str, StoredCall] = {}
    for row, being_erased in call_events.of_calls(tx, ids):
        if row.kind == call_events.ERASED_CALL:
            calls[row.thread, row.position] = _erased_call(row)
            continue
        event = decode_event(tx, row)
        if isinstance(event, CallStarted):
            call = call_begun_by(event, row.thread, row.position)
        elif isinstance(event, CallRestarted) and (earlier := latest.get(event.id)):
            calls[earlier.place] = earlier._replace(superseded=True)
            call = earlier.restarted(event, row.position)
        elif isinstance(event, CallEnded) and event.id in latest and latest[event.id].is_open:
            call = latest[event.id].ended(event)
        else:
            continue
        calls[call.place] = latest[event.id] = call.without_values() if being_erased else call
    return calls


def _erased_call(row: EventRow) -> StoredCall:
    assert row.call and row.tool is not None and row.at is not None
    about = CallRecord(row.call, row.tool, {}, microseconds(row.at), json.loads(row.event)["status"], at=row.at)
    callers = tuple(row.callers.split("/")) if row.callers else ()
    return StoredCall(
        about._replace(agent=row.agent or "", thread=row.thread, callers=callers, erased=True), row.position
    )


def as_seen_from(tx: Transaction, thread: str, calls: list[StoredCall]) -> list[CallRecord]:
    """The calls as a verdict on that thread may read them.

    What a person settles becomes an event only when its own thread next runs, so an open call of another thread is
    read from its step. That thread's secrets are withheld, since this one would not know to mask them.
    """
    others = [call for call in calls if call.record.thread != thread]
    steps = find_steps(tx, {call.record.id for call in others if call.is_open})
    endings = {step.id: ending_of(step) for step in steps if step.state not in _UNDER_WAY}
    names = {call.record.thread for call in others} if others and secrets.key_fingerprint(tx) else ()
    maskers = {name: SecretMasker(Redactor(), values) for name in names if (values := thread_secrets(tx, name))}
    found = []
    for call in calls:
        record = (call.ended(endings[call.record.id]) if call.is_open and call.record.id in endings else call).record
        if masker := maskers.get(record.thread):
            arguments = {name: masker.for_history(value) for name, value in record.args.items()}
            record = record._replace(args=arguments, result=masker.for_history(record.result))
        found.append(record)
    return found

"""Finds the certificates of other threads whose evidence holds a value of the threads that are erased.

A rule such as `last(:book, across: :threads).args.email` leaves what it read in its verdict's evidence, which does not
say whose call that was. So the values are compared. No snapshot, step or message holds what was read across threads.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from cc2.compiler.semantics import WITHHELD
from cc2.runtime.gate import CallEnded, CallStarted, callers_in, readings_in
from cc2.runtime.runs import decode_event
from cc2.runtime.store import Certificate, Store, certificates, verification
from cc2.runtime.store.repositories.erasing import certificate_rows, rows

from .batches import ROWS, in_batches

_SCANNED_AT_A_TIME = 2_000
# A reading's text is cut at this length, perhaps before its `across:`.
_CUT_AT = 200


def quoting_certificates(store: Store, threads: Sequence[str]) -> dict[str, int]:
    """Their lengths, by id. The threads' events must still be there."""
    with store.read() as tx:
        firsts = [at for batch in in_batches(threads, ROWS) if (at := rows.first_call_at(tx, batch)) is not None]
    if not firsts:
        return {}
    own, values, quoting = set(threads), None, {}
    for certificate in _reading_calls(store, since=min(firsts)):
        if certificate.data.get("thread") not in own and (read := _read_elsewhere(certificate)):
            values = _values_of(store, threads) if values is None else values
            # Without the key to an encrypted thread, any value may be one of its own.
            if WITHHELD in values or not read.isdisjoint(values):
                quoting[certificate.id] = len(certificate.text)
    return quoting


def _reading_calls(store: Store, *, since: float) -> Iterator[Certificate]:
    # A minute earlier, for clocks that differ.
    after: str | None = certificates.new_id(since - 60)
    while after is not None:
        with store.read() as tx:
            found, after = certificate_rows.reading_a_call(tx, after=after, most=_SCANNED_AT_A_TIME)
        yield from (each for each in (Certificate(*row) for row in found) if not verification.edited(each))


def _read_elsewhere(certificate: Certificate) -> set[Any]:
    """The values that it read from other threads' calls, less those that its own call was given."""
    evidence = certificate.data.get("evidence", {})
    values = [
        reading.answer.value
        for part in (evidence, *(theirs for _, theirs in callers_in(evidence)))
        for reading in readings_in(part)
        if reading.text.startswith(("first(", "last(")) and ("across:" in reading.text or len(reading.text) >= _CUT_AT)
    ]
    own = [certificate.data.get("arguments"), evidence.get("user"), evidence.get("tenant")]
    return set(_leaves(values)).difference(_leaves(own))


def _values_of(store: Store, threads: Sequence[str]) -> set[Any]:
    """What a rule could read of the threads' calls. It has `WITHHELD` if this process cannot decrypt some of them."""
    values: set[Any] = set(threads)
    for thread in threads:
        position = -1
        while True:
            with store.read() as tx:
                if not (page := rows.call_events_after(tx, thread, position, most=ROWS)):
                    break
                for row in page:
                    match event := decode_event(tx, row):
                        case CallStarted():
                            values.update(_leaves([event.arguments, event.user, event.tenant]))
                        case CallEnded():
                            values.update(_leaves(event.result))
                    if (hidden := json.loads(row.event).get("encrypted")) and tx.keys.decrypted(hidden) is None:
                        values.add(WITHHELD)
            position = page[-1].position
    return values


def _leaves(value: Any) -> Iterator[str | float]:
    """The texts and numbers in a value. A map with none is known by its keys."""
    if isinstance(value, dict):
        yield from list(_leaves(list(value.values()))) or value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield value

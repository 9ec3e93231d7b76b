"""One index of calls as the store keeps it: buckets of entries in order of time, with running sums."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from cc2.compiler.semantics import Amount, CallIndex, CallLookup, CallRecord, Entry, Sums, amount_in, entry_of
from cc2.errors import Refused
from cc2.runtime.store import Key, Transaction, hashing
from cc2.runtime.store.repositories import call_events, call_indexes
from cc2.runtime.store.repositories.call_indexes import EntryRange, EntryRow

from ..stored import column_text
from .records import StoredCall, as_seen_from, read_calls

# A lookup often needs only its first call.
_FIRST_PAGE, _LARGEST_PAGE = 2, 256
_LARGEST_INTEGER = 2**63 - 1


def digest(text: str, key: Key | None) -> str:
    return (hashing.digest(text) if key is None else key.digest(text))[:32]


@lru_cache(maxsize=1024)
def family_of(definition: CallIndex) -> str:
    """The same for all indexes that differ only in their windows or agents. These give a call the same bucket."""
    return replace(definition, window=None).id


class Filing(NamedTuple):
    """Where a call goes in an index. If it is `summed`, its `amount` goes into the bucket's running sums."""

    bucket: str
    shape: str
    summed: bool
    amount: Amount | None


@dataclass(frozen=True)
class StoredIndex:
    """The entries of one `CallIndex`.

    An entry names its call's events, and holds of their values only a digest of the key and the running sums. With a
    `key`, the digest is keyed and the sums are encrypted. So a total needs no event, and no entry before its window.
    """

    id: str
    definition: CallIndex
    key: Key | None

    def bucket(self, shape: str, key: str, *, sure: bool = True) -> str:
        return digest(json.dumps([family_of(self.definition), shape, key, sure]), self.key)

    def shape(self, shape: str) -> str:
        return digest(shape, self.key)

    def entries_of(self, call: StoredCall) -> list[Entry]:
        """The entry that the call has, after the one that it had when it began if that may differ."""
        forms = [call.at_start(), call] if self.definition.reads_outcome and not call.is_open else [call.at_start()]
        return [entry for form in forms if (entry := entry_of(self.definition, form.record)) is not None]

    def placed(self, call: StoredCall) -> StoredCall:
        """The call as the index takes it in: as it began, until it has ended for good and if its end can matter."""
        return call if self.definition.reads_outcome and not call.is_open else call.at_start()

    def _filing(self, call: StoredCall, known: EntryRow | None) -> Filing | None:
        if known is not None:
            return Filing(known.bucket, known.shape, bool(known.sums), self._sums_in(known)[1] if known.sums else None)
        if (entry := entry_of(self.definition, self.placed(call).record)) is None:
            return None
        bucket = self.bucket(entry.shape, entry.key, sure=entry.sure)
        return Filing(bucket, self.shape(entry.shape), entry.sure and not self.definition.reads_outcome, entry.amount)

    def add(self, tx: Transaction, calls: Iterable[StoredCall], known: Mapping[str, EntryRow] | None = None) -> None:
        """Adds calls, oldest first. No other transaction may be writing to their buckets.

        `known` has, by their ids, the entries of erased calls in other indexes of its family.
        """
        found = ((call, self._filing(call, (known or {}).get(call.record.id))) for call in calls if not call.superseded)
        entries = [(call, filing) for call, filing in found if filing]
        summed = {filing.bucket for _, filing in entries if filing.summed}
        asked = {
            bucket: call_indexes.page(tx, EntryRange(self.id, "bucket", bucket, 0), newest_first=True, most=1)
            for bucket in summed
        }
        newest = {bucket: next(iter(rows()), None) for bucket, rows in asked.items()}
        for (record, position, _), (bucket, shape, _, amount) in entries:
            row = EntryRow(self.id, bucket, record.index, record.thread, position, record.id, shape, None)
            if bucket in newest:
                row = newest[bucket] = self._after(newest[bucket], row, amount)
            call_indexes.add_entry(tx, row)

    def update(self, tx: Transaction, calls: list[StoredCall]) -> None:
        """Moves the entries of calls that have ended to where their outcomes put them. Doing it twice is harmless."""
        for call in calls:
            for entry in self.entries_of(call):
                bucket = self.bucket(entry.shape, entry.key, sure=entry.sure)
                call_indexes.remove_entry(tx, self.id, bucket, call.record.index, call.record.thread)
        self.add(tx, calls)

    def remove(self, tx: Transaction, call: StoredCall) -> None:
        """Takes out a call that has not ended, if it is there, and its amount out of the running sums after it."""
        if (entry := entry_of(self.definition, call.record)) is None:
            return
        bucket = self.bucket(entry.shape, entry.key, sure=entry.sure)
        if self.definition.reads_outcome or not entry.sure:
            call_indexes.remove_entry(tx, self.id, bucket, call.record.index, call.record.thread)
            return
        entries = EntryRange(self.id, "bucket", bucket, call.record.index)
        rows = call_indexes.page(tx, entries, newest_first=False, most=_LARGEST_INTEGER)()
        for number, row in enumerate(dropwhile(lambda row: (row.thread, row.position) != call.place, rows)):
            call_indexes.remove_entry(tx, self.id, bucket, row.at, row.thread)
            if number:
                sums, amount = self._sums_in(row)
                call_indexes.add_entry(tx, self._with_sums(row, sums.minus(Sums.of(entry.amount)), amount))

    def sums(self, tx: Transaction, lookup: CallLookup) -> Sums:
        (entries,) = self.matches(tx, lookup)
        return self.sums_over(tx, entries)

    def sums_over(self, tx: Transaction, entries: EntryRange) -> Sums:
        """The difference between the running sums at the two ends of a bucket's window."""
        asked = [call_indexes.page(tx, entries, newest_first=end, most=1) for end in (False, True)]
        ends = [row for rows in asked for row in rows()]
        return self.sums_between(*ends) if ends else Sums()

    def sums_between(self, first: EntryRow, last: EntryRow) -> Sums:
        """Of two entries of one bucket, and all that lie between them."""
        through_first, first_amount = self._sums_in(first)
        if first is last:
            return Sums.of(first_amount)
        return self._sums_in(last)[0].minus(through_first).plus(Sums.of(first_amount))

    def matches(self, tx: Transaction, lookup: CallLookup) -> list[EntryRange]:
        return [EntryRange(self.id, "bucket", self.bucket(lookup.shape, lookup.key), _since(lookup))]

    def doubts(self, tx: Transaction, lookup: CallLookup) -> list[EntryRange]:
        unsure, since = self.bucket(lookup.shape, lookup.key, sure=False), _since(lookup)
        shapes = call_indexes.other_shapes(tx, self.id, self.shape(lookup.shape))
        return [EntryRange(self.id, "bucket", unsure, since), *(EntryRange(self.id, "shape", s, since) for s in shapes)]

    def _after(self, newest: EntryRow | None, row: EntryRow, amount: Amount | None) -> EntryRow:
        """The row with its running sums. To keep those in order, it is dated after the newest in any case."""
        sums = Sums.of(amount) if newest is None else self._sums_in(newest)[0].plus(Sums.of(amount))
        return self._with_sums(row if newest is None else row._replace(at=max(row.at, newest.at + 1)), sums, amount)

    def _with_sums(self, row: EntryRow, sums: Sums, amount: Amount | None) -> EntryRow:
        text = json.dumps([sums.calls, str(sums.net), sums.negative, sums.unreadable, str(amount)])
        return row._replace(sums=column_text(text, self.key))

    def _sums_in(self, row: EntryRow) -> tuple[Sums, Amount | None]:
        """The bucket's sums up to and including the entry, and the entry's own amount."""
        assert row.sums is not None
        calls, net, negative, unreadable, amount = json.loads(self.key.decrypt_text(row.sums) if self.key else row.sums)
        return Sums(calls, amount_in(net), negative, unreadable), None if amount == "None" else amount_in(amount)


def _since(lookup: CallLookup) -> int:
    """Where the window begins, as a number that SQL can hold. A rule may compute any."""
    return min(max(lookup.since or 0, 0), _LARGEST_INTEGER)


def _calls_of(tx: Transaction, rows: list[EntryRow]) -> list[StoredCall]:
    stored = read_calls(tx, {row.call for row in rows})
    # An erasure renames a call before it renames the call's entries.
    places = [
        (
            row.thread if (row.thread, row.position) in stored else hashing.thread_alias(row.thread, tx.alias_key),
            row.position,
        )
        for row in rows
    ]
    stored |= read_calls(tx, {call_events.erased_call_id(*place) for place in places if place not in stored})
    try:
        return [stored[place] for place in places]
    except KeyError:
        raise Refused("a call that this rule reads is no longer stored") from None


def calls_in(tx: Transaction, entries: EntryRange, *, newest_first: bool, own_thread: str) -> Iterator[CallRecord]:
    """The calls of some entries, which are read a page at a time."""
    rows, most = call_indexes.page(tx, entries, newest_first=newest_first, most=_FIRST_PAGE)(), _FIRST_PAGE
    while rows:
        yield from as_seen_from(tx, own_thread, _calls_of(tx, rows))
        if len(rows) < most:
            return
        most = min(8 * most, _LARGEST_PAGE)
        rows = call_indexes.page(tx, entries, newest_first=newest_first, most=most, after=rows[-1])()

"""The sums of an index of calls under each of its keys, for a person to read. It writes and locks nothing.

No index is ordered by amount, and sums may be encrypted. So the keys are found among the newest entries, and the
fullest of those are then looked up as a verdict would look them up.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cc2.compiler.semantics import MICROSECONDS, Audience, CallIndex, Sums, entry_of, key_values
from cc2.runtime.store import Transaction, hashing
from cc2.runtime.store.repositories import call_events, call_indexes, secrets
from cc2.runtime.store.repositories.call_indexes import EntryRange, EntryRow

from ..stored import recorded_key, thread_key
from .entries import StoredIndex
from .records import StoredCall, as_seen_from, read_calls
from .shared import IndexDefinition, agents_in
from .threads import StoredThread


class KeySums(NamedTuple):
    """The sums under one key. `values` are its parts, with secrets withheld, or None if its calls were erased."""

    values: list[Any] | None
    sums: Sums


class IndexUsage(NamedTuple):
    """The fullest keys: of all that have a call in the window if it was read `whole`, and else of the latest.

    `doubtful` calls have a key that is missing or of an unusual type, or a `where:` that cannot be judged.
    """

    keys: list[KeySums]
    whole: bool
    doubtful: int


class Wanted(NamedTuple):
    """The first `keys` by `fullness`, from the time `since` in microseconds, reading at most `most_read` calls."""

    since: int
    fullness: Callable[[Sums], Any]
    keys: int
    most_read: int


def usage_across_threads(
    tx: Transaction, definition: CallIndex, audience: Audience, generation: int, wanted: Wanted
) -> IndexUsage | None:
    """None if no verdict has built the index yet, and the window has too many calls to read in its place."""
    agents = agents_in(tx, audience, generation)
    index = IndexDefinition(definition, agents).stored(recorded_key(tx, secrets.key_fingerprint(tx)))
    if (row := call_indexes.find_shared(tx, index.id)) is not None and row.filled_to is None:
        return _usage(tx, index, wanted, stored=True)
    # Of every agent and tool, since a narrower search could go through all calls and find none.
    starts = call_events.starts_after(tx, wanted.since / MICROSECONDS - 1, None, None, most=wanted.most_read)
    if len(starts) >= wanted.most_read:
        return None
    own = (row for row in starts if definition.covers(row.tool or "") and (agents is None or row.counts_for(agents)))
    calls = read_calls(tx, {row.call for row in own if row.call}).values()
    return _usage(tx, index, wanted, stored=False, added=[call for call in calls if not call.superseded])


def usage_on_thread(
    tx: Transaction, definition: CallIndex, thread: str, member: str | None, wanted: Wanted
) -> IndexUsage | None:
    """Of all calls, or of one member's. None if the thread's index lacks too many to read."""
    index = StoredThread(thread, thread_key(tx, thread)).index_of(definition, only=member)
    known = call_indexes.position_on(tx, thread, index.id)
    rows = call_events.on_thread(tx, thread, definition.tools, since=known, most=wanted.most_read)
    if len(rows) >= wanted.most_read:
        return None
    ids = {row.call for row in rows if row.call and (member is None or row.counts_for([member]))}
    calls = sorted(read_calls(tx, ids).values(), key=lambda call: call.position)
    indexed = {call.record.id: call for call in calls if call.position < known}
    added = [call for call in calls if call.position >= known and not call.superseded]
    restarted = [call for call in indexed.values() if call.superseded]
    return _usage(tx, index, wanted, stored=known > 0, added=added, removed=restarted)


def _usage(
    tx: Transaction,
    index: StoredIndex,
    wanted: Wanted,
    *,
    stored: bool,
    added: Iterable[StoredCall] = (),
    removed: Iterable[StoredCall] = (),
) -> IndexUsage:
    """Of the index's entries if it is `stored`, with the calls that it lacks and without those that it must lose."""
    rows = _newest_entries(tx, index, wanted) if stored else []
    shapes = Counter(row.shape if row.sums else None for row in rows)
    entries: dict[str, list[EntryRow]] = defaultdict(list)
    for row in (row for row in rows if row.sums):
        entries[row.bucket].append(row)
    unstored: dict[str, Sums] = defaultdict(Sums)
    examples: dict[str, StoredCall] = {}
    for calls, change in ((added, Sums.plus), (removed, Sums.minus)):
        for call in calls:
            if call.record.index >= wanted.since and (entry := entry_of(index.definition, call.record)):
                shapes[index.shape(entry.shape) if entry.sure else None] += change is Sums.plus
                if entry.sure:
                    examples[bucket := index.bucket(entry.shape, entry.key)] = call
                    unstored[bucket] = change(unstored[bucket], Sums.of(entry.amount))
    seen = {bucket: index.sums_between(found[-1], found[0]) for bucket, found in entries.items()}
    seen |= {bucket: sums.plus(seen.get(bucket, Sums())) for bucket, sums in unstored.items()}
    keys = []
    for bucket in heapq.nlargest(wanted.keys, seen, key=lambda bucket: wanted.fullness(seen[bucket])):
        sums = index.sums_over(tx, EntryRange(index.id, "bucket", bucket, wanted.since)) if stored else Sums()
        example = examples.get(bucket) or _call_among(tx, entries[bucket])
        keys.append(KeySums(_key_of(tx, index.definition, example), sums.plus(unstored[bucket])))
    usual = max((calls for shape, calls in shapes.items() if shape), default=0)
    return IndexUsage(keys, len(rows) < wanted.most_read, shapes.total() - usual)


def _newest_entries(tx: Transaction, index: StoredIndex, wanted: Wanted) -> list[EntryRow]:
    rows: list[EntryRow] = []
    for shape in call_indexes.other_shapes(tx, index.id, ""):
        if (most := wanted.most_read - len(rows)) > 0:
            rows += call_indexes.page(
                tx, EntryRange(index.id, "shape", shape, wanted.since), newest_first=True, most=most
            )()
    return rows


def _call_among(tx: Transaction, entries: list[EntryRow]) -> StoredCall | None:
    row = next((row for row in entries if not hashing.is_alias(row.thread)), None)
    return row and read_calls(tx, [row.call]).get((row.thread, row.position))


def _key_of(tx: Transaction, definition: CallIndex, call: StoredCall | None) -> list[Any] | None:
    if not definition.keys:
        return []
    return None if call is None or call.record.erased else key_values(definition, as_seen_from(tx, "", [call])[0])

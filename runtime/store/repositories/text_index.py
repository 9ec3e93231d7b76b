"""The inverted index from terms to positions in the chain: an FTS5 table on SQLite, and a GIN index on PostgreSQL.

A term is a number. The index holds no text, and may give positions that lack a term, but never leaves one out.
Its table differs between the databases, so only its migration declares it. A store in memory has none.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import bindparam, select, text

from ..statements import upsert_row
from ..tables import CHAIN_BLOCKS
from ..transactions import Transaction

TABLE = "cc2_text_index"
# Terms below this are three bytes of text, and the others stand for the value of a filter.
FIRST_LABEL = 2**24

_BLOCK = 1_024
# GIN gives its matches in no order, so the newest of a common text would take reading them all. Each row therefore
# has a term for its window of the chain, and a search first tries the newest two windows.
_WINDOW = 16_384
_MERGE_PAGES = 200
_SAMPLE, _FEW_TERMS, _FEW_SHARE = 200, 6, 1.5

_FTS_ADD = text(f"INSERT INTO {TABLE} (rowid, terms) VALUES (:position, :terms)")
_FTS_REMOVE = text(f"INSERT INTO {TABLE} ({TABLE}, rowid, terms) VALUES ('delete', :position, :terms)")
_FTS_CLEAR = text(f"INSERT INTO {TABLE} ({TABLE}) VALUES ('delete-all')")
_FTS_MERGE = text(f"INSERT INTO {TABLE} ({TABLE}, rank) VALUES ('merge', :pages)")
_FTS_CHANGES = text("SELECT total_changes()")
_FTS_FIND = text(
    f"SELECT rowid FROM {TABLE} WHERE {TABLE} MATCH :terms AND rowid BETWEEN :first AND :last"
    " ORDER BY rowid DESC LIMIT :limit"
)

_GIN_SAVE = text(
    f"INSERT INTO {TABLE} SELECT position, terms::smallint[]"
    " FROM unnest(CAST(:positions AS bigint[]), string_to_array(:terms, ' ')) AS given (position, terms)"
    " ON CONFLICT (position) DO UPDATE SET terms = excluded.terms"
)
# Every search would otherwise read the list of pending entries each time.
_GIN_FLUSH = text(
    "SELECT gin_clean_pending_list(oid) FROM pg_class"
    f" WHERE oid = '{TABLE}_terms'::regclass AND pg_has_role(relowner, 'USAGE')"
)
# The planner cannot know how few rows match, and compiling takes longer than the search.
_GIN_PLANNING = text("SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true)")
# `+ 0` keeps the planner from walking the primary key.
_GIN_FIND = text(
    f"SELECT position FROM {TABLE} WHERE terms @> CAST(:terms AS smallint[]) AND position + 0 BETWEEN :first AND :last"
    " ORDER BY position + 0 DESC LIMIT :limit"
)

_block = CHAIN_BLOCKS.c
_BLOCK_TIMES = select(_block.earliest, _block.latest).where(_block.number == bindparam("number"))
_SAVE_BLOCK = upsert_row(CHAIN_BLOCKS)
_BLOCKS_DURING = (
    select(_block.number)
    .where(_block.latest >= bindparam("since"), _block.earliest <= bindparam("until"))
    .order_by(_block.number.desc())
)


def add(tx: Transaction, terms: Mapping[int, Collection[int]]) -> None:
    """`terms` has those of each position."""
    if tx.kind == "sqlite":
        tx.run_many(_FTS_ADD, _fts_rows(terms))
    elif terms:
        arrays = (_array([*_small(each), _window(at)]) for at, each in terms.items())
        tx.run(_GIN_SAVE, positions=list(terms), terms=" ".join(arrays))
        tx.value(_GIN_FLUSH)


def remove(tx: Transaction, terms: Mapping[int, Collection[int]]) -> None:
    """SQLite only, where it takes the very terms that were added. On PostgreSQL, `add` replaces them."""
    tx.run_many(_FTS_REMOVE, _fts_rows(terms))


def clear(tx: Transaction) -> None:
    """SQLite only."""
    tx.run(_FTS_CLEAR)


def merge(tx: Transaction, *, begin: bool) -> bool:
    """Does a little of merging SQLite's segments into one, which drops what was removed. False if nothing was left."""
    before = tx.value(_FTS_CHANGES)
    tx.run(_FTS_MERGE, pages=-_MERGE_PAGES if begin else _MERGE_PAGES)
    # The command itself counts as one change.
    return bool(tx.value(_FTS_CHANGES) - before > 1)


def find(tx: Transaction, terms: Collection[int], *, first: int, last: int, limit: int) -> list[int]:
    """The highest positions from `first` to `last` that may have all the terms, highest first."""
    if tx.kind == "sqlite":
        return tx.values(_FTS_FIND, terms=" ".join(map(str, terms)), first=first, last=last, limit=limit)
    tx.queue(_GIN_PLANNING)
    found: list[int] = []
    for in_one_window in (True, True, False):
        if len(found) < limit and first <= last:
            start = max(first, last - last % _WINDOW) if in_one_window else first
            wanted = _array([*_small(terms), *[_window(last)] * in_one_window])
            found += tx.values(_GIN_FIND, terms=wanted, first=start, last=last, limit=limit - len(found))
            last = start - 1
    return found


def rarest(tx: Transaction, terms: Collection[int], *, last: int) -> Collection[int]:
    """The labels and a few of the other terms, by how often they occur just before `last`.

    FTS5 reads nearly all the positions of each term that it is given, so a common term costs much and tells little.
    """
    if tx.kind != "sqlite":
        return terms
    sample = {"first": last - _SAMPLE + 1, "last": last, "limit": _SAMPLE}
    shares = {term: len(find(tx, [term], **sample)) / _SAMPLE for term in terms if term < FIRST_LABEL}
    few: list[int] = []
    for term in sorted(shares, key=shares.__getitem__)[:_FEW_TERMS]:
        if sum(shares[each] for each in few) < _FEW_SHARE:
            few.append(term)
    return [*few, *(term for term in terms if term >= FIRST_LABEL)]


def note_times(tx: Transaction, times: Mapping[int, float]) -> None:
    """Widens each block's span of time to take in those of its positions."""
    by_block: dict[int, list[float]] = {}
    for position, time in times.items():
        by_block.setdefault(position // _BLOCK, []).append(time)
    for number, found in by_block.items():
        found += tx.one(_BLOCK_TIMES, number=number) or ()
        tx.run(_SAVE_BLOCK, number=number, earliest=min(found), latest=max(found))


def ranges_during(tx: Transaction, since: float, until: float) -> Sequence[tuple[int, int]]:
    """The first and last position of each part of the chain that may hold certificates of that time, highest first."""
    ranges: list[tuple[int, int]] = []
    for number in tx.values(_BLOCKS_DURING, since=since, until=until):
        first, last = number * _BLOCK, (number + 1) * _BLOCK - 1
        ranges.append((first, ranges.pop()[1] if ranges and ranges[-1][0] == last + 1 else last))
    return ranges


def _fts_rows(terms: Mapping[int, Collection[int]]) -> list[dict[str, object]]:
    return [{"position": position, "terms": " ".join(map(str, terms[position]))} for position in sorted(terms)]


def _small(terms: Iterable[int]) -> set[int]:
    """Two bytes for each, so that a row fits its page. Text, labels and windows share no value."""
    return {term % 32_749 if term < FIRST_LABEL else -1 - term % 16_381 for term in terms}


def _window(position: int) -> int:
    return -32_768 + position // _WINDOW % 16_384


def _array(numbers: Iterable[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"

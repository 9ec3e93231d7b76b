"""Searching certificates as a person does: by any text, by user, and by several filters at once.

The text index only proposes candidates. Each is compared with the stored certificate, so a match is never false.
"""

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..repositories import certificate_search, derived_tables
from ..repositories import certificates as repository
from ..repositories import text_index as index
from ..repositories.certificate_search import Criteria
from ..repositories.certificates import CertificateRow
from ..transactions import Transaction
from . import canonical, chain, search_terms
from .certificates import Certificate, CertificateFilter, criteria_of
from .text_index import TEXT_INDEX

# As many certificates as a search reads without the index: a small store's, or those that are not yet indexed.
UNINDEXED = 2_000
# After reading this many, a search stops and says where to go on.
MAX_READ = 50_000
_MAX_BATCH = 500
_MAX_TRIGRAMS = 32
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


@dataclass(frozen=True, slots=True)
class Found:
    """A page of matches, newest first. `next` is the `before` of the following page.

    `stopped_at` is the last certificate read, if the search stopped before the page was full and before the oldest.
    `unindexed` counts the certificates that the text index lacks, if they are too many for it to be used.
    """

    certificates: list[Certificate]
    next: str | None
    stopped_at: Certificate | None = None
    unindexed: int = 0


def find(
    tx: Transaction,
    wanted: CertificateFilter,
    *,
    text: str | None = None,
    user: str | None = None,
    before: str | None = None,
    limit: int,
) -> Found:
    """`user` is that of a certificate's run, or the person who answered or acted."""
    spellings, person = _spellings(text) if text else [], user and search_terms.one_form(user)
    batches, unindexed = _candidates(tx, wanted, spellings, person, before, limit + 1)
    matches: list[Certificate] = []
    read, last = 0, None
    for rows in filter(None, batches):
        if read >= MAX_READ and last and len(matches) < limit:
            return Found(matches, str(last.id), Certificate(*last), unindexed)
        if read >= MAX_READ:
            return Found(matches, str(matches[-1].id))
        users = certificate_search.users_of(tx, {row.run for row in rows}) if text or user else {}
        for certificate in itertools.starmap(Certificate, rows):
            if _matches(certificate, users.get(certificate.run), spellings, person):
                if len(matches) == limit:
                    return Found(matches, str(matches[-1].id))
                matches.append(certificate)
        read, last = read + len(rows), rows[-1]
    return Found(matches, None)


def _spellings(text: str) -> list[str]:
    """The text as an event would hold it, and again with the escapes that a page shows for unseen characters undone."""
    unescaped = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return list({search_terms.folded(canonical.dumps(each)[1:-1]) for each in (text, unescaped)})


def _matches(certificate: Certificate, user: str | None, spellings: Sequence[str], person: str | None) -> bool:
    if person and person not in search_terms.people_of(certificate, user):
        return False
    whole = search_terms.text_of(certificate, user) if spellings else ""
    return not spellings or any(each in whole for each in spellings)


def _candidates(
    tx: Transaction,
    wanted: CertificateFilter,
    spellings: Sequence[str],
    person: str | None,
    before: str | None,
    size: int,
) -> tuple[Iterator[list[CertificateRow]], int]:
    """Batches that meet the filter and hold every match, and how many certificates keep the index from being used."""
    criteria = criteria_of(tx, wanted)
    labels = search_terms.labels(_shared_values(criteria) | {"user": person})
    trigrams = [sorted(search_terms.trigrams(each)) for each in spellings]
    terms = [labels.union(each[:: 1 + len(each) // _MAX_TRIGRAMS]) for each in trigrams or [[]]]
    unindexed = 0
    # One filter alone has an index of its own.
    if (spellings or person or len(labels) > 1) and all(terms) and tx.kind != "memory":
        state, reached = chain.state(tx), derived_tables.position(tx, TEXT_INDEX.name)
        unindexed = state.length + state.unsealed - reached
        cursor = repository.find(tx, before) if before else None
        if unindexed <= UNINDEXED < state.length and (before is None or cursor):
            return _by_position(tx, wanted, criteria, terms, reached, cursor, size), 0
    return _by_id(tx, criteria.before(before), size), unindexed if unindexed > UNINDEXED else 0


def _shared_values(criteria: Criteria) -> dict[str, object]:
    """The value that every match has in the index, for each filter that has one."""
    every = [
        {**each, "outcome": search_terms.filed_under(str(each.get("kind")), str(each["outcome"]))}
        if "outcome" in each
        else each
        for each, _ in criteria.alternatives
    ]
    return {name: value for one in every[:1] for name, value in one.items() if all(e.get(name) == value for e in every)}


def _by_id(tx: Transaction, criteria: Criteria, size: int) -> Iterator[list[CertificateRow]]:
    while rows := certificate_search.newest(tx, criteria, limit=size):
        yield rows
        if len(rows) < size:
            return
        criteria, size = criteria.before(str(rows[-1].id)), min(4 * size, _MAX_BATCH)


def _by_position(
    tx: Transaction,
    wanted: CertificateFilter,
    criteria: Criteria,
    terms: Sequence[set[int]],
    reached: int,
    cursor: CertificateRow | None,
    size: int,
) -> Iterator[list[CertificateRow]]:
    """What the index lacks, and then what it proposes, in the chain's order from the cursor back."""
    end = _place(cursor) if cursor else (math.inf, "~")
    if end[0] > reached:
        yield [row for row in certificate_search.after_position(tx, reached, criteria) if _place(row) < end]
    ranges: Sequence[tuple[int, int]] = [(1, reached)]
    if wanted.since is not None or wanted.until is not None:
        # A second more, as ids and times are rounded apart.
        since, until = wanted.since or 0, math.inf if wanted.until is None else wanted.until
        ranges = index.ranges_during(tx, since - 1, until + 1)
        # A range begins with up to a block of certificates that are too late.
        size = _MAX_BATCH
    asked = [index.rarest(tx, each, last=reached) for each in terms]
    for first, last in ranges:
        last = int(min(last, reached, end[0] - 1))
        while first <= last:
            proposed = {at for each in asked for at in index.find(tx, each, first=first, last=last, limit=size)}
            positions = sorted(proposed, reverse=True)[:size]
            yield certificate_search.at_positions(tx, positions, criteria)
            if len(positions) < size:
                break
            # The rarest terms let too many through to fill the page.
            asked, last, size = list(terms), positions[-1] - 1, min(4 * size, _MAX_BATCH)


def _place(row: CertificateRow) -> tuple[float, str]:
    return row.position if isinstance(row.position, int) else math.inf, str(row.id)

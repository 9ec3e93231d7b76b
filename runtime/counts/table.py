"""The derived table of marks, with their counts by minute, hour and day."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from ..store import Certificate, DerivedTable, Transaction, display, follower
from ..store.repositories import clause_counts
from ..store.repositories.clause_counts import CountKey
from .marking import changes_from

MINUTE, HOUR, DAY = 60, 3_600, 86_400
# How long the counts of each span are kept. The longest span comes first.
KEPT = {DAY: math.inf, HOUR: 9 * DAY, MINUTE: 3 * HOUR}
# The count of the certificates that were left out.
DAMAGED = CountKey("", DAY, 0, "damaged")


def _add(tx: Transaction, batch: Sequence[Certificate]) -> None:
    intact = display.intact(tx, batch)
    changes, now, counts = changes_from(tx, intact), tx.now(), Counter({DAMAGED: len(batch) - len(intact)})
    for marks, change in ((changes.removed, -1), (changes.added, 1)):
        for mark in marks:
            for span, kept in KEPT.items():
                if (start := int(mark.time) // span * span) >= now - kept:
                    counts[CountKey(mark.clause, span, start, mark.figure)] += change
    clause_counts.change_marks(tx, changes.removed, changes.added)
    clause_counts.add_to_counts(tx, counts)
    clause_counts.save_clauses(tx, changes.clauses.values())
    for span in (HOUR, MINUTE):
        clause_counts.drop_counts(tx, span, before=int(now - KEPT[span]))


TABLE = DerivedTable("clause_counts", _add, takes_damaged=True)


def forget_steps(tx: Transaction, steps: Collection[str]) -> None:
    """Drops the ids of erased steps, which are digests of their arguments. Their calls stay counted."""
    follower.hold(tx, TABLE)
    clause_counts.forget_steps(tx, steps)

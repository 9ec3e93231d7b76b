"""A conditional write that is built before its transaction begins, so that PostgreSQL takes it in one round trip."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sqlalchemy import Update, literal_column, select

from .statements import Insert, numbered_sql, storable_values
from .transactions import Transaction


class FencedWrite:
    """An UPDATE of one row, called the fence, and rows that are inserted only if it matches. `Store.commit` runs it.

    The lock named by `shared_lock` is granted before the fence takes its snapshot. The fence must have no expanding
    parameter: write the items of an IN list with `literal_column`.
    """

    __slots__ = ("_fence", "_inserts", "_parameters", "shared_lock")

    def __init__(self, fence: Update, parameters: Mapping[str, Any], *, shared_lock: str | None = None) -> None:
        self._fence, self.shared_lock = fence, shared_lock
        self._inserts: tuple[Insert, ...] = ()
        # Those of the fence, and then those of each insert.
        self._parameters = [parameters]

    def add(self, insert: Insert, row: Mapping[str, Any]) -> None:
        self._inserts += (insert,)
        self._parameters.append(row)

    def apply(self, tx: Transaction) -> bool:
        """Runs it statement by statement in the caller's transaction. False if the fence matched no row."""
        if self.shared_lock is not None:
            tx.lock(self.shared_lock, shared=True, queued=True)
        parameters, *rows = self._parameters
        if not tx.run(self._fence, **parameters):
            return False
        for insert, row in zip(self._inserts, rows, strict=True):
            tx.queue(insert, **row)
        return True

    def apply_at_once(self, tx: Transaction) -> bool:
        """As `apply`, but as one statement on PostgreSQL, which costs less."""
        if tx.kind != "postgresql":
            return self.apply(tx)
        if self.shared_lock is not None:
            tx.lock(self.shared_lock, shared=True, queued=True)
        return bool(tx.queue_sql(*self.as_one_statement()).rows())

    def as_one_statement(self) -> tuple[bytes, list[Any]]:
        """PostgreSQL's SQL and values for all but the lock. The statement returns a row if the fence matched."""
        sql, constants, places = _compile(self._fence, self._inserts)
        sources = [*self._parameters, constants]
        return sql, storable_values([sources[source][name] for source, name in places])


@lru_cache(maxsize=64)
def _compile(fence: Update, inserts: tuple[Insert, ...]) -> tuple[bytes, dict[str, Any], list[tuple[int, str]]]:
    """The SQL, its constants, and where each of `$1`, `$2`, ... comes from.

    A place is a source and a name in it. Source 0 is the fence's parameters, 1 the first row, and -1 the constants.
    """
    matched = fence.returning(literal_column("1").label("one")).cte("matched")
    parts = []
    places: dict[str, tuple[int, str]] = {}
    for number, insert in enumerate(inserts, 1):
        parts.append(insert.for_each_row_of(matched, f"row{number}_").cte())
        places |= {f"row{number}_{column.name}": (number, column.name) for column in insert.columns}
    sql, constants, names = numbered_sql(select(matched).add_cte(*parts))
    return sql, constants, [places.get(name, (-1 if name in constants else 0, name)) for name in names]

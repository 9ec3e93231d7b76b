"""A transaction that is written out before it begins. As it needs no answer halfway, it is one round trip."""

from collections.abc import Callable
from functools import lru_cache
from operator import call, itemgetter
from typing import Any

from sqlalchemy import Update, literal_column, select

from .statements import Insert, Statement, numbered, parameters_in
from .transactions import Transaction


class FencedWrite:
    """An update, and rows that are inserted only if it changes exactly one. `Store.commit` runs it.

    The lock named by `shares` is granted before the update takes its snapshot.
    """

    __slots__ = ("_inserts", "_rows", "_update", "shares")

    def __init__(self, update: Statement, parameters: dict[str, Any], *, shares: str | None = None) -> None:
        self._update, self.shares = update, shares
        self._inserts: tuple[Insert, ...] = ()
        self._rows = [parameters]

    def add(self, insert: Insert, row: dict[str, Any]) -> None:
        self._inserts += (insert,)
        self._rows.append(row)

    def apply(self, tx: Transaction) -> bool:
        if self.shares is not None:
            tx.lock(self.shares, shared=True)
        parameters, *rows = self._rows
        if not tx.run(self._update, **parameters):
            return False
        for insert, row in zip(self._inserts, rows, strict=True):
            tx.send(insert, **row)
        return True

    def joined(self) -> tuple[bytes, tuple[Any, ...]]:
        """All of it as one PostgreSQL statement, which gives a row if the update changed one; and its values."""
        sql, getters = _joined(self._update, self._inserts)
        return sql, sum(map(call, getters, self._rows), ())


@lru_cache(maxsize=64)
def _joined(
    update: Statement, inserts: tuple[Insert, ...]
) -> tuple[bytes, list[Callable[[dict[str, Any]], tuple[Any, ...]]]]:
    """The statement, and what takes each row's values in the order of its parameters."""
    source = update.element("postgresql")
    assert isinstance(source, Update)
    changed = source.returning(literal_column("1").label("one")).cte("changed")
    parts = [insert.once_for(changed, f"row{row}_").cte() for row, insert in enumerate(inserts)]
    names = [parameters_in(update.prepared("postgresql").compiled.string), *(each.names for each in inserts)]
    order = names[0] + [f"row{row}_{name}" for row, insert in enumerate(inserts) for name in insert.names]
    sql = Statement(select(changed).add_cte(*parts)).prepared("postgresql").compiled.string
    return numbered(sql, order), [itemgetter(*each) for each in names]

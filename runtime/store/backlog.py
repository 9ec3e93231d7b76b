"""Rows that a store in memory inserts only when somebody next looks, since a batch costs far less than each alone."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from .statements import Statement
from .transactions import Transaction


class Backlog:
    """Every transaction begins by flushing it, so no reader can tell that the rows waited."""

    def __init__(self, connection: sqlite3.Connection, turn: AbstractContextManager[object]) -> None:
        self._connection, self._turn = connection, turn
        self._flushed = 0
        self.rows: defaultdict[Statement, list[dict[str, Any]]] = defaultdict(list)

    @property
    def version(self) -> int:
        """Changes with each write to the store, but for the backlog's own."""
        with self._turn:
            return self._connection.total_changes - self._flushed

    def add(self, statement: Statement, row: dict[str, Any], version: int) -> int | None:
        """Takes the row if the store is still at that version, and then gives a receipt to amend it by."""
        with self._turn:
            if self._connection.total_changes - self._flushed != version:
                return None
            self.rows[statement].append(row)
            return self._flushed

    def amend(self, row: dict[str, Any], changes: Mapping[str, Any], receipt: int) -> bool:
        """False once the row has been inserted."""
        with self._turn:
            if waiting := self._flushed == receipt:
                row.update(changes)
            return waiting

    def flush(self, transaction: Callable[[], Transaction]) -> None:
        batches, self.rows, before = self.rows, defaultdict(list), self._connection.total_changes
        with transaction() as tx:
            for statement, rows in batches.items():
                tx.run_many(statement, rows)
        self._flushed += self._connection.total_changes - before

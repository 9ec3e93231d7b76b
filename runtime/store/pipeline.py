"""A PostgreSQL connection whose statements travel together, until the answer to one of them is needed.

psycopg's own pipeline mode spends more time in Python than the round trips that it saves, so this drives libpq's.
"""

import re
import selectors
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult

MAX_PREPARED = 256
_MAX_UNANSWERED = 500


class Pipeline:
    """Stands in for a DB-API connection and its cursor. Any failure closes it, which rolls its transaction back."""

    _result: PGresult

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._values = Transformer(connection)
        self._prepared: dict[tuple[str, object], bytes] = {}
        self._unanswered = 0
        self._selector = selectors.DefaultSelector()
        self._socket = self._selector.register(self._wire.socket, selectors.EVENT_READ).fd
        self._wire.enter_pipeline_mode()
        self.closed = False
        self.clock_read_at = self.skew = 0.0

    @property
    def quiet(self) -> bool:
        """A server that ends an idle connection says so."""
        return not self._selector.select(0)

    def send(self, sql: str, parameters: Mapping[str, Any]) -> None:
        """The server runs statements in order, and skips all that follow one that fails, a COMMIT too."""
        numbered, names = _numbered(sql)
        values = self._values.dump_sequence([parameters[name] for name in names], [PyFormat.TEXT] * len(names))
        key = (sql, types := self._values.types)
        if key not in self._prepared:
            if len(self._prepared) == MAX_PREPARED:
                self._wire.send_query_params(b"DEALLOCATE ALL", None)
                self._prepared.clear()
            self._prepared[key] = b"cc2_%d" % len(self._prepared)
            self._wire.send_prepare(self._prepared[key], numbered, types)
        self._wire.send_query_prepared(self._prepared[key], values)
        self._unanswered += 1
        if self._unanswered > _MAX_UNANSWERED:
            self._exchange()

    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Self:
        self.send(sql, parameters)
        self._exchange()
        return self

    def executemany(self, sql: str, rows: Iterable[Mapping[str, Any]]) -> None:
        for parameters in rows:
            self.send(sql, parameters)

    @property
    def rowcount(self) -> int:
        return self._result.command_tuples or 0

    @property
    def description(self) -> list[tuple[str]]:
        return [((self._result.fname(column) or b"").decode(),) for column in range(self._result.nfields)]

    def fetchall(self) -> list[tuple[Any, ...]]:
        if not (count := self._result.ntuples):
            return []
        self._values.set_pgresult(self._result)
        return self._values.load_rows(0, count, tuple)

    def commit(self) -> None:
        self.execute("COMMIT", {})

    def rollback(self) -> None:
        self.execute("ROLLBACK", {})

    def close(self) -> None:
        self.closed = True
        self._selector.close()
        self._connection.close()

    def _exchange(self) -> None:
        try:
            self._wire.pipeline_sync()
            self._flush()
            while (result := self._next_result()).status != ExecStatus.PIPELINE_SYNC:
                if result.status == ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(result)
                self._result = result
            self._unanswered = 0
        except BaseException:
            self.close()
            raise

    def _flush(self) -> None:
        while self._wire.flush():
            # The server may not read on until its answers so far have been taken.
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._receive()
            self._selector.modify(self._socket, selectors.EVENT_READ)

    def _next_result(self) -> PGresult:
        while self._wire.status == ConnStatus.OK:
            if self._wire.is_busy():
                self._receive()
            elif (result := self._wire.get_result()) is not None:
                return result
        raise psycopg.OperationalError("the connection is lost")

    def _receive(self) -> None:
        self._selector.select()
        self._wire.consume_input()


@lru_cache(maxsize=MAX_PREPARED)
def _numbered(sql: str) -> tuple[bytes, tuple[str, ...]]:
    """The statement with `$1` for `%(name)s`, and the names in that order."""
    names = tuple(dict.fromkeys(filter(None, re.findall(r"%%|%\(([^)]+)\)s", sql))))
    return (sql % {name: f"${number}" for number, name in enumerate(names, 1)}).encode(), names

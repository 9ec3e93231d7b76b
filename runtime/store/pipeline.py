"""A PostgreSQL connection whose statements travel together, until the answer to one of them is needed.

psycopg's own pipeline mode spends more time in Python than the round trips that it saves, so this drives libpq's.
"""

import selectors
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult

from .statements import numbered, parameters_in
from .transactions import storable_text

MAX_PREPARED = 256
_MAX_UNANSWERED = 500
_NULL: Mapping[object, None] = {None: None}
_CONNECTED, _SYNCED, _FAILED = ConnStatus.OK, ExecStatus.PIPELINE_SYNC, ExecStatus.FATAL_ERROR


class Pipeline:
    """Stands in for a DB-API connection and its cursor. Any failure closes it, which rolls its transaction back."""

    _result: PGresult

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._wire = connection.pgconn
        self._values = Transformer(connection)
        self._prepared: dict[tuple[bytes, object], bytes] = {}
        self._unanswered = 0
        self._selector = selectors.DefaultSelector()
        self.socket = self._selector.register(self._wire.socket, selectors.EVENT_READ).fd
        self._wire.enter_pipeline_mode()
        self.closed = False
        self.clock_read_at = 0.0

    @property
    def quiet(self) -> bool:
        """A server that ends an idle connection says so."""
        return not self._selector.select(0)

    def send(self, sql: str, parameters: Mapping[str, Any]) -> None:
        """The server runs statements in order, and skips all that follow one that fails, a COMMIT too."""
        text, names = _for_libpq(sql)
        values = self._values.dump_sequence([parameters[name] for name in names], [PyFormat.TEXT] * len(names))
        self._wire.send_query_prepared(self._name_of(text, self._values.types), values)
        self._unanswered += 1
        if self._unanswered > _MAX_UNANSWERED:
            self._exchange()

    def send_plain(self, sql: bytes, values: Sequence[str | float | None]) -> None:
        """The server works out the types. A call has some sixty values, so they are encoded all at once."""
        texts = "\0".join(map(str, values)).encode(errors="backslashreplace").split(b"\0")
        if len(texts) != len(values):
            texts = [storable_text(str(value)).encode() for value in values]
        self._wire.send_query_prepared(self._name_of(sql, None), list(map(_NULL.get, values, texts)))

    def _name_of(self, sql: bytes, types: Sequence[int] | None) -> bytes:
        if (key := (sql, types)) not in self._prepared:
            if len(self._prepared) == MAX_PREPARED:
                self._wire.send_query_params(b"DEALLOCATE ALL", None)
                self._prepared.clear()
            self._prepared[key] = b"cc2_%d" % len(self._prepared)
            self._wire.send_prepare(self._prepared[key], sql, types)
        return self._prepared[key]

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
            for sending in self.waits():
                self._selector.modify(self.socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if sending else 0))
                self._selector.select()
                self.receive()
            self._selector.modify(self.socket, selectors.EVENT_READ)
        except BaseException:
            self.close()
            raise

    def receive(self) -> None:
        self._wire.consume_input()

    def waits(self) -> Iterator[bool]:
        """Takes every answer. At each yield, wait for input or, if it is True, for room to send; then `receive`."""
        wire = self._wire
        wire.pipeline_sync()
        while wire.flush():
            # The server may not read on until its answers so far have been taken.
            yield True
        while wire.status == _CONNECTED:
            if wire.is_busy():
                yield False
            elif (result := wire.get_result()) is not None:
                if (status := result.status) == _SYNCED:
                    self._unanswered = 0
                    return
                if status == _FAILED:
                    raise psycopg.errors.error_from_result(result)
                self._result = result
        raise psycopg.OperationalError("the connection is lost")


@lru_cache(maxsize=MAX_PREPARED)
def _for_libpq(sql: str) -> tuple[bytes, list[str]]:
    return numbered(sql, names := parameters_in(sql)), names

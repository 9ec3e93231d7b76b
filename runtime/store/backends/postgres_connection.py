"""A psycopg connection that sends queued statements along with the next one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

import psycopg
from psycopg.abc import Params

from ._compat import TimedConnection

# It is given a statement's cursor, and the time at which the statement was sent.
OnResult: TypeAlias = Callable[[psycopg.Cursor[Any], float], None]


class QueueingConnection(TimedConnection):
    """A connection whose queued statements go to the server in one pipeline, which is one round trip."""

    # Whether it leads to a pooler, and not to a session of its own.
    pooled = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.queued: list[tuple[psycopg.Cursor[Any], bytes, Params | None, OnResult | None]] = []
        # A statement with which each round trip begins.
        self.before_each: bytes | None = None

    def queue(self, sql: bytes, values: Params | None = None, then: OnResult | None = None) -> psycopg.Cursor[Any]:
        """Returns the cursor that will hold the result. The statement's parameters are `$1`, `$2` and so on."""
        cursor = psycopg.RawCursor(self)
        self.queued.append((cursor, sql, values, then))
        return cursor

    def send_queued(self) -> None:
        with self.after_queued():
            pass

    @contextmanager
    def after_queued(self) -> Iterator[None]:
        """Sends the queued statements and then the block's own, and waits for the results of all."""
        queued, self.queued = self.queued, []
        if self.before_each is not None:
            queued.insert(0, (psycopg.RawCursor(self), self.before_each, None, None))
        if not queued:
            yield
            return
        sent = time.time()
        with self.pipeline():
            for cursor, sql, values, _ in queued:
                cursor.execute(sql, values, prepare=None if values else False)
            yield
        for cursor, _, _, then in queued:
            if then is not None:
                then(cursor, sent)

    def roll_back(self) -> None:
        """Drops what is queued and ends any transaction, by closing the connection if nothing else will."""
        self.queued.clear()
        try:
            self.rollback()
        except psycopg.Error:
            self.pgconn.finish()

    def hung_up(self) -> bool:
        """Whether the server has closed this idle connection, as far as can be told without a round trip."""
        try:
            # The first read may get the server's last message, and the second then gets the end of the stream.
            self.pgconn.consume_input()
            self.pgconn.consume_input()
        except psycopg.OperationalError:
            return True
        return False


class QueueingCursor(psycopg.Cursor[Any]):
    """The cursor through which SQLAlchemy's statements follow the queued ones."""

    connection: QueueingConnection

    def execute(self, *args: Any, **kwargs: Any) -> Self:
        with self.connection.after_queued():
            return super().execute(*args, **kwargs)

    def executemany(self, *args: Any, **kwargs: Any) -> None:
        with self.connection.after_queued():
            super().executemany(*args, **kwargs)

"""What rests on psycopg's internals: a time limit on each wait for the server, for which it has no setting."""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")


class ServerSilent(psycopg.OperationalError):
    """The server did not answer in time, and the connection has been closed."""


class TimedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server."""

    # In seconds. TCP's own limits do not help when a proxy or a frozen server still acknowledges each packet.
    answer_timeout: float

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """Each of psycopg's waits for the server comes through here."""
        timeout, began = timeout or self.answer_timeout, time.monotonic()
        try:
            return super().wait(gen, interval, timeout)
        except psycopg.OperationalError as error:
            if error.sqlstate or time.monotonic() - began < timeout:
                raise
        self.pgconn.finish()
        raise ServerSilent(f"the server did not answer for {timeout:g} s")

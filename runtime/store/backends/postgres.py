"""The PostgreSQL backend, which any number of machines can share."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection

from cc2.errors import BadInput, StoreError

from ..hashing import lock_key
from .base import ANY_CHANGE, MAX_CONNECTIONS, Backend, DuplicateRow, new_engine

CLOCK_SECONDS = 1.0
NOTIFY_DELAY = 0.25
POLL_SECONDS = 0.1
RECONNECT_DELAY = 0.5
# A writer that dies just after its commit never notifies, so listeners also look for themselves this often.
LISTEN_SECONDS = 5.0

_CAUSES = {
    "25006": "is read-only",
    "42501": "does not allow this database user to do that",
    "53100": "cannot grow: the disk is full",
    "XX001": "is corrupt: restore it from a backup",
    "XX002": "has a corrupt index: rebuild it with REINDEX",
}


class Postgres(Backend):
    """A PostgreSQL database, reached through psycopg."""

    kind = "postgresql"
    dialect = "postgresql"
    driver_error = psycopg.Error

    def __init__(self, url: str, lock_timeout: float) -> None:
        address = re.sub(r"^[^:]+", "postgresql", url)
        self._options: dict[str, Any] = connection_options(address, lock_timeout)
        where = "".join(
            template.format(self._options[key])
            for key, template in (("user", "{}@"), ("host", "{}"), ("port", ":{}"), ("dbname", "/{}"))
            if key in self._options
        )
        super().__init__(f"postgresql://{where}", address, lock_timeout)
        # The engine's pool, and not psycopg_pool's: that one connects in the background, so it reports an outage
        # as a timeout with no cause, and after a restart it sleeps between stale connections until that timeout.
        self._engine = new_engine(
            "postgresql+psycopg://",
            self._connect,
            pool_size=MAX_CONNECTIONS,
            max_overflow=0,
            pool_timeout=lock_timeout,
            pool_pre_ping=True,
            pool_use_lifo=True,
            # Every transaction is ended before its connection goes back.
            pool_reset_on_return=None,
            use_native_hstore=False,
        )
        self._clock_read_at = 0.0
        self._notify_timer: threading.Timer | None = None
        self._notify_lock = threading.Lock()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._options)
        connection.execute(
            f"SET lock_timeout = {round(self.lock_timeout * 1000)};"
            # A process that hangs inside a transaction must not keep the others' locks for ever.
            "SET idle_in_transaction_session_timeout = '2min';"
            # A statement that follows a lock must see what the lock's last holder wrote.
            "SET default_transaction_isolation = 'read committed'"
        )
        return connection

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if not 0 <= time.time() - self._clock_read_at < CLOCK_SECONDS:
                clock = connection.exec_driver_sql("SELECT date_part('epoch', clock_timestamp())").scalar_one()
                now = time.time()
                self.clock_skew, self._clock_read_at = clock - now, now
            yield connection
        if write:
            self._schedule_notify()

    def commit_pipelined(self, sql: bytes, values: Sequence[Any], shared_lock: str | None) -> bool:
        """Takes the lock, runs the statement and commits, in one round trip. True if the statement returned a row.

        Outside BEGIN, the statements of one pipeline are one transaction.
        """
        with self.translating_errors(), closing(self._engine.raw_connection()) as pooled:
            connection = pooled.driver_connection
            assert isinstance(connection, psycopg.Connection)
            cursor = psycopg.RawCursor(connection)
            if shared_lock is None:
                cursor.execute(sql, values)
            else:
                with connection.pipeline():
                    connection.execute("SELECT pg_advisory_xact_lock_shared(%s)", [lock_key(shared_lock)])
                    cursor.execute(sql, values)
        self._schedule_notify()
        return cursor.rowcount > 0

    def _schedule_notify(self) -> None:
        """NOTIFY holds a global lock until its commit, so it is sent apart from the writes, once for many."""
        with self._notify_lock:
            if self._notify_timer is None:
                self._notify_timer = threading.Timer(NOTIFY_DELAY, self._notify)
                self._notify_timer.start()

    def _notify(self) -> None:
        with self._notify_lock:
            self._notify_timer = None
        with suppress(StoreError), self.translating_errors(), self._engine.connect() as connection:
            connection.exec_driver_sql(f"SET LOCAL synchronous_commit = off; NOTIFY {ANY_CHANGE}")

    async def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        wait = min(every or LISTEN_SECONDS, LISTEN_SECONDS)
        while not self.closed:
            try:
                async with await psycopg.AsyncConnection.connect(autocommit=True, **self._options) as listener:
                    await listener.execute(f"LISTEN {topic}")
                    while not self.closed:
                        yield
                        if topic == ANY_CHANGE:
                            # Each writing process notifies, and one look covers them all.
                            await asyncio.sleep(POLL_SECONDS)
                        async for _ in listener.notifies(timeout=wait, stop_after=1):
                            pass
            except psycopg.OperationalError:
                yield
                await asyncio.sleep(RECONNECT_DELAY)

    def explain_driver_error(self, error: BaseException) -> StoreError:
        state = getattr(error, "sqlstate", None)
        detail = " ".join(str(error).partition("\n")[0].split())
        if password := self._options.get("password"):
            detail = detail.replace(password, "***")
        if state == "23505":
            return DuplicateRow(f"the store {self.name} already holds that row: {detail}")
        if state == "55P03":
            return self.locked()
        unreachable = isinstance(error, psycopg.OperationalError) and (state is None or state[:2] in ("08", "57"))
        return self.failure(f"{'cannot be reached' if unreachable else _CAUSES.get(state or '', 'failed')} ({detail})")

    def close(self) -> None:
        if timer := self._notify_timer:
            timer.cancel()
            self._notify()
        self.closed = True
        self._engine.dispose()


def connection_options(address: str, lock_timeout: float) -> dict[str, str]:
    """libpq's options for a URL. An error never quotes the URL, as any part of a malformed one may be the password."""
    malformed = BadInput(
        "the store's URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @ / ? % or space in the password percent-encoded"
    )
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(address).items()}
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    spilled = any("@" in given.get(key, "") for key in ("host", "dbname"))
    if spilled or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise malformed
    # Without these, a server that vanishes from the network is waited for for hours.
    limits = {"connect_timeout": str(max(2, round(lock_timeout))), "keepalives_idle": "30", "tcp_user_timeout": "30000"}
    return {**limits, "application_name": "cc2", **given, "client_encoding": "UTF8"}

"""The PostgreSQL backend, which any number of machines can share.

A pooler may give each transaction another session. Behind one, each transaction brings its own settings, and no
statement is prepared.
"""

import asyncio
import re
import threading
import time
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, Executable, event, exc

from cc2.errors import BadInput, StoreError
from cc2.runtime.forks import after_fork, leave_to_parent

from ..errors import UNANSWERED, CommitUnanswered, DuplicateRow, StoreUnavailable
from ..hashing import lock_key
from ..locations import POSTGRES_FORM
from ..statements import numbered_sql, storable_values
from .base import ANY_CHANGE, Backend, Queued, new_engine
from .postgres_connection import QueueingConnection, QueueingCursor

# The limits on one statement and on a server's silence, as multiples of the limit on a wait for a lock.
STATEMENT_FACTOR = 1.5
SILENCE_FACTOR = 2
PREPARE_AFTER = 5
CLOCK_SECONDS = 1.0
NOTIFY_DELAY = 0.25
POLL_SECONDS = 0.1
RECONNECT_DELAY = 0.5
# Listeners also look for themselves this often: a writer may die just after its commit, and a pooler in transaction
# mode passes no notification on.
LISTEN_SECONDS = 5.0

_CAUSES = {
    "25006": "is read-only",
    "42501": "does not allow this database user to do that",
    "53100": "cannot grow: the disk is full",
    "XX001": "is corrupt: restore it from a backup",
    "XX002": "has a corrupt index: rebuild it with REINDEX",
    "57014": "did not finish a statement in time",
}

# The server's own default may be stricter, and a statement that follows a lock must see what its last holder wrote.
_BEGIN_WRITE = b"BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_READ = b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Unless `local`, they last as long as the session.
_SETTINGS = (
    "SELECT set_config('lock_timeout', '{lock:.0f}', {local}),"
    " set_config('statement_timeout', '{statement:.0f}', {local}),"
    # A process that hangs inside a transaction must not keep the others' locks for ever.
    " set_config('idle_in_transaction_session_timeout', '{idle:.0f}', {local}),"
    " set_config('default_transaction_isolation', 'read committed', {local}),"
    # A verdict that a crash took back would let its tool run again. Each other value waits for the disk already.
    " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), {local}),"
    " {local}"
)
_CLOCK = b"SELECT date_part('epoch', clock_timestamp())"


class _Pipelined:
    """A queued statement, whose cursor has its result once the connection's queue has been sent."""

    def __init__(self, driver: QueueingConnection, cursor: psycopg.Cursor[Any]) -> None:
        self._driver, self._cursor = driver, cursor

    def rows(self) -> Sequence[Any]:
        return self._answered().fetchall()

    def count(self) -> int:
        return self._answered().rowcount

    def _answered(self) -> psycopg.Cursor[Any]:
        if self._cursor.pgresult is None:
            self._driver.send_queued()
        return self._cursor


class Postgres(Backend):
    """A PostgreSQL database, reached through psycopg."""

    kind = "postgresql"
    dialect = "postgresql"
    driver_error = psycopg.Error

    def __init__(self, url: str, lock_timeout: float, connections: int) -> None:
        self._options: dict[str, Any] = connection_options(url, lock_timeout)
        where = "".join(
            template.format(self._options[key])
            for key, template in (("user", "{}@"), ("host", "{}"), ("port", ":{}"), ("dbname", "/{}"))
            if key in self._options
        )
        super().__init__(f"postgresql://{where}", url, lock_timeout)
        self.connections = connections
        self._settings = _settings(lock_timeout, lock_timeout * STATEMENT_FACTOR)
        self._engine = self._new_engine()
        self._clock_read_at = 0.0
        self._notify_timer: threading.Timer | None = None
        self._notify_lock = threading.Lock()
        after_fork(self, Postgres._leave_to_parent)

    # Connections

    def _leave_to_parent(self) -> None:
        """A forked child opens its own connections. Using or closing an inherited one would break it for the parent."""
        leave_to_parent(self._engine)
        self._engine, self._notify_timer, self._notify_lock = self._new_engine(), None, threading.Lock()

    def _new_engine(self) -> Engine:
        # The engine's pool, and not psycopg_pool's: that one connects in the background, so it reports an outage
        # as a timeout with no cause, and after a restart it sleeps between stale connections until that timeout.
        engine = new_engine(
            "postgresql+psycopg://",
            self._connect,
            pool_size=self.connections,
            max_overflow=0,
            pool_timeout=self.lock_timeout,
            pool_use_lifo=True,
            # Every transaction is ended before its connection goes back.
            pool_reset_on_return=None,
            use_native_hstore=False,
        )

        @event.listens_for(engine, "checkout")
        def replace_if_closed(driver: QueueingConnection, *_: object) -> None:
            # In place of a ping, which would add a round trip to each transaction.
            if driver.hung_up():
                raise exc.InvalidatePoolError("the server closed the connection")

        return engine

    def _connect(self) -> QueueingConnection:
        driver = QueueingConnection.connect(
            autocommit=True, cursor_factory=QueueingCursor, prepare_threshold=None, **self._options
        )
        driver.answer_timeout = self.lock_timeout * SILENCE_FACTOR
        # A pooler greets its clients with a process id of its own making.
        pooled = f"pg_backend_pid() <> {driver.info.backend_pid}"
        try:
            ((*_, driver.pooled),) = driver.execute(
                _settings(self.lock_timeout, self.lock_timeout * STATEMENT_FACTOR, local=pooled)
            )
        except BaseException:
            driver.close()
            raise
        if driver.pooled:
            # It may be sent what a listener asked for, which psycopg would otherwise keep.
            driver.add_notify_handler(lambda _: None)
        else:
            driver.prepare_threshold = PREPARE_AFTER
        return driver

    @contextmanager
    def _connection(self) -> Iterator[tuple[Connection, QueueingConnection]]:
        """A connection from the pool. Whatever the block leaves unsent or uncommitted is dropped."""
        with self._engine.connect() as connection:
            driver = _driver(connection)
            try:
                yield connection, driver
            except BaseException:
                driver.roll_back()
                # It fails on a closed connection, and must not hide the error that closed it.
                with suppress(exc.DBAPIError):
                    connection.rollback()
                raise
            finally:
                driver.answer_timeout = self.lock_timeout * SILENCE_FACTOR

    # Transactions

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        with self._connection() as (connection, driver):
            self._begin(driver, _BEGIN_WRITE if write else _BEGIN_READ)
            yield connection
            driver.queue(b"COMMIT")
            self._send_commit(driver, write)

    @contextmanager
    def lookup(self) -> Iterator[Connection]:
        with self._connection() as (connection, driver):
            # Outside BEGIN each round trip is a transaction.
            driver.before_each = self._settings if driver.pooled else None
            try:
                yield connection
            finally:
                driver.before_each = None
                driver.queued.clear()

    def commit_pipelined(self, sql: bytes, values: Sequence[Any], shared_lock: str | None) -> bool:
        """Takes the lock, runs the statement and commits, in one round trip. True if the statement returned a row.

        Outside BEGIN, the statements of one pipeline are one transaction.
        """
        with self.translating_errors(), self._connection() as (_, driver):
            if driver.pooled:
                self._begin(driver, _BEGIN_WRITE)
            if shared_lock is not None:
                driver.queue(b"SELECT pg_advisory_xact_lock_shared($1::bigint)", [lock_key(shared_lock)])
            cursor = driver.queue(sql, values)
            if driver.pooled:
                driver.queue(b"COMMIT")
            self._send_commit(driver, write=True)
        return cursor.rowcount > 0

    def _begin(self, driver: QueueingConnection, begin: bytes) -> None:
        driver.queue(begin)
        if driver.pooled:
            driver.queue(self._settings)
        if not 0 <= time.time() - self._clock_read_at < CLOCK_SECONDS / 2:
            driver.queue(_CLOCK, then=self._set_clock)

    def _send_commit(self, driver: QueueingConnection, write: bool) -> None:
        try:
            driver.send_queued()
        except psycopg.Error as error:
            # A pooler that loses its server says so with an error of its own, which is no answer either.
            if write and (driver.closed or _is_cut_off(error)):
                raise CommitUnanswered(f"{self.explain_driver_error(error)}{UNANSWERED}") from None
            raise
        if write:
            self._schedule_notify()

    def queue(self, connection: Connection, statement: Executable, parameters: Mapping[str, Any]) -> Queued:
        sql, constants, names = _compiled(statement, frozenset(parameters))
        values = storable_values(parameters[name] if name in parameters else constants[name] for name in names)
        return self.queue_sql(connection, sql, values)

    def queue_sql(self, connection: Connection, sql: bytes, values: Sequence[Any]) -> Queued:
        driver = _driver(connection)
        return _Pipelined(driver, driver.queue(sql, values))

    def allow(self, connection: Connection, seconds: float) -> None:
        driver = _driver(connection)
        driver.queue(_settings(seconds, seconds))
        driver.answer_timeout += seconds

    def now(self, connection: Connection) -> float:
        if not 0 <= time.time() - self._clock_read_at < CLOCK_SECONDS:
            driver = _driver(connection)
            driver.queue(_CLOCK, then=self._set_clock)
            driver.send_queued()
        return time.time() + self.clock_skew

    def _set_clock(self, cursor: psycopg.Cursor[Any], sent: float) -> None:
        """The server read its clock at some time within the round trip. The skew moves only as far as it must."""
        ((clock,),), received = cursor.fetchall(), time.time()
        self.clock_skew = min(max(self.clock_skew, clock - received), clock - sent)
        self._clock_read_at = received

    # Notifications

    def _schedule_notify(self) -> None:
        """NOTIFY holds a global lock until its commit, so it is sent apart from the writes, once for many."""
        with self._notify_lock:
            if self._notify_timer is None:
                self._notify_timer = threading.Timer(NOTIFY_DELAY, self._notify)
                self._notify_timer.start()

    def _notify(self) -> None:
        with self._notify_lock:
            self._notify_timer = None
        with suppress(StoreError), self.translating_errors(), self._connection() as (_, driver):
            driver.execute(f"SET LOCAL synchronous_commit = off; NOTIFY {ANY_CHANGE}")

    async def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        wait = min(every or LISTEN_SECONDS, LISTEN_SECONDS)
        while not self.closed:
            try:
                async with await psycopg.AsyncConnection.connect(autocommit=True, **self._options) as listener:
                    async with asyncio.timeout(self.lock_timeout):
                        await listener.execute(f"LISTEN {topic}")
                    while not self.closed:
                        yield
                        if topic == ANY_CHANGE:
                            # Each writing process notifies, and one look covers them all.
                            await asyncio.sleep(POLL_SECONDS)
                        async for _ in listener.notifies(timeout=wait, stop_after=1):
                            pass
            except (psycopg.OperationalError, TimeoutError):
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
        if state in _CAUSES:
            return self.failure(f"{_CAUSES[state]} ({detail})", StoreUnavailable if state == "57014" else StoreError)
        if _is_cut_off(error):
            return self.failure(f"cannot be reached ({detail})", StoreUnavailable)
        return self.failure(f"failed ({detail})")

    def close(self) -> None:
        if timer := self._notify_timer:
            timer.cancel()
            self._notify()
        self.closed = True
        self._engine.dispose()


def _is_cut_off(error: BaseException) -> bool:
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))


def _driver(connection: Connection) -> QueueingConnection:
    driver = connection.connection.dbapi_connection
    assert isinstance(driver, QueueingConnection)
    return driver


def _settings(lock_seconds: float, statement_seconds: float, local: str = "true") -> bytes:
    lock, statement, idle = (1000 * each for each in (lock_seconds, statement_seconds, max(120, statement_seconds)))
    return _SETTINGS.format(lock=lock, statement=statement, idle=idle, local=local).encode()


_compiled = lru_cache(maxsize=256)(numbered_sql)


@contextmanager
def lone_transaction(url: str, lock_timeout: float) -> Iterator[psycopg.Connection[Any]]:
    """A transaction on a connection outside any pool, with the store's limits on waits."""
    options: dict[str, Any] = connection_options(url, lock_timeout)
    # No prepared statement, as a pooler needs.
    with QueueingConnection.connect(prepare_threshold=None, **options) as connection:
        connection.answer_timeout = lock_timeout * SILENCE_FACTOR
        connection.execute(f"SET LOCAL lock_timeout = {round(lock_timeout * 1000)}")
        yield connection


def connection_options(address: str, lock_timeout: float) -> dict[str, str]:
    """libpq's options for a URL. An error never quotes the URL, as any part of a malformed one may be the password."""
    malformed = BadInput(
        f"the store's URL is malformed; write {POSTGRES_FORM}, with any @ / ? % or space in the password URL-encoded"
    )
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(address).items()}
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    # These are the parts that messages show, and a mistyped separator leaves the password in one of them.
    shapes = {"user": r"[^:;=]*", "host": r"[^@;=\s]*", "port": r"[\d,]*", "dbname": r"[^@:=]*"}
    if not all(re.fullmatch(shape, given.get(key, "")) for key, shape in shapes.items()):
        raise malformed
    # Without these, a server that vanishes from the network is waited for for hours.
    limits = {"connect_timeout": str(max(2, round(lock_timeout))), "keepalives_idle": "30", "tcp_user_timeout": "30000"}
    return {**limits, "application_name": "cc2", **given, "client_encoding": "UTF8"}

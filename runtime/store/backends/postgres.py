"""PostgreSQL, for any number of machines."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

import psycopg
from psycopg.conninfo import conninfo_to_dict

from cc2.errors import BadInput, StoreError

from ..fenced_write import FencedWrite
from ..lanes import MAX_LANES, Lanes
from ..pipeline import Pipeline
from ..threads import Threads
from ..transactions import lock_key
from .base import ANY_CHANGE, MAX_CONNECTIONS, Connection, DuplicateRow, PooledBackend

CLOCK_SECONDS = 1.0
NOTIFY_DELAY = 0.25
POLL_SECONDS = 0.1
RECONNECT_DELAY = 0.5
# A writer that dies just after its commit never notifies, so listeners also look for themselves this often.
LISTEN_SECONDS = 5.0

_CLOCK = "SELECT date_part('epoch', clock_timestamp())"
_SHARE_LOCK = b"SELECT pg_advisory_xact_lock_shared($1)"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_CAUSES = {
    "25006": "is read-only",
    "42501": "does not allow this database user to do that",
    "53100": "cannot grow: the disk is full",
    "XX001": "is corrupt: restore it from a backup",
    "XX002": "has a corrupt index: rebuild it with REINDEX",
}


class Postgres(PooledBackend):
    kind = "postgresql"
    dialect = "postgresql"
    errors = (psycopg.Error,)

    def __init__(self, url: str, patience: float) -> None:
        address = re.sub(r"^[^:]+", "postgresql", url)
        self._options = connection_options(address, patience)
        where = "".join(
            template.format(self._options[key])
            for key, template in (("user", "{}@"), ("host", "{}"), ("port", ":{}"), ("dbname", "/{}"))
            if key in self._options
        )
        super().__init__(f"postgresql://{where}", address, patience, MAX_CONNECTIONS - MAX_LANES)
        self._notice: threading.Timer | None = None
        self._notice_lock = threading.Lock()
        self._lanes = Lanes(partial(Threads(1).call, self._connect_for_lane))

    def connect(self) -> Connection:
        connection = psycopg.connect(autocommit=True, **self._options)  # type: ignore[arg-type]
        connection.execute(
            f"SET lock_timeout = {round(self.patience * 1000)};"
            # A process that hangs inside a transaction must not keep the others' locks for ever.
            "SET idle_in_transaction_session_timeout = '2min';"
            # A statement that follows a lock must see what the lock's last holder wrote.
            "SET default_transaction_isolation = 'read committed'"
        )
        return connection

    def connect_for_pool(self) -> Pipeline:
        return Pipeline(self.connect())

    def _connect_for_lane(self) -> Pipeline:
        connection = self.connect()
        # A batch finds its rows by their keys, so one plan serves for good, even if it was made on empty tables.
        connection.execute("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off")
        return Pipeline(connection)

    def start(self, connection: Pipeline, write: bool) -> None:
        """A write on a connection that has just been heard from begins with its first statement's round trip."""
        recent = write and 0 <= time.time() - connection.clock_read_at < CLOCK_SECONDS and connection.quiet
        connection.send("BEGIN" if write else _BEGIN_READ, {})
        if not recent:
            [(clock,)] = connection.execute(_CLOCK, {}).fetchall()
            connection.clock_read_at = time.time()
            self.skew = clock - connection.clock_read_at

    async def commit_on_loop(self, batch: FencedWrite) -> bool | None:
        lane, sound = None, False
        try:
            if (lane := await self._lanes.take()) is None:
                return None
            if batch.shares is not None:
                lane.connection.send_plain(_SHARE_LOCK, [lock_key(batch.shares)])
            lane.connection.send_plain(*batch.joined())
            await lane.commit()
            applied, sound = bool(lane.connection.rowcount), True
        except psycopg.Error as error:
            raise self.explain(error) from None
        finally:
            if lane is not None:
                self._lanes.put_back(lane, sound)
        if self._notice is None:
            self._notify_soon()
        return applied

    def dropped(self, connection: Connection) -> bool:
        return bool(connection.closed)

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        if commit and connection.closed:
            with suppress(psycopg.Error):
                super().finish(connection, write, commit=False)
            raise self.failure("rolled a transaction back, because one of its statements failed")
        super().finish(connection, write, commit)
        if write and commit and self._notice is None:
            self._notify_soon()

    def _notify_soon(self) -> None:
        """NOTIFY holds a global lock until its commit, so it is sent apart from the writes, once for many."""
        with self._notice_lock:
            if self._notice is None:
                self._notice = threading.Timer(NOTIFY_DELAY, self._notify)
                self._notice.start()

    def _notify(self) -> None:
        with self._notice_lock:
            self._notice = None
        with suppress(psycopg.Error, StoreError):
            connection = self.begin(write=True)
            try:
                connection.send("SET LOCAL synchronous_commit = off", {})
                connection.send(f"NOTIFY {ANY_CHANGE}", {})
            finally:
                super().finish(connection, write=True, commit=True)

    async def commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        wait = min(every or LISTEN_SECONDS, LISTEN_SECONDS)
        while not self.closed:
            try:
                listener = await psycopg.AsyncConnection.connect(autocommit=True, **self._options)  # type: ignore[arg-type]
                async with listener:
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

    def explain(self, error: Exception) -> StoreError:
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
        if notice := self._notice:
            notice.cancel()
            self._notify()
        self._lanes.close()
        super().close()


def connection_options(address: str, patience: float) -> dict[str, str]:
    """Never quotes the address: in a malformed one there is no telling which part is the password."""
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
    limits = {"connect_timeout": str(max(2, round(patience))), "keepalives_idle": "30", "tcp_user_timeout": "30000"}
    return {**limits, "application_name": "cc2", **given, "client_encoding": "UTF8"}

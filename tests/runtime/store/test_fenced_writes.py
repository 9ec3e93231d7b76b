import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing

import psycopg
import pytest
from sqlalchemy import bindparam, select, text, update

from cc2.errors import StoreError
from cc2.runtime.store.errors import DuplicateRow
from cc2.runtime.store.fenced_write import FencedWrite
from cc2.runtime.store.repositories import blobs
from cc2.runtime.store.statements import insert_row
from cc2.runtime.store.store import POSTGRES_CONNECTIONS, Store
from cc2.runtime.store.tables import BLOBS
from tests.support.desk import eventually

INSERT = insert_row(BLOBS)
_OTHER = BLOBS.alias()
TOUCH = (
    update(BLOBS)
    .where(BLOBS.c.digest == bindparam("key"), ~select(_OTHER).where(_OTHER.c.digest == bindparam("unless")).exists())
    .values(content=bindparam("to"))
)
OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'cc2'"


def fenced(key="guard", *rows, content="x", shared_lock=None):
    made = FencedWrite(TOUCH, {"key": key, "unless": "stop", "to": "touched"}, shared_lock=shared_lock)
    for row in rows:
        made.add(INSERT, {"digest": row, "content": content})
    return made


def guarded(store):
    with store.write() as tx:
        tx.run(INSERT, digest="guard", content="untouched")
    return store


def contents(store):
    with store.read() as tx:
        return dict(tx.all(select(BLOBS)))


def connections(url):
    with psycopg.connect(url) as admin:
        return admin.execute(f"SELECT count(*) {OURS}").fetchone()[0]


async def test_rows_go_in_only_with_the_update(store):
    guarded(store)
    assert not await store.commit(fenced("absent", "a", "b"))
    with pytest.raises(DuplicateRow):
        await store.commit(fenced("guard", "a", "a"))
    assert contents(store) == {"guard": "untouched"}
    assert await store.commit(fenced("guard", "a", "b"))
    assert contents(store) == {"guard": "touched", "a": "x", "b": "x"}


@pytest.mark.parametrize(
    ("given", "kept"),
    [("100% $1 'é' \\ None", None), ("a\0b\ud800", "a\\x00b\\ud800"), ("", None), ("large " * 2_000_000, None)],
    ids=["sql", "unstorable", "empty", "larger than the socket"],
)
async def test_text_is_kept_as_a_transaction_keeps_it(store, given, kept):
    assert await guarded(store).commit(fenced("guard", "fenced", content=given))
    with store.write() as tx:
        tx.run(INSERT, digest="plain", content=given)
    found = contents(store)
    assert found["fenced"] == found["plain"] == (given if kept is None else kept)


async def test_a_crowd_of_writes_stays_within_the_connections(postgres_url):
    with Store.open(postgres_url) as store:
        guarded(store)
        assert all(await asyncio.gather(*(store.commit(fenced("guard", str(number))) for number in range(60))))
        assert len(contents(store)) == 61
        assert connections(postgres_url) <= POSTGRES_CONNECTIONS
    await eventually(lambda: connections(postgres_url) == 0)


async def test_a_write_waits_for_its_lock_off_the_loop_and_then_sees_what_was_written(store_url):
    # Under the server's own default the update would take its snapshot before the lock was granted.
    stricter = "?options=-c%20default_transaction_isolation%3Dserializable" if "://" in store_url else ""
    with Store.open(store_url) as holder, Store.open(store_url + stricter) as store:
        assert await guarded(store).commit(fenced())
        with holder.write() as tx:
            tx.lock("name")
            waiting = asyncio.ensure_future(store.commit(fenced("guard", "late", shared_lock="name")))
            assert not (await asyncio.wait([waiting], timeout=0.3))[0]
            tx.run(INSERT, digest="stop", content="revoked")
        assert not await waiting
        assert "late" not in contents(store)


async def test_the_lock_is_still_held_while_the_write_runs(postgres_url):
    held = text(
        "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database"
        " WHERE locktype = 'advisory' AND granted AND datname = current_database()"
    )
    blocked = text("SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
    with Store.open(postgres_url) as holder, Store.open(postgres_url) as store:
        guarded(store)
        # psycopg prepares a statement once it has run a few times, and then sends it differently.
        for _ in range(8):
            with holder.write() as tx:
                fenced().apply(tx)
                waiting = asyncio.ensure_future(store.commit(fenced(shared_lock="name")))
                await eventually(lambda: tx.value(blocked))
                assert tx.value(held) == 1
            assert await waiting


def test_many_threads_with_their_own_event_loops_share_a_store(store):
    async def commit_some(name):
        return all(await asyncio.gather(*(store.commit(fenced("guard", f"{name}{number}")) for number in range(10))))

    guarded(store)
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda name: asyncio.run(commit_some(name)), "abcd"))
    assert len(contents(store)) == 41


async def test_a_write_that_waits_in_vain_says_so(store_url):
    with Store.open(store_url) as holder, Store.open(store_url, lock_timeout=0.2) as store:
        guarded(store)
        with holder.write() as tx:
            tx.lock("name")
            with pytest.raises(StoreError, match="is locked"):
                await store.commit(fenced("guard", "a", shared_lock="name"))
        assert await store.commit(fenced("guard", "a", shared_lock="name"))


async def test_a_cancelled_write_leaves_no_answer_for_the_next(postgres_url):
    with Store.open(postgres_url) as store:
        assert await guarded(store).commit(fenced())
        with store.write() as tx:
            tx.lock("name")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(store.commit(fenced(shared_lock="name")), 0.1)
        assert not await store.commit(fenced("absent"))


async def test_a_connection_that_the_server_ended_is_not_used_again(postgres_url):
    with Store.open(postgres_url) as store:
        assert await guarded(store).commit(fenced())
        with psycopg.connect(postgres_url) as admin:
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {OURS}")
        await asyncio.sleep(0.01)
        assert await store.commit(fenced("guard", "after"))


def test_writes_are_served_on_one_event_loop_after_another(postgres_url):
    with Store.open(postgres_url) as store:
        guarded(store)
        assert all(
            asyncio.run(store.commit(fenced("guard", str(number)))) for number in range(2 * POSTGRES_CONNECTIONS)
        )
        with asyncio.Runner() as first, asyncio.Runner() as second:
            assert first.run(store.commit(fenced("guard", "first")))
            assert second.run(store.commit(fenced("guard", "last")))
    asyncio.run(eventually(lambda: connections(postgres_url) == 0))


async def test_a_closed_store_takes_no_write(store):
    guarded(store).close()
    with pytest.raises(StoreError, match="is closed"):
        await store.commit(fenced())


def test_a_restored_sqlite_backup_goes_back_to_its_write_ahead_log(tmp_path):
    Store.open(tmp_path / "store.db").close()
    with closing(sqlite3.connect(tmp_path / "store.db")) as original:
        original.execute("VACUUM INTO ?", [str(tmp_path / "restored.db")])
    with Store.open(tmp_path / "restored.db") as store, store.write() as tx:
        assert tx.value(text("PRAGMA journal_mode")) == "wal"


async def test_on_postgresql_a_topic_wakes_only_for_what_notifies_it(postgres_url):
    with Store.open(postgres_url) as store:
        async with aclosing(store.changes(topic="news")) as news, aclosing(store.changes()) as anything:
            await anext(news), await anext(anything)
            woken = asyncio.ensure_future(anext(news))
            assert await guarded(store).commit(fenced())
            await anext(anything)
            assert not woken.done()
            with store.write() as tx:
                blobs.put(tx, "news")
                tx.notify("news")
            await asyncio.wait_for(woken, 3)

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from cc2.runtime.store.errors import DuplicateRow
from cc2.runtime.store.repositories import blobs
from cc2.runtime.store.statements import insert_missing, insert_row, upsert_row
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import BLOBS

INSERT = insert_row(BLOBS)


def test_a_statement_that_fails_commits_nothing(store):
    with pytest.raises(DuplicateRow), store.write() as tx:
        for digest in ("before", "twice", "twice", "after"):
            tx.run(INSERT, digest=digest, content="x")
    with store.read() as tx:
        assert tx.value(text("SELECT count(*) FROM cc2_blobs")) == 0


def test_statements_are_seen_by_later_ones_and_roll_back_with_them(store):
    content = "100% %(x)s $1 'é' \\"
    with pytest.raises(KeyError), store.write() as tx:
        tx.run(INSERT, digest="seen", content=content)
        assert blobs.get(tx, "seen") == content
        tx.run(INSERT, digest="unsent", content="x")
        raise KeyError
    with store.read() as tx:
        assert (blobs.get(tx, "seen"), blobs.get(tx, "unsent")) == (None, None)


def test_an_insert_counts_only_the_rows_that_it_wrote(store):
    inserts = [insert_missing(BLOBS), insert_missing(BLOBS), upsert_row(BLOBS)]
    with store.write() as tx:
        assert [tx.run(insert, digest="key", content="x") for insert in inserts] == [1, 0, 1]


def test_a_read_after_a_shared_lock_sees_what_the_last_holder_wrote(postgres_url):
    def read_locked():
        with store.write() as tx:
            tx.lock("name", shared=True)
            return blobs.get(tx, "news")

    with Store.open(postgres_url) as store, ThreadPoolExecutor() as pool:
        with store.write() as tx:
            tx.lock("name")
            reader = pool.submit(read_locked)
            while not (reader.done() or tx.value(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))):
                time.sleep(0.01)
            tx.run(INSERT, digest="news", content="revoked")
        assert reader.result() == "revoked"


def test_many_rows_may_outgrow_the_socket(postgres_url):
    with Store.open(postgres_url) as store, store.write() as tx:
        tx.run_many(INSERT, [{"digest": str(number), "content": "x" * 20_000} for number in range(1_200)])
        assert tx.value(text("SELECT count(*) FROM cc2_blobs")) == 1_200


async def test_the_store_does_not_wait_behind_synchronous_tools(tmp_path):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    release = threading.Event()
    tool = asyncio.ensure_future(asyncio.to_thread(release.wait, 10))
    await asyncio.sleep(0)
    with Store.open(tmp_path / "store.db") as store:
        assert await asyncio.gather(*(store.call(abs, -number) for number in range(50))) == list(range(50))
        with pytest.raises(ValueError, match="invalid literal"):
            await store.call(int, "x")
    release.set()
    assert await tool

"""Each wait on the database has a limit, and a commit waits for the disk: directly, and through a real pooler."""

import asyncio
import socket
from contextlib import nullcontext

import psycopg
import pytest
from sqlalchemy import bindparam, text, update

from cc2.errors import StoreError
from cc2.runtime.store import CommitUnanswered, FencedWrite, Store, StoreUnavailable
from cc2.runtime.store.repositories import blobs
from cc2.runtime.store.tables import BLOBS
from tests.support.stores import transaction_pooler

SETTING = (
    update(BLOBS)
    .where(BLOBS.c.digest == bindparam("key"))
    .values(content=text("current_setting('synchronous_commit')"))
)


@pytest.fixture(params=["direct", "pooled"])
def url(request, postgres_url):
    with transaction_pooler(postgres_url) if request.param == "pooled" else nullcontext(postgres_url) as url:
        yield url


@pytest.mark.parametrize("begin", [Store.read, Store.lookup, Store.write])
def test_a_slow_statement_is_ended(url, begin):
    Store.open(url).close()
    with Store.open(url, lock_timeout=0.3) as store:
        with pytest.raises(StoreUnavailable, match="did not finish a statement in time"), begin(store) as tx:
            tx.value(text("SELECT 1"))
            tx.value(text("SELECT pg_sleep(60)"))
        with store.write() as tx:
            tx.allow(60)
            assert tx.value(text("SELECT 1 FROM pg_sleep(0.7)")) == 1


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
async def test_a_commit_waits_for_the_disk_whatever_the_default(url, postgres_url, default, used):
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET synchronous_commit = {default}")
    with Store.open(url) as store:
        with store.write() as tx:
            key = blobs.put(tx, "x")
            assert tx.value(text("SHOW synchronous_commit")) == used
        assert await store.commit(FencedWrite(SETTING, {"key": key}))
        assert await store.alookup(blobs.get, key) == used


def test_a_poolers_other_clients_get_none_of_its_settings(postgres_url):
    with transaction_pooler(postgres_url, size=1) as url, Store.open(url) as store:
        for number in range(10):
            with store.write() as tx:
                blobs.put(tx, str(number))
        with psycopg.connect(url, autocommit=True) as other:
            assert other.execute("SHOW statement_timeout").fetchone() == ("0",)
            assert other.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (0,)


async def test_a_server_that_goes_silent_fails_every_caller_and_is_used_again(relay):
    Store.open(relay.url).close()
    with Store.open(relay.url, lock_timeout=0.5, connections=4) as store:
        key = await store.awrite(blobs.put, "x")
        relay.silent = True
        with pytest.raises(CommitUnanswered, match="did not answer for 1 s"):
            await store.commit(FencedWrite(SETTING, {"key": key}))
        # Two threads would take minutes to try them all.
        failures = await asyncio.gather(*(store.aread(blobs.get, key) for _ in range(500)), return_exceptions=True)
        assert all(isinstance(each, StoreUnavailable) and "cannot be reached" in str(each) for each in failures)
        relay.silent = False
        assert await store.aread(blobs.get, key) == "x"


def test_a_server_that_never_greets_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(StoreError, match="timeout expired"):
        Store.open(f"postgresql://cc2@127.0.0.1:{mute.getsockname()[1]}/cc2", lock_timeout=1)


async def test_a_crowd_behind_a_locked_file_does_not_wait_in_turn(tmp_path):
    with Store.open(tmp_path / "s.db") as holder, Store.open(tmp_path / "s.db", lock_timeout=0.5) as store:
        with holder.write():
            writes = (store.awrite(blobs.put, str(number)) for number in range(10_000))
            assert all("is locked" in str(each) for each in await asyncio.gather(*writes, return_exceptions=True))
        assert await store.awrite(blobs.put, "later")

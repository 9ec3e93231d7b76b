"""After an erasure the database's files hold none of the data, or else it says so. A kill loses nothing."""

import asyncio
import json
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import closing
from functools import partial

import pytest

from cc2 import ErasureIncomplete, Store, ThreadErased
from cc2.runtime.operations import ErasureTarget, erasing
from cc2.runtime.store import follower, rewriting, text_index, verify
from cc2.runtime.store.audit.search_terms import trigrams
from cc2.runtime.store.repositories import text_index as index
from cc2.runtime.views import DERIVED_TABLES
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE
from tests.support.erasing import database, held
from tests.support.stores import transaction_pooler
from tests.support.till import DAILY, Till, agent, pay


@pytest.fixture
def no_secure_delete(monkeypatch):
    """As on a SQLite that was built without it."""
    connect = sqlite3.connect

    def connect_plainly(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA secure_delete = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_plainly)


def is_indexed(store, user):
    with store.read() as tx:
        return bool(index.find(tx, trigrams(user), first=1, last=9_999, limit=1))


@pytest.mark.parametrize("seed", [16])
async def test_interleaved_threads_leave_no_byte_and_lose_none(no_secure_delete, till, store_url, seed):
    rng, users = random.Random(seed), [f"person{number}x" for number in range(8)]
    await till.publish_text(agent(f"hard {DAILY} <= 900, on: :pay", "hard calls(:note, within: hours(1)) < 999"))
    left = set(users)

    def text(user):
        # Up to several pages long, but with no run that PostgreSQL would compress.
        return f"{rng.randbytes(rng.choice((0, 30, 400, 3000))).hex()} {user}"

    for _ in range(2):
        for _ in range(25):
            user = rng.choice(sorted(left))
            calls = [
                rng.choice((pay(text(user), rng.randrange(1200)), ["note", {"gives": text(user)}])) for _ in range(4)
            ]
            thread = rng.choice((None, f"{user} one", f"{user} two"))
            await till.make(*calls, message=text(user), thread_id=thread, user_id=user)
        for table in DERIVED_TABLES:
            follower.catch_up(till.store, table)
        with database(store_url) as connection:
            connection.execute("ANALYZE")
        present, gone = set(held(store_url, *users)), rng.sample(sorted(left), 2)
        assert present & set(gone)
        # From another connection, while the harness has the store open.
        with Store.open(store_url) as store:
            follower.catch_up(store, text_index.TEXT_INDEX)
            assert all(is_indexed(store, user) == (user in present) for user in gone)
            for user in gone:
                erasing.erase(store, ErasureTarget.of(user=user))
            assert not any(is_indexed(store, user) for user in gone)
        left -= set(gone)

        assert set(held(store_url, *users)) == present & left
    assert verify(till.store).ok


async def test_erasing_the_last_thread_leaves_no_sample_of_it_behind_a_pooler(postgres_url):
    with transaction_pooler(postgres_url) as pooled:
        async with Till(pooled) as till:
            await till.publish_text(agent())
            await till.make(pay("QZ-payee", 1), pay("QZ-payee", 1), thread_id="QZ-chat")
            with database(postgres_url) as connection:
                connection.execute("ANALYZE")
            await till.erase(thread_id="QZ-chat")

    assert not held(postgres_url, "QZ-")


def test_a_store_of_the_first_release_is_erased_with_its_checkpoint_file(no_secure_delete, cc2, tmp_path):
    with zipfile.ZipFile(ARCHIVE) as packed:
        packed.extractall(tmp_path)
    store, runs = str(tmp_path / "store.db"), json.loads((tmp_path / "runs.json").read_text())
    words = "undeclared tool", "Exported.", "Screened.", "negative total"
    assert held(store, *words, "Please help") == [*words, "Please help"]

    report = json.loads(cc2("prune", "--older-than", "1s", "--store", store, "--json").out)

    assert {each["run"] for each in report["spared"]} == {run for name, run in runs.items() if "paused" in name}
    assert held(store, *words, "Please help") == ["Please help"]
    for each in report["spared"]:
        assert cc2("cancel", each["run"], "--store", store).code == 0
    for name in runs:
        assert cc2("erase", "--thread", name, "--store", store).code == 0
    assert not held(store, "Please help", "paused chat", '"Ana"')
    assert cc2("audit", "verify", "--replay", "--head", (tmp_path / "head").read_text(), "--store", store).code == 0


def test_the_tables_of_langgraph_on_postgres_are_erased(postgres_url):
    from langgraph.checkpoint.base import empty_checkpoint
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        for thread in ("QZ-chat", "kept"):
            checkpoint = empty_checkpoint() | {"channel_values": {"messages": [f"{thread} said"]}}
            config = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
            saver.put_writes(saver.put(config, checkpoint, {}, {"messages": "1"}), [("x", f"{thread} wrote")], "task")

    async def erase():
        async with Till(postgres_url) as till:
            await till.publish_text(agent())
            await till.make(thread_id="QZ-chat")
            await till.erase(thread_id="QZ-chat")

    asyncio.run(erase())

    assert held(postgres_url, "QZ-", "kept said", "kept wrote") == ["kept said", "kept wrote"]


async def test_a_reader_that_keeps_the_bytes_makes_it_fail_and_a_rerun_finishes(till, store_url, monkeypatch):
    monkeypatch.setattr(rewriting, "LOCK_TIMEOUT", 0.3)
    await till.publish_text(agent())
    await till.make(pay("QZ-payee", 1), user_id="ana")
    with database(store_url) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if till.store.kind == "postgresql" else "BEGIN")
        reader.execute("SELECT count(*) FROM cc2_registry").fetchall()
        with pytest.raises(ErasureIncomplete, match=r"may still be in the database's files: .*transaction") as failure:
            await till.erase(user_id="ana")
        assert (failure.value.report.threads, failure.value.report.in_files) == (1, True)
        assert held(store_url, "QZ-")

    assert (await till.erase(user_id="ana")).lines() == ["Finished an earlier erasure of 1 thread."]
    assert not held(store_url, "QZ-")


def test_a_large_store_that_is_in_use_is_rewritten_only_on_request(cc2, tmp_path, monkeypatch):
    monkeypatch.setattr(erasing.erasure, "LARGEST_REWRITE_IN_USE", 1000)
    store = str(tmp_path / "store.db")

    async def fill():
        async with Till(store) as till:
            await till.publish_text(agent())
            for user in ("ana", "bob"):
                await till.make(pay(f"QZ-{user}", 1), user_id=user)

    asyncio.run(fill())

    refused = cc2("erase", "--user", "ana", "--store", store)
    assert refused.code != 0
    assert "Erased 1 thread" in refused.out
    assert "--rewrite" in refused.err
    assert cc2("erase", "--user", "ana", "--rewrite", "--store", store).code == 0
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE cc2_events SET at = at - 100")
    assert cc2("erase", "--user", "bob", "--store", store).code == 0
    assert not held(store, "QZ-")


async def test_writers_on_sqlite_outwait_a_rewrite_that_takes_longer_than_their_limit(tmp_path, monkeypatch):
    path, connect, begun = tmp_path / "store.db", sqlite3.connect, threading.Event()

    class Slow(sqlite3.Connection):
        def execute(self, sql, *values):
            if sql == "VACUUM":
                super().execute("BEGIN IMMEDIATE")
                begun.set()
                time.sleep(1.5)
                self.rollback()
            return super().execute(sql, *values)

    with Store.open(path, lock_timeout=0.5) as hasty, Store.open(path) as store:
        async with Till(hasty) as till:
            await till.publish_text(agent())
            await till.make(pay("a", 1), user_id="ana")
            monkeypatch.setattr(sqlite3, "connect", partial(connect, factory=Slow))
            eraser = asyncio.create_task(asyncio.to_thread(erasing.erase, store, ErasureTarget.of(user="ana")))
            await asyncio.to_thread(begun.wait, 30)

            assert await asyncio.gather(*(till.allows(pay("b", 1)) for _ in range(3))) == [[True]] * 3
            assert not (await eraser).in_files
    assert not list(tmp_path.glob("*.rewriting"))


async def test_a_slow_rewrite_on_postgres_gives_way_to_a_live_call(postgres_url, monkeypatch):
    monkeypatch.setattr(rewriting, "GIVE_WAY_SECONDS", 0.1)
    slow = "CREATE FUNCTION slow(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1 FROM pg_sleep({})'"
    async with Till(postgres_url) as till:
        await till.publish_text(agent())
        await till.make(pay("QZ-payee", 1), user_id="ana")
        with database(postgres_url) as connection:
            # A table that takes long to rewrite, and that every call writes to.
            pause = "CASE WHEN starts_with(current_query(), ''CLUSTER'') THEN 60 ELSE 0 END"
            connection.execute(slow.format(pause))
            connection.execute("CREATE INDEX slowly ON cc2_runs (slow(id))")
            eraser = asyncio.create_task(till.erase(user_id="ana"))
            while not eraser.done():
                assert await till.allows(pay("b", 1)) == [True]
            with pytest.raises(ErasureIncomplete, match=r"cc2_runs was stopped.*--rewrite"):
                await eraser
            connection.execute("DROP INDEX slowly")

        assert not (await till.erase(user_id="ana", rewrite=True)).in_files
        assert not held(postgres_url, "QZ-")


def test_long_certificates_are_erased_a_few_at_a_time():
    sizes = {"a": 10, "b": 1_000_000, "c": 600_000, "d": 600_000} | dict.fromkeys(map(str, range(101)), 10)

    assert list(map(len, erasing.batches.certificate_batches(sizes))) == [2, 2, 100, 1]


# Erases in tiny batches, and has a child of its own killed at the given point: before or after some commit.
KILLED = """
import os, signal, sys
from contextlib import contextmanager
from cc2.runtime.operations import ErasureTarget, erasing
from cc2.runtime.store import Store

for module in (erasing.erasure, erasing.clearing, erasing.batches):
    module.THREADS, module.CERTIFICATES, module.ROWS = 2, 3, 4
write = Store.write

for line in sys.stdin:
    if (child := os.fork()) == 0:
        points = iter(range(int(line), -1, -1))

        @contextmanager
        def dying(self):
            with write(self) as tx:
                yield tx
                next(points) or os.kill(os.getpid(), signal.SIGKILL)
            next(points) or os.kill(os.getpid(), signal.SIGKILL)

        Store.write = dying
        erasing.erase(Store.open(sys.argv[1]), ErasureTarget.of(user="ana"))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


async def test_killed_at_any_point_it_loses_nothing_and_a_rerun_finishes(till, store_url):
    last = 'last(:pay, within: hours(1), across: :threads).args.account != "x"'
    await till.publish_text(agent(f"hard {DAILY} <= 9, on: :pay", f"hard {last}, on: :note"))
    for thread in ("QZ-one", "QZ-two", None):
        await till.make(
            *[pay("everyone's payee", 1, account="QZ-account")] * 3,
            thread_id=thread,
            user_id="ana",
            idempotency_key=thread or "k",
        )
    kept = await till.make(["note", {"gives": "kept"}], user_id="bob")
    head, kills = verify(till.store).head, 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([sys.executable, "-c", KILLED, store_url], **pipes) as eraser:
        while True:
            # An odd stride, so that it dies before and after commits.
            print(3 * kills, file=eraser.stdin, flush=True)
            if (code := int(eraser.stdout.readline())) == 0:
                break
            assert code == -signal.SIGKILL
            kills += 1
            assert verify(till.store, head=head).faults == ()
            assert await till.allows(pay("everyone's payee", 1)) == [False]

    assert kills > 5
    with pytest.raises(ThreadErased):
        await till.make(thread_id="QZ-one")
    assert [step.result for step in await till.runs.steps(kept.run_id)] == ["kept"]
    assert not held(store_url, "QZ-")

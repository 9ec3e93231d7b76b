"""A SQLite store's file is deleted, replaced or overwritten under processes that have it open."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from cc2.runtime.runs import Worker
from cc2.runtime.store import Store, StoreReplaced, verify
from tests.support.desk import Desk, call, eventually, refund, turns


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def delete(path, backup, suffixes=("", "-wal", "-shm")):
    for suffix in suffixes:
        os.unlink(f"{path}{suffix}")  # noqa: PTH108


def delete_the_log(path, backup):
    delete(path, backup, ("-wal", "-shm"))


def delete_and_restore(path, backup):
    delete(path, backup)
    backup.rename(path)


def rename_over(path, backup):
    backup.rename(path)


def copy_over(path, backup):
    subprocess.run(["cp", backup, path], check=True)


def restore_with_sqlite(path, backup):
    with closing(sqlite3.connect(backup)) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)


@pytest.fixture
async def served(tmp_path):
    """A harness that has made a refund since its store was backed up."""
    desk, path, backup = Desk(tmp_path), tmp_path / "store.db", tmp_path / "backup.db"
    async with desk.harness(path) as harness:
        await desk.publish(harness)
        sql(path, f"VACUUM INTO '{backup}'")
        await harness.agents.invoke("support", turns(refund(1)))
        yield desk, harness, path, backup


@pytest.mark.parametrize(
    "mishap", [delete, delete_the_log, delete_and_restore, rename_over, copy_over, restore_with_sqlite]
)
async def test_runs_and_the_worker_stop_with_the_cause(served, mishap):
    desk, harness, path, backup = served
    working = asyncio.ensure_future(Worker(harness.runs).serve())
    await asyncio.sleep(0.05)
    mishap(path, backup)
    for stopped in (harness.agents.invoke("support", turns(refund(2))), harness.runs.list(), working):
        with pytest.raises(StoreReplaced, match=r"store\.db .*(deleted|replaced|overwritten).* had it open"):
            await stopped
    assert desk.effects == [["refund", 1]]


@pytest.mark.parametrize("mishap", [delete_and_restore, rename_over])
async def test_a_run_under_way_makes_no_more_calls_and_the_new_file_is_unharmed(served, mishap):
    desk, harness, path, backup = served
    running = asyncio.ensure_future(harness.agents.invoke("support", turns(call("lookup", hold=True), refund(2))))
    await eventually(lambda: len(desk.effects) == 2)
    mishap(path, backup)
    desk.release()
    with pytest.raises(Exception, match="was replaced by another file"):
        await running
    await harness.stop()
    assert ["refund", 2] not in desk.effects
    with Store.open(path) as restored:
        assert verify(restored).ok
    assert sql(path, "SELECT count(*) FROM cc2_runs") == [(0,)]


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal", "-shm"]], ids=["the file", "with its log"])
async def test_a_plain_copy_that_takes_back_a_call_stops_the_runs(served, suffixes):
    desk, harness, path, _ = served
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    for suffix in suffixes:
        copy_over(f"{path}.copy{suffix}", f"{path}{suffix}")
    await harness.agents.invoke("support", turns(refund(2)))
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    for suffix in suffixes:
        copy_over(f"{path}{suffix}", f"{path}.copy{suffix}")
    with pytest.raises(StoreReplaced, match="overwritten"):
        await harness.agents.invoke("support", turns(refund(3)))
    assert desk.effects == [["refund", 1], ["refund", 2]]


async def test_upkeep_is_no_replacement(served):
    desk, harness, path, _ = served
    checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
    for upkeep in (checkpoint, "VACUUM", checkpoint, "ANALYZE", "CREATE INDEX mine ON cc2_runs (user_id)", checkpoint):
        sql(path, upkeep)
        path.touch()
        await harness.agents.invoke("support", turns(refund(2)))
    assert len(desk.effects) == 7


def test_the_commands_name_the_cause(tmp_path):
    Store.open(path := tmp_path / "store.db").close()

    def start(*words):
        command = [sys.executable, "-m", "cc2", *words, "--store", path]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    with start("worker") as worker, start("serve", "--port", "0") as server:
        try:
            assert "is ready" in worker.stdout.readline()
            health = httpx.URL(server.stdout.readline().split()[1]).join("/healthz")
            assert httpx.get(health, trust_env=False, timeout=30).status_code == 200
            delete(path, None)
            answer = httpx.get(health, trust_env=False, timeout=30)
            assert answer.status_code == 503 and "deleted or replaced" in answer.text
            assert "was deleted" in server.stderr.readline()
            assert worker.wait(30) == 1
            said = worker.stderr.read()
            assert "error: the store" in said and "was deleted" in said and "Traceback" not in said
        finally:
            worker.kill()
            server.kill()
    assert not path.exists()

"""The backups that docs/operations.md describes. Each life of a worker is a process of its own."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from cc2.runtime.store.audit import verification
from cc2.testing import TestHarness
from tests.production.faults import bank
from tests.production.processes import in_a_process
from tests.support.stores import fresh_database, own_postgres


async def pause_both_then_publish(store, folder):
    bank.publish(store, 1)
    async with bank.equip(TestHarness(store=store), bank.books(folder)[0]) as harness:
        for agent in bank.AGENTS:
            assert (await harness.agents.invoke(agent, bank.order(agent, [1, 2, 3, 300]))).interrupted
        bank.publish(store, 2)
        return verification.verify(harness.store).head


async def approve_and_resume(store, folder):
    async with bank.equip(TestHarness(store=store), bank.books(folder)[0]) as harness:
        for step in await harness.runs.pending():
            await harness.runs.approve(step)
            assert not (await harness.runs.resume(step.run)).interrupted


@pytest.fixture
def goes_on_from(cc2, tmp_path):
    def check(restored, head):
        assert cc2("audit", "verify", "--store", restored, "--replay", "--head", head).code == 0
        in_a_process(approve_and_resume, restored, tmp_path)
        effects = bank.books(tmp_path)[0].read()
        paid = sorted((effect["agent"], effect["item"], effect["revision"]) for effect in effects)
        assert paid == [(agent, item, "1") for agent in bank.AGENTS for item in range(4)]
        assert len({effect["pid"] for effect in effects}) == 2

    return check


def test_paused_runs_go_on_from_a_dump_in_another_worker_on_their_old_revision(goes_on_from, tmp_path):
    with own_postgres() as server, fresh_database(server.url) as old, fresh_database(server.url) as new:
        head, dump = in_a_process(pause_both_then_publish, old, tmp_path), tmp_path / "cc2.dump"
        subprocess.run([server.programs / "pg_dump", "--format=custom", "--file", dump, old], check=True)
        restore = [server.programs / "pg_restore", "--single-transaction", "--no-owner", "--dbname", new, dump]
        subprocess.run(restore, check=True)
        goes_on_from(new, head)


def test_paused_runs_go_on_from_a_copy_of_the_sqlite_file(goes_on_from, tmp_path):
    head = in_a_process(pause_both_then_publish, tmp_path / "store.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.db")) as original:
        original.execute("VACUUM INTO ?", [str(tmp_path / "copy.db")])
    goes_on_from(tmp_path / "copy.db", head)

"""The store fails under a LangGraph run. The next tool does not run, and the run ends well once the store is mended."""

import os
import resource
import sqlite3
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from cc2 import RunFailed
from cc2.errors import StoreError
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from cc2.testing import TestHarness
from tests.production.faults import bank
from tests.production.processes import in_a_process
from tests.support.desk import reaches

NOBODY = 65534


class Items(list):
    """A ledger in memory, so that a tool which runs is seen even when no file can be written."""

    def add(self, *, item, **_):
        self.append(item)


@contextmanager
def full_disk(store):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def locked_file(store):
    with closing(sqlite3.connect(store.address, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def locked_table(store):
    with psycopg.connect(store.address) as other:
        other.execute("LOCK TABLE cc2_certificates IN EXCLUSIVE MODE")
        yield


@contextmanager
def read_only_database(store):
    """As after a failover to a standby: the connections drop, and the new ones cannot write."""
    with psycopg.connect(store.address, autocommit=True) as admin:
        for setting in ("on", "off"):
            admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = {setting}")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
            if setting == "on":
                yield


async def through_a_fault(location, fault, moment):
    """What the caller is told, what had been paid by then, and what has been paid in the end."""
    paid, struck, failing = Items(), [], ExitStack()

    def passing(now):
        if now == moment and paid and not struck:
            struck.append(failing.enter_context(fault(store)))

    bank.publish(location, 1)
    with Store.open(location, lock_timeout=1) as store:
        async with bank.equip(TestHarness(store=store, lease_seconds=2), paid, passing=passing) as harness:
            with failing, pytest.raises(StoreError) as stopped:
                await harness.agents.invoke("teller", bank.order("teller", [1, 2, 3, 4]))
            by_then, run = list(paid), stopped.value.run_id
            await reaches(harness, run, "lost")
            for unknown in await harness.runs.pending():
                await harness.runs.settle(unknown, happened=True)
            assert (await harness.runs.resume(run)).text == "done" and verification.verify(store).ok
    return str(stopped.value), by_then, sorted(paid)


@pytest.mark.parametrize(
    ("store_url", "fault", "moment", "cause"),
    [
        ("sqlite", full_disk, "storing the verdict", "the disk is full"),
        ("sqlite", full_disk, "storing the outcome", "the disk is full"),
        ("sqlite", full_disk, "before the checkpoint", "the disk is full"),
        ("sqlite", locked_file, "storing the verdict", "is locked"),
        ("postgresql", locked_table, "storing the verdict", "is locked"),
        ("postgresql", read_only_database, "storing the verdict", "is read-only"),
        ("postgresql", read_only_database, "before the checkpoint", "read-only"),
    ],
    indirect=["store_url"],
)
def test_the_run_stops_says_why_and_goes_on_later(store_url, fault, moment, cause):
    said, by_then, in_the_end = in_a_process(through_a_fault, store_url, fault, moment)
    assert cause in said and "can be resumed once the store works" in said
    assert (by_then, in_the_end) == ([0], [0, 1, 2, 3])


async def test_a_run_whose_failure_could_not_be_stored_keeps_its_progress_until_it_is(tmp_path):
    bank.publish(tmp_path / "store.db", 1)
    with Store.open(tmp_path / "store.db", lock_timeout=1) as store, ExitStack() as failing:
        endings = []

        def lock_after_the_denial(call, outcome):
            endings.append(outcome.status)
            if endings == ["denied"]:
                failing.enter_context(locked_file(store))

        async with bank.equip(TestHarness(store=store, lease_seconds=2), Items()) as harness:
            harness.add_hook("after_tool", lock_after_the_denial)
            with pytest.raises(StoreError, match="is locked") as stopped:
                await harness.agents.invoke("clerk", bank.order("clerk", [5_000, 2, 3, 4]))
            failing.close()
            await reaches(harness, stopped.value.run_id, "lost")
            with pytest.raises(RunFailed, match="is denied"):
                await harness.runs.resume(stopped.value.run_id)
    with closing(sqlite3.connect(tmp_path / "store.db")) as stored:
        assert stored.execute("SELECT count(*) FROM cc2_progress").fetchone() == (0,)


async def with_a_file_read_only(folder):
    location, paid = folder / "store.db", Items()
    bank.publish(location, 1)
    async with bank.equip(TestHarness(store=location), paid) as harness:
        paused = await harness.agents.invoke("teller", bank.order("teller", [300, 2, 3, 4]))
        await harness.runs.approve(paused.pending[0])
    for path in (folder, *folder.iterdir()):
        path.chmod(0o444 if path == location else 0o777)
    with suppress(PermissionError):
        os.seteuid(NOBODY)
    with pytest.raises(StoreError) as said:
        async with bank.equip(TestHarness(store=location), paid) as harness:
            await harness.runs.resume(paused.run_id)
    return str(said.value), list(paid)


def test_an_approved_call_does_not_run_while_the_file_is_read_only():
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as folder:
        said, paid = in_a_process(with_a_file_read_only, Path(folder))
    assert paid == [] and "store.db " in said and "readonly database" in said

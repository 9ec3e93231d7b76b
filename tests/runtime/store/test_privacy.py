"""What cc2 stores and exports is readable by its owner alone."""

import os

import pytest

from cc2.runtime.store import Store
from tests.support.desk import Desk, call, turns


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.rglob("*")}


async def test_a_new_store_its_key_and_its_folders_are_private(tmp_path):
    desk = Desk(tmp_path)
    (home := tmp_path / "home").mkdir(0o755)
    async with desk.harness(home / "deep" / "er" / "s.db") as harness:
        await desk.publish(harness)
        await harness.agents.invoke("support", turns(call("login", name="ann", password="hunter2")))
        files = dict.fromkeys(["s.db", "s.db-wal", "s.db-shm", "s.db.key"], 0o600)
        assert modes(home) == {"deep": 0o700, "er": 0o700, **files}
    assert home.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(("found", "left"), [(0o644, 0o600), (0o664, 0o660), (0o660, 0o660), (0o640, 0o640)])
def test_a_store_that_all_can_read_is_closed_and_one_shared_with_a_group_stays_so(tmp_path, found, left):
    Store.open(path := tmp_path / "s.db").close()
    path.chmod(found)
    with Store.open(path, create=False):
        assert modes(tmp_path) == dict.fromkeys(["s.db", "s.db-wal", "s.db-shm"], left)


def test_an_export_is_private_and_never_replaces_the_key(cc2, tmp_path):
    Store.open(path := tmp_path / "s.db").close()
    (tmp_path / "old.jsonl").touch(0o644)
    for name in ("new.jsonl", "old.jsonl"):
        assert cc2("audit", "export", "--store", path, "-o", tmp_path / name).code == 0
        assert modes(tmp_path)[name] == 0o600
    assert "a file of the store" in cc2("audit", "export", "--store", path, "-o", f"{path}.key").err

import asyncio
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack, aclosing
from pathlib import Path

import pytest
from sqlalchemy import text

from cc2.errors import BadInput, Cc2Error, NotFound, StoreError
from cc2.runtime.store import hashing
from cc2.runtime.store.errors import DuplicateRow
from cc2.runtime.store.repositories import blobs, workers
from cc2.runtime.store.statements import insert_row
from cc2.runtime.store.store import POSTGRES_CONNECTIONS, Store
from cc2.runtime.store.tables import BLOBS
from tests.support.stores import fresh_database, own_postgres


def put(store, content):
    with store.write() as tx:
        return blobs.put(tx, content)


def holds(store, content):
    with store.read() as tx:
        return blobs.get(tx, hashing.digest(content)) == content


def in_a_process(path, *lines):
    """What the first store error says, after these lines have run with `store` open."""
    script = [
        "import os, resource, sys",
        "from cc2.errors import StoreError",
        "from cc2.runtime.store.repositories import blobs",
        "from cc2.runtime.store.store import Store",
        "Store.open(sys.argv[1]).close()",
        "try:",
        *(f"    {line}" for line in lines),
        "except StoreError as error: print(error)",
    ]
    return subprocess.run([sys.executable, "-c", "\n".join(script), path], capture_output=True, text=True).stdout


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(DuplicateRow), store.write() as tx:
        tx.run(insert_row(BLOBS), digest=blobs.put(tx, "lost"), content="again")
    put(store, "kept")
    assert (holds(store, "lost"), holds(store, "kept")) == (False, True)


def test_postgresql_never_reports_a_commit_that_it_rolled_back(postgres_url):
    with Store.open(postgres_url) as store, pytest.raises(StoreError, match="rolled"), store.write() as tx:
        blobs.put(tx, "lost")
        with pytest.raises(StoreError):
            tx.run(text("SELECT 1 / 0"))


def test_nothing_is_written_after_a_statement_has_failed(store):
    with pytest.raises(StoreError, match="rolled"), store.write() as tx:
        with pytest.raises(DuplicateRow):
            tx.run(insert_row(BLOBS), digest=blobs.put(tx, "before"), content="again")
        blobs.put(tx, "after")
    assert not holds(store, "before") and not holds(store, "after")


def test_a_locked_store_fails_closed_and_recovers(store_url):
    with Store.open(store_url) as holder, Store.open(store_url, lock_timeout=0.2) as store:
        with holder.write() as held:
            held.lock("name")
            with pytest.raises(StoreError, match=r"is locked: another writer .* 0\.2 s"), store.write() as tx:
                tx.lock("name", shared=True)
            assert not holds(store, "later")
        put(store, "later")
        assert holds(store, "later")


def test_a_store_whose_connections_are_all_in_use_says_so(store_url):
    with Store.open(store_url, lock_timeout=0.2) as store:
        with ExitStack() as readers, pytest.raises(StoreError, match="is busy"):
            for _ in range(POSTGRES_CONNECTIONS + 1):
                readers.enter_context(store.read())
        assert not holds(store, "x")


def test_an_interrupted_statement_loses_only_its_own_transaction(store):
    class Interrupting(str):
        def isascii(self):
            raise KeyboardInterrupt

    put(store, "before")
    with pytest.raises(KeyboardInterrupt), store.write() as tx:
        blobs.put(tx, "lost")
        blobs.put(tx, Interrupting("x"))
    put(store, "after")
    assert [holds(store, each) for each in ("before", "lost", "after")] == [True, False, True]


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreError, match="is closed"):
        put(store, "late")


def test_a_full_disk_fails_closed(tmp_path):
    said = in_a_process(
        tmp_path / "store.db",
        "store = Store.open(sys.argv[1])",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))",
        "with store.write() as tx: blobs.put(tx, 'x' * 10**6)",
    )
    assert "the disk is full" in said
    with Store.open(tmp_path / "store.db") as store:
        assert not holds(store, "x" * 10**6)


def test_a_read_only_file_fails_closed():
    with tempfile.TemporaryDirectory() as folder:
        said = in_a_process(
            Path(folder) / "store.db",
            "os.chmod(os.path.dirname(sys.argv[1]), 0o777); os.chmod(sys.argv[1], 0o444)",
            "os.geteuid() == 0 and os.seteuid(65534)",
            "with Store.open(sys.argv[1]).write() as tx: blobs.put(tx, 'x')",
        )
    assert "is read-only" in said


def test_a_read_only_database_fails_closed(postgres_url):
    Store.open(postgres_url).close()
    with Store.open(f"{postgres_url}?options=-c%20default_transaction_read_only%3Don") as store:
        assert not holds(store, "x")
        with pytest.raises(StoreError, match="is read-only"):
            put(store, "x")


@pytest.mark.parametrize("damage", [lambda data: b"not a database\n" * 99, lambda data: data[:5000]])
def test_a_corrupt_file_is_named_and_left_alone(tmp_path, damage):
    path = tmp_path / "store.db"
    Store.open(path).close()
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StoreError, match=r"store\.db is corrupt"):
        Store.open(path)
    assert path.read_bytes() == damaged


def test_reading_creates_no_store(store_url, tmp_path):
    for _ in range(2):
        with pytest.raises(NotFound, match="there is no store"):
            Store.open(store_url, create=False)
    assert not any(tmp_path.iterdir())


def test_another_programs_database_is_no_store(tmp_path):
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE notes (text)").connection.close()
    with pytest.raises(NotFound):
        Store.open(tmp_path / "other.db", create=False)


@pytest.mark.parametrize("name", ["a b?c#d%20é.db", "deep/er/store.db", "job@2/at=12:30.db", "postgres/cc2.db"])
def test_a_file_may_have_any_name(tmp_path, name):
    with Store.open(f"sqlite:///{tmp_path / name}") as store:
        put(store, "kept")
    with Store.open(tmp_path / name, create=False) as store:
        assert holds(store, "kept")


@pytest.mark.parametrize("location", ["", ":memory:", "sqlite://", ".", "mysql://localhost/cc2"])
def test_what_cannot_be_a_store_is_bad_input(location):
    with pytest.raises(BadInput):
        Store.open(location)


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://cc2:hunter2@{server}/absent",
        "postgresql+psycopg://cc2@{server}/absent?password=hunter2",
        "postgresql://cc2:hunter2%zz@{server}/absent",
        "postgresql://cc2:x@hunter2@{server}/absent",
        "postgresql://cc2:hunter2/x@{server}/absent",
        "postgresql://cc2:hunter2@{server}/absent?unknown=1",
        "postgresql:/cc2:hunter2@{server}/absent",
        "postgresql%3A%2F%2Fcc2%3Ahunter2%40127.0.0.1%2Fabsent",
        "mysql://cc2:hunter2@{server}/absent",
        "dbname=absent password=hunter2",
        "postgresql://cc2@{server}/absent&password=hunter2",
        "postgresql://cc2%3Ahunter2@{server}/absent",
        "postgresql://cc2;hunter2@{server}/absent",
        "postgresql:///cc2:hunter2@{server}/absent",
        '"postgresql://cc2:hunter2@{server}/absent"',
        "'postgresql://cc2:hunter2@{server}/absent'",
        "“postgresql://cc2:hunter2@{server}/absent”",
        'postgresql://cc2:hunter2@{server}/absent"',
        "\ufeff postgresql://cc2:hunter2@{server}/absent\r\n",
        "postgresql ://cc2:hunter2@{server}/absent",
        "postgresql//cc2:hunter2@{server}/absent",
        "Postgres:cc2:hunter2@{server}/absent",
        "postgresql:\\\\cc2:hunter2@{server}\\absent",
        "postgress:/cc2:hunter2@{server}/absent",
        "jdbc:postgresql://{server}/absent?password=hunter2",
        "CC2_STORE=postgresql://cc2:hunter2@{server}/absent",
        "/srv/app/postgresql:/cc2:hunter2@{server}/absent",
        "sqlite:///postgresql://cc2:hunter2@{server}/absent",
        "sqlite://cc2:hunter2@{server}/absent",
        "cc2:hunter2@{server}/absent",
        "//cc2:hunter2@{server}/absent",
        "Host=127.0.0.1;Database=absent;Password=hunter2",
        "host=127.0.0.1 dbname=absent",
        "cc2@{server}/absent",
        "{server}/absent",
        "${{DATABASE_URL}}",
        '"store.db"',
        "sqlite:/store.db",
    ],
)
def test_a_mangled_url_shows_no_password_and_becomes_no_file(postgres_server_url, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = postgres_server_url.rpartition("@")[2].partition("/")[0]
    with pytest.raises(Cc2Error) as failure:
        Store.open(location.format(server=server))
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))
    assert not any(tmp_path.iterdir())


async def test_changes_wakes_on_another_connections_commit(store):
    writer = store if store.kind == "memory" else Store.open(store.address)
    # Creating the store was a commit too, and its notification may still be on its way.
    await asyncio.sleep(0.4)
    async with aclosing(store.changes()) as changes, asyncio.timeout(4):
        await anext(changes)
        woken = asyncio.ensure_future(anext(changes))
        assert not (await asyncio.wait([woken], timeout=0.3))[0]
        put(writer, "news")
        await woken
    writer.close()


async def test_a_store_outlives_a_restart_of_postgresql():
    with own_postgres() as server, Store.open(server.url) as store:
        put(store, "before")
        async with aclosing(store.changes()) as changes, asyncio.timeout(60):
            await anext(changes)
            server.stop()
            with pytest.raises(StoreError, match="cannot be reached"):
                put(store, "during")
            await anext(changes)
            server.start()
            put(store, "after")
            await anext(changes)
        server.stop()
        server.start()
        assert [holds(store, each) for each in ("before", "during", "after")] == [True, False, True]


def test_a_worker_is_live_while_its_lease_lasts(store):
    with store.write() as tx:
        for name, lease in (("gone", -1), ("leaving", 60), ("here", -1)):
            workers.announce(tx, name, manifest={"app": name}, lease=lease)
        workers.leave(tx, "leaving")
        assert workers.beat(tx, "here", lease=60, generation=3)
        assert not workers.beat(tx, "unknown", lease=60, generation=3)
    with store.read() as tx:
        assert [(each.id, each.generation) for each in workers.live(tx)] == [("here", 3)]
        assert workers.manifests(tx) == {"here": {"app": "here"}}
        assert workers.latest_manifest(tx) == {"app": "here"}


def test_a_database_with_no_declared_encoding_holds_any_script(postgres_server_url):
    with (
        fresh_database(postgres_server_url, "TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'") as url,
        Store.open(url) as store,
    ):
        put(store, "remboursé 返金")
        assert holds(store, "remboursé 返金")

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, inspect, text

from cc2.errors import StoreError
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store import schema
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import METADATA


def engine_for(url):
    url = url.replace("postgresql:", "postgresql+psycopg:") if "://" in url else f"sqlite:///{url}"
    return create_engine(url, poolclass=NullPool)


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_the_declared_tables(store_url):
    Store.open(store_url).close()
    with engine_for(store_url).connect() as connection:
        # The text index differs between the databases, so only its migration declares it.
        declared = {"include_name": lambda name, *_: not str(name).startswith("cc2_text_index")}
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE, **declared})
        assert compare_metadata(context, METADATA) == []
        for name, table in METADATA.tables.items():
            assert inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.c.keys()


def test_of_several_processes_opening_at_once_one_creates_the_store(store_url):
    script = "import sys; from cc2.runtime.store.store import Store; print('ready', flush=True); input()\n"
    script += "with Store.open(sys.argv[1]) as store: print(store.created)"
    command = [sys.executable, "-c", script, store_url]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0].strip() for process in processes) == ["False", "False", "True"]


def test_of_several_threads_opening_at_once_one_creates_the_store(store_url):
    def created(_):
        with Store.open(store_url) as store:
            return store.created

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(created, range(4))) == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (f"UPDATE {schema.VERSION_TABLE} SET version_num = '0099'", "newer cc2: its store format is 0099"),
        ("UPDATE cc2_registry SET plan_format = 7", "newer cc2: its plan format is 7"),
    ],
)
def test_a_newer_store_is_refused_by_name_and_left_untouched(store_url, edit, message):
    with Store.open(store_url) as store, store.write() as tx:
        tx.run(text(edit))
        with pytest.raises(StoreError, match="a newer cc2 has upgraded the store"):
            Registry(store).admit(tx, "support")
    before = store.kind == "sqlite" and Path(store_url).read_bytes()
    with pytest.raises(StoreError, match=message) as refusal:
        Store.open(store_url)
    assert store.name in str(refusal.value)
    assert before == (store.kind == "sqlite" and Path(store_url).read_bytes())

"""Creating and upgrading the tables. The store's format is the number of its last migration."""

import importlib
import threading
from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy import ClauseElement, MetaData, NullPool, String, column, create_engine, func, select, table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateIndex, CreateTable

from cc2.compiler.model.codec import PLAN_FORMAT

from .audit.chain import TRIM_IN_MEMORY
from .backends.base import Backend
from .backends.sqlite import SqliteFile
from .statements import DIALECTS, DialectName, Statement
from .tables import REGISTRY, Stored
from .transactions import Transaction, lock_key

VERSION_TABLE = "cc2_alembic_version"
MIGRATIONS = Path(__file__).parent / "migrations"

# Alembic keeps the migration that it is running in module-level state.
_ALEMBIC_TURN = threading.Lock()


def _find_version_table(dialect: DialectName) -> ClauseElement:
    if dialect == "postgresql":
        return select(func.to_regclass(VERSION_TABLE))
    return select(column("name")).select_from(table("sqlite_master")).where(column("name") == VERSION_TABLE)


_HAS_VERSION = Statement(_find_version_table)
STORE_FORMAT = select(column("version_num", String)).select_from(table(VERSION_TABLE))
_VERSION = Statement(STORE_FORMAT)
_PLAN_FORMAT = Statement(select(REGISTRY.c.plan_format))


@cache
def known_formats() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def all_tables() -> MetaData:
    for path in Path(__file__).parent.glob("*tables.py"):
        importlib.import_module(f".{path.stem}", __package__)
    return Stored.metadata


@cache
def memory_script() -> str:
    """The current schema in one step, for a store that has no past."""
    tables = all_tables().sorted_tables
    parts: list[ClauseElement] = [
        *map(CreateTable, tables),
        *(CreateIndex(index) for each in tables for index in each.indexes),
    ]
    statements = [str(part.compile(dialect=DIALECTS["sqlite"])) for part in parts]
    version = f"CREATE TABLE {VERSION_TABLE} AS SELECT '{known_formats()[-1]}' AS version_num"
    registry = f"INSERT INTO {REGISTRY.name} VALUES ({PLAN_FORMAT}, 0, 0)"
    return ";".join([*statements, TRIM_IN_MEMORY, version, registry])


def stored_format(backend: Backend) -> str | None:
    """None for a database that holds no store. Refuses a newer one, having only read it."""
    with Transaction(backend, write=False) as tx:
        found: str | None = tx.value(_VERSION) if tx.value(_HAS_VERSION) else None
        if found is None:
            return None
        if found not in known_formats():
            raise backend.failure(_newer("store", found, known_formats()[-1]))
        if (plan_format := tx.value(_PLAN_FORMAT)) is None:
            raise backend.failure("is corrupt: its registry is empty; restore it from a backup")
        if plan_format > PLAN_FORMAT:
            raise backend.failure(_newer("plan", plan_format, PLAN_FORMAT))
        return found


def _newer(what: str, found: object, known: object) -> str:
    return (
        f"was written by a newer cc2: its {what} format is {found}, and this release reads up to {known}. "
        "Upgrade cc2; the store was not changed"
    )


def upgrade(backend: Backend) -> bool:
    """Runs the missing migrations in one transaction, one process at a time. True if this call created the store."""
    from alembic import command
    from alembic.config import Config
    from alembic.runtime.migration import MigrationContext

    url = "sqlite://" if backend.dialect == "sqlite" else "postgresql+psycopg://"
    try:
        if isinstance(backend, SqliteFile):
            backend.connect_writer().close()
        with _ALEMBIC_TURN, closing(backend.connect()) as raw:
            with create_engine(url, creator=lambda: raw, poolclass=NullPool).begin() as connection:
                if backend.dialect == "sqlite":
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.exec_driver_sql("BEGIN")
                    connection.execute(select(func.pg_advisory_xact_lock(lock_key("migration"))))
                before = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
                created = before.get_current_revision() is None
                config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
                config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
                command.upgrade(config, "head")
            return created
    except DBAPIError as error:
        raise backend.explain(error.orig if isinstance(error.orig, Exception) else error) from None
    except backend.errors as error:
        raise backend.explain(error) from None

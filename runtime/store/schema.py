"""Creating and upgrading the tables. The store's format is the number of its last migration."""

import threading
from functools import cache
from pathlib import Path

from sqlalchemy import ClauseElement, String, column, inspect, select, table
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from cc2.compiler.model import PLAN_FORMAT
from cc2.errors import StoreError

from .tables import CERTIFICATES, METADATA, REGISTRY
from .transactions import Transaction

VERSION_TABLE = "cc2_alembic_version"
MIGRATIONS = Path(__file__).parent / "migrations"
STORE_FORMAT = select(column("version_num", String)).select_from(table(VERSION_TABLE))
CERTIFICATES_KEPT_IN_MEMORY = 2_000
# One statement of a migration may rewrite a large table.
MIGRATION_SECONDS = 3600

# Alembic keeps the migration that it is running in module-level state, so a process upgrades one store at a time.
UPGRADE_LOCK = threading.Lock()

_PLAN_FORMAT = select(REGISTRY.c.plan_format)
_TRIM_CERTIFICATES = f"""
    CREATE TRIGGER cc2_trim AFTER INSERT ON {CERTIFICATES.name} WHEN new.position % 100 = 0
    BEGIN DELETE FROM {CERTIFICATES.name} WHERE position <= new.position - {CERTIFICATES_KEPT_IN_MEMORY}; END
"""


@cache
def known_formats() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


@cache
def memory_script() -> str:
    """The SQL that creates a store in memory, in the current format and with no migration."""
    tables = METADATA.sorted_tables
    parts: list[ClauseElement] = [
        *map(CreateTable, tables),
        *(CreateIndex(index) for each in tables for index in each.indexes),
    ]
    statements = [str(part.compile(dialect=sqlite.dialect())) for part in parts]
    version = f"CREATE TABLE {VERSION_TABLE} AS SELECT '{known_formats()[-1]}' AS version_num"
    registry = (
        f"INSERT INTO {REGISTRY.name} (plan_format, generation, edition, alias_key)"
        f" VALUES ({PLAN_FORMAT}, 0, 0, hex(randomblob(32)))"
    )
    return ";".join([*statements, _TRIM_CERTIFICATES, version, registry])


def stored_format(tx: Transaction, store_name: str) -> str | None:
    """The store's format, or None for a database that holds no store. Raises `StoreError` for a newer format."""
    found: str | None = tx.value(STORE_FORMAT) if inspect(tx.connection).has_table(VERSION_TABLE) else None
    if found is None:
        return None
    if found not in known_formats():
        raise _too_new(store_name, "store", found, known_formats()[-1])
    if (plan_format := tx.value(_PLAN_FORMAT)) is None:
        raise StoreError(f"the store {store_name} is corrupt: its registry is empty; restore it from a backup")
    if plan_format > PLAN_FORMAT:
        raise _too_new(store_name, "plan", plan_format, PLAN_FORMAT)
    return found


def _too_new(store_name: str, what: str, found: object, known: object) -> StoreError:
    return StoreError(
        f"the store {store_name} was written by a newer cc2: its {what} format is {found}, "
        f"and this release reads up to {known}. Upgrade cc2; the store was not changed"
    )


def upgrade(tx: Transaction) -> bool:
    """Runs the missing migrations, one process at a time. True if this created the store. Hold `UPGRADE_LOCK`."""
    # Imported here, as it is slow and most processes have nothing to migrate.
    from alembic import command
    from alembic.config import Config
    from alembic.runtime.migration import MigrationContext

    tx.allow(MIGRATION_SECONDS)
    tx.lock("migration")
    before = MigrationContext.configure(tx.connection, opts={"version_table": VERSION_TABLE})
    created = before.get_current_revision() is None
    config = Config(attributes={"connection": tx.connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
    return created

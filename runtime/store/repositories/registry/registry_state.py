"""The registry's one row, and the lock that orders its writers against run starts and calls."""

from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from cc2.compiler.model import PLAN_FORMAT
from cc2.errors import StoreError
from cc2.runtime.store.schema import STORE_FORMAT, known_formats
from cc2.runtime.store.statements import select_fields
from cc2.runtime.store.tables import REGISTRY
from cc2.runtime.store.transactions import Transaction

LOCK = "registry"
TOPIC = "cc2_registry"


class RegistryState(NamedTuple):
    """The current generation. `edition` counts every change, so what was read at one edition stays true at it."""

    generation: int
    edition: int


_READ = select_fields(RegistryState, REGISTRY).where(
    REGISTRY.c.plan_format == PLAN_FORMAT, STORE_FORMAT.scalar_subquery() == known_formats()[-1]
)
_ADVANCE = update(REGISTRY).values(generation=bindparam("generation"), edition=REGISTRY.c.edition + 1)
_FILES = select(REGISTRY.c.files)
_SET_FILES = update(REGISTRY).values(files=bindparam("files"))


def read(tx: Transaction) -> RegistryState:
    row = tx.row(RegistryState, _READ)
    if row is None:
        formats = f"store format {known_formats()[-1]} and plan format {PLAN_FORMAT}"
        raise StoreError(f"a newer cc2 has upgraded the store, which is no longer at {formats}; upgrade this one")
    return row


def lock(tx: Transaction) -> RegistryState:
    """Waits for the run starts and verdicts in progress, and keeps out new ones until the transaction ends."""
    tx.lock(LOCK)
    return read(tx)


def advance(tx: Transaction, generation: int) -> None:
    """Starts a new edition with this generation, and wakes the workers."""
    tx.run(_ADVANCE, generation=generation)
    tx.notify(TOPIC)


def files(tx: Transaction) -> str:
    return tx.value(_FILES) or "{}"


def set_files(tx: Transaction, as_json: str) -> None:
    tx.run(_SET_FILES, files=as_json)

"""The registry's one row, and the lock that orders its writers against run starts and calls."""

from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from cc2.compiler.model.codec import PLAN_FORMAT
from cc2.errors import StoreError

from ..store.schema import STORE_FORMAT, known_formats
from ..store.statements import Statement
from ..store.tables import REGISTRY
from ..store.transactions import Transaction

LOCK = "registry"
TOPIC = "cc2_registry"

_READ = Statement(
    select(REGISTRY.c.generation, REGISTRY.c.edition).where(
        REGISTRY.c.plan_format == PLAN_FORMAT, STORE_FORMAT.scalar_subquery() == known_formats()[-1]
    )
)
_ADVANCE = Statement(update(REGISTRY).values(generation=bindparam("generation"), edition=REGISTRY.c.edition + 1))


class RegistryState(NamedTuple):
    """Whatever was read at one `edition` is still true at that edition."""

    generation: int
    edition: int


def read(tx: Transaction) -> RegistryState:
    row: RegistryState | None = tx.one(_READ)
    if row is None:
        formats = f"store format {known_formats()[-1]} and plan format {PLAN_FORMAT}"
        raise StoreError(f"a newer cc2 has upgraded the store, which is no longer at {formats}; upgrade this one")
    return row


def hold(tx: Transaction) -> RegistryState:
    """Waits for the run starts and verdicts in progress, and keeps out new ones until the transaction ends."""
    tx.lock(LOCK)
    return read(tx)


def advance(tx: Transaction, generation: int) -> None:
    tx.run(_ADVANCE, generation=generation)
    tx.announce(TOPIC)

"""The remembered floors of each agent, scope, path and coalition. No row is ever deleted."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from cc2.runtime.store.statements import select_fields, upsert_row
from cc2.runtime.store.tables import FLOORS
from cc2.runtime.store.transactions import Transaction


class FloorRow(NamedTuple):
    """`memory` is a `FloorMemory`. `generations` maps each floor's digest to the generation that entrenched it."""

    kind: str
    name: str
    generations: str
    memory: str


_EVERY = select_fields(FloorRow, FLOORS)
_ANY = _EVERY.limit(1)
_ONE = _EVERY.where(FLOORS.c.kind == bindparam("kind"), FLOORS.c.name == bindparam("name"))
_ANY_LIKE = select(FLOORS.c.kind).where(FLOORS.c.memory.like(bindparam("pattern"))).limit(1)
_SAVE = upsert_row(FLOORS)


def every(tx: Transaction) -> list[FloorRow]:
    return tx.rows(FloorRow, _EVERY)


def any_one(tx: Transaction) -> FloorRow | None:
    return tx.row(FloorRow, _ANY)


def get(tx: Transaction, kind: str, name: str) -> FloorRow | None:
    return tx.row(FloorRow, _ONE, kind=kind, name=name)


def any_may_contain(tx: Transaction, *parts: str) -> bool:
    """True if some record's JSON holds these parts in this order. It may also be true for one that nearly does."""
    # LIKE would take a backslash as an escape, so a wildcard stands for it.
    return tx.value(_ANY_LIKE, pattern="%".join(("", *parts, "")).replace("\\", "_")) is not None


def save(tx: Transaction, row: FloorRow) -> None:
    tx.run(_SAVE, **row._asdict())

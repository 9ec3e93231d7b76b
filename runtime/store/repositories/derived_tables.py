"""How far along the chain of certificates each derived table has come."""

from sqlalchemy import bindparam, select

from ..statements import upsert_row
from ..tables import DERIVED_TABLES
from ..transactions import Transaction

_POSITION = select(DERIVED_TABLES.c.position).where(DERIVED_TABLES.c.name == bindparam("name"))
_SAVE = upsert_row(DERIVED_TABLES)


def position(tx: Transaction, name: str) -> int:
    return int(tx.value(_POSITION, name=name) or 0)


def save_position(tx: Transaction, name: str, position: int) -> None:
    tx.run(_SAVE, name=name, position=position)

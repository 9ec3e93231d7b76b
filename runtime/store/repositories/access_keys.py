"""The keys with which people and agents sign in. A revoked key keeps its row."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, update

from ..statements import insert_row, select_fields
from ..tables import ACCESS_KEYS
from ..transactions import Transaction

# Held while a key is added or revoked, so that one name has one key in force.
LOCK = "access keys"


class AccessKeyRow(NamedTuple):
    """`digest` is of the whole key, and `group_names` is a JSON list."""

    id: str
    digest: str
    name: str
    role: str
    group_names: str
    agent: str | None
    tenant_id: str | None
    created_at: float
    expires_at: float | None
    revoked_at: float | None = None
    way_in: str | None = None


_column = ACCESS_KEYS.c
_EVERY = select_fields(AccessKeyRow, ACCESS_KEYS).order_by(_column.name, _column.created_at)
_BY_ID = _EVERY.where(_column.id == bindparam("key"))
_INSERT = insert_row(ACCESS_KEYS)
_REVOKE = update(ACCESS_KEYS).where(_column.id == bindparam("key")).values(revoked_at=bindparam("time"))
_BIND = (
    update(ACCESS_KEYS)
    .where(_column.id == bindparam("key"))
    .values(way_in=func.coalesce(_column.way_in, bindparam("to")))
)


def every(tx: Transaction) -> list[AccessKeyRow]:
    return tx.rows(AccessKeyRow, _EVERY)


def find(tx: Transaction, key_id: str) -> AccessKeyRow | None:
    return tx.row(AccessKeyRow, _BY_ID, key=key_id)


def insert(tx: Transaction, row: AccessKeyRow) -> None:
    tx.run(_INSERT, **row._asdict())


def bind(tx: Transaction, key_id: str, way_in: str) -> str | None:
    """Gives the key that way in unless it has one, and returns the one that it then has."""
    tx.run(_BIND, key=key_id, to=way_in)
    row = find(tx, key_id)
    return row.way_in if row else None


def revoke(tx: Transaction, key_id: str, time: float) -> None:
    tx.run(_REVOKE, key=key_id, time=time)

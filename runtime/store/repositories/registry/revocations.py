"""The revocations that are in force. Lifting one deletes its row."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, literal_column, or_

from cc2.runtime.store.statements import insert_row, select_fields
from cc2.runtime.store.tables import REVOCATIONS
from cc2.runtime.store.transactions import Transaction


class RevocationRow(NamedTuple):
    """`tool` is empty when the whole agent is revoked."""

    agent: str
    tool: str
    time: float
    reason: str
    reviewer: str
    certificate: str


_column = REVOCATIONS.c
_EVERY = select_fields(RevocationRow, REVOCATIONS).order_by(_column.agent, _column.tool)
_OF_AGENT = _EVERY.where(_column.agent == bindparam("agent"))
_INSERT = insert_row(REVOCATIONS)
_DELETE = delete(REVOCATIONS).where(_column.agent == bindparam("agent"), _column.tool == bindparam("tool"))

# Read under a share of `registry_state.LOCK`, this stays true until the transaction ends.
NOT_REVOKED = ~exists().where(
    _column.agent == bindparam("actor"), or_(_column.tool == literal_column("''"), _column.tool == bindparam("tool"))
)


def in_force(tx: Transaction, agent: str | None = None) -> list[RevocationRow]:
    return tx.rows(RevocationRow, _EVERY) if agent is None else tx.rows(RevocationRow, _OF_AGENT, agent=agent)


def insert(tx: Transaction, row: RevocationRow) -> None:
    tx.run(_INSERT, **row._asdict())


def remove(tx: Transaction, agent: str, tool: str) -> None:
    tx.run(_DELETE, agent=agent, tool=tool)

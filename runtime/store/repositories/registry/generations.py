"""The list of generations: when each was published, by whom and why."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam

from cc2.runtime.store.statements import insert_row, select_fields
from cc2.runtime.store.tables import GENERATIONS
from cc2.runtime.store.transactions import Transaction


class GenerationRow(NamedTuple):
    number: int
    time: float
    action: str
    reason: str
    reviewer: str
    sentence: str
    certificate: str


_ROWS = select_fields(GenerationRow, GENERATIONS)
_ONE = _ROWS.where(GENERATIONS.c.number == bindparam("number"))
_PAGE = (
    _ROWS.where(GENERATIONS.c.number < bindparam("before"))
    .order_by(GENERATIONS.c.number.desc())
    .limit(bindparam("most"))
)
_AMONG = _ROWS.where(GENERATIONS.c.number.in_(bindparam("numbers", expanding=True))).order_by(
    GENERATIONS.c.number.desc()
)
_INSERT = insert_row(GENERATIONS)


def get(tx: Transaction, number: int) -> GenerationRow | None:
    return tx.row(GenerationRow, _ONE, number=number)


def before(tx: Transaction, number: int, limit: int) -> list[GenerationRow]:
    """Newest first."""
    return tx.rows(GenerationRow, _PAGE, before=number, most=limit)


def among(tx: Transaction, numbers: Sequence[int]) -> list[GenerationRow]:
    """Newest first."""
    return tx.rows(GenerationRow, _AMONG, numbers=list(numbers)) if numbers else []


def insert(tx: Transaction, row: GenerationRow) -> None:
    tx.run(_INSERT, **row._asdict(), manifest=None, impact=None)

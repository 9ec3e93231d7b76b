"""The proofs of coalitions, admissible and refused."""

from typing import NamedTuple

from sqlalchemy import bindparam, select, update

from cc2.runtime.store.statements import select_fields, upsert_row
from cc2.runtime.store.tables import BINDINGS, PROOFS
from cc2.runtime.store.transactions import Transaction


class ProofRow(NamedTuple):
    """`basis` says what the proof read. A refused proof's `generation` is the one that went on serving."""

    coalition: str
    admissible: bool
    generation: int
    time: float
    basis: str
    certificate: str
    sources: str
    plan: str
    proof: str
    withdrawn_at: float | None = None


class BasisRow(NamedTuple):
    coalition: str
    basis: str


_column = PROOFS.c
_SAVE = upsert_row(PROOFS)
_LAST = (
    select_fields(ProofRow, PROOFS)
    .where(_column.coalition == bindparam("name"))
    .order_by(_column.generation.desc())
    .limit(1)
)
_LAST_ADMISSIBLE = _LAST.where(_column.admissible, _column.generation <= bindparam("generation"))
_LAST_REFUSED = _LAST.where(~_column.admissible)
_STANDING_REFUSAL = ~_column.admissible & _column.withdrawn_at.is_(None)
_REFUSED_NAMES = select(_column.coalition).where(_STANDING_REFUSAL).distinct().order_by(_column.coalition)
_WITHDRAW = (
    update(PROOFS)
    .where(_STANDING_REFUSAL, _column.coalition == bindparam("name"))
    .values(withdrawn_at=bindparam("now"))
)
_LIVE_BASES = select(
    BINDINGS.c.name,
    select(_column.basis)
    .where(_column.coalition == BINDINGS.c.name, _column.admissible)
    .order_by(_column.generation.desc())
    .limit(1)
    .scalar_subquery(),
).where(BINDINGS.c.kind == "coalition", BINDINGS.c.until.is_(None))


def save(tx: Transaction, row: ProofRow) -> None:
    tx.run(_SAVE, **row._asdict())


def last_admissible(tx: Transaction, coalition: str, generation: int) -> ProofRow | None:
    """The last one made up to that generation."""
    return tx.row(ProofRow, _LAST_ADMISSIBLE, name=coalition, generation=generation)


def last_refused(tx: Transaction, coalition: str) -> ProofRow | None:
    return tx.row(ProofRow, _LAST_REFUSED, name=coalition)


def refused_names(tx: Transaction) -> list[str]:
    """The coalitions with a refusal that has not been withdrawn."""
    return tx.values(_REFUSED_NAMES)


def withdraw_refusals(tx: Transaction, coalition: str) -> None:
    tx.run(_WITHDRAW, name=coalition, now=tx.now())


def live_bases(tx: Transaction) -> list[BasisRow]:
    """What the proof of each live coalition read."""
    return tx.rows(BasisRow, _LIVE_BASES)

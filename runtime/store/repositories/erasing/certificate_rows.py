"""The SQL that finds the certificates to erase, and rewrites them."""

from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, func, or_, select, update

from ...statements import select_fields
from ...tables import CERTIFICATES
from ...transactions import Transaction
from ..certificates import CertificateRow

_column = CERTIFICATES.c
_ROWS = select_fields(CertificateRow, CERTIFICATES)
_SIZES_OF_RUNS = select(_column.id, func.length(_column.event)).where(
    _column.run.in_(bindparam("runs", expanding=True))
)
_BY_IDS = _ROWS.where(_column.id.in_(bindparam("ids", expanding=True))).order_by(_column.id)
_IS_LATER = _column.id > bindparam("after")
_PAGE = select(_column.id).where(_IS_LATER).order_by(_column.id).limit(bindparam("most")).subquery()
_END_OF_PAGE = select(func.max(_PAGE.c.id))
_READING_A_CALL = _ROWS.where(
    _IS_LATER,
    _column.id <= bindparam("through"),
    or_(*(_column.event.contains(f'"text":"{function}(') for function in ("first", "last"))),
)
_REWRITE = update(CERTIFICATES).where(_column.id == bindparam("certificate")).values(event=bindparam("remains"))


def sizes_of_runs(tx: Transaction, runs: Collection[str], *, most: int | None = None) -> dict[str, int]:
    """The length of each of the runs' certificates, by id."""
    return {row[0]: row[1] for row in tx.all(_SIZES_OF_RUNS.limit(most), runs=list(runs))}


def with_ids(tx: Transaction, identifiers: Collection[str]) -> list[CertificateRow]:
    return tx.rows(CertificateRow, _BY_IDS, ids=list(identifiers))


def reading_a_call(tx: Transaction, *, after: str, most: int) -> tuple[list[CertificateRow], str | None]:
    """Of that many certificates after an id, those that may have read a `first` or a `last`. Also the last id."""
    if (through := tx.value(_END_OF_PAGE, after=after, most=most)) is None:
        return [], None
    return tx.rows(CertificateRow, _READING_A_CALL, after=after, through=through), through


def rewrite(tx: Transaction, texts: Mapping[str, str]) -> None:
    """Replaces the events with these ids, and leaves their digests."""
    tx.run_many(_REWRITE, [{"certificate": identifier, "remains": text} for identifier, text in texts.items()])

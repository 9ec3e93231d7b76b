"""The rows of certificates and their places in the hash chain. `audit/` builds and checks what they hold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, BigInteger, String, bindparam, func, select, update

from ..fenced_write import FencedWrite
from ..hashing import GENESIS
from ..statements import Insert, select_fields
from ..tables import CERTIFICATES, GENERATIONS
from ..transactions import Transaction


class CertificateRow(NamedTuple):
    """A stored certificate. `position` and `link` are None until it is sealed into the chain."""

    id: str
    position: int | None
    time: float
    kind: str
    outcome: str
    agent: str | None
    revision: str | None
    generation: int | None
    run: str | None
    rule: str | None
    digest: str
    link: str | None
    event: str


class ChainHead(NamedTuple):
    """The position and link of the newest sealed certificate."""

    position: int
    link: str


_column = CERTIFICATES.c
_ROWS = select_fields(CertificateRow, CERTIFICATES)
_GET = _ROWS.where(_column.id == bindparam("id"))
_SEALED = (
    _ROWS.where(_column.position > bindparam("after"), _column.position <= bindparam("through"))
    .order_by(_column.position)
    .limit(bindparam("limit"))
)
_HEAD = (
    select_fields(ChainHead, CERTIFICATES)
    .where(_column.position.is_not(None))
    .order_by(_column.position.desc())
    .limit(1)
)
_UNSEALED = (
    select(_column.id, _column.digest).where(_column.position.is_(None)).order_by(_column.id).limit(bindparam("limit"))
)
_NEWEST_UNSEALED = _ROWS.where(_column.position.is_(None)).order_by(_column.id.desc()).limit(bindparam("limit"))
_COUNT_UNSEALED = select(func.count()).where(_column.position.is_(None))
_COUNT_BEFORE_START = select(func.count()).where(_column.position < 1)
_DIGESTS = select(_column.id, _column.digest).where(_column.id.in_(bindparam("ids", expanding=True)))
_MISSING = (
    select(GENERATIONS.c.number, GENERATIONS.c.certificate)
    .where(~select(_column.id).where(_column.id == GENERATIONS.c.certificate).exists())
    .order_by(GENERATIONS.c.number)
    .limit(bindparam("limit"))
)
_LINKED = (
    func.unnest(bindparam("ids", type_=ARRAY(String)), bindparam("links", type_=ARRAY(String)))
    .table_valued("id", "link", with_ordinality="number")
    .render_derived()
)
_SEAL = (
    update(CERTIFICATES)
    .where(_column.id == _LINKED.c.id)
    .values(position=bindparam("after", type_=BigInteger) + _LINKED.c.number, link=_LINKED.c.link)
)
_INSERT = Insert(
    CERTIFICATES,
    computed_on_sqlite={
        "position": func.coalesce(_HEAD.with_only_columns(_column.position).scalar_subquery(), 0) + 1,
        # The SQLite backends register `next_link` on each connection.
        "link": func.next_link(
            func.coalesce(_HEAD.with_only_columns(_column.link).scalar_subquery(), GENESIS), bindparam("digest")
        ),
    },
)


def insert(tx: Transaction, row: Mapping[str, Any]) -> None:
    """`row` has every column but `position` and `link`. SQLite seals it at once; PostgreSQL leaves it unsealed."""
    tx.run(_INSERT, **row)


def insert_with(write: FencedWrite, row: Mapping[str, Any]) -> None:
    """Like `insert`, as part of a fenced write."""
    write.add(_INSERT, row)


def find(tx: Transaction, identifier: str) -> CertificateRow | None:
    return tx.row(CertificateRow, _GET, id=identifier)


def search(
    tx: Transaction,
    *,
    equal: Mapping[str, str | int],
    containing: str | None,
    from_id: str | None,
    before_id: str | None,
    limit: int,
) -> list[CertificateRow]:
    """Newest first. `equal` gives the wanted value of some columns, and `containing` a part of the event's text."""
    page = select(_column.id).where(*(_column[name] == value for name, value in equal.items()))
    if containing:
        page = page.where(_column.event.icontains(containing, autoescape=True))
    if from_id is not None:
        page = page.where(_column.id >= from_id)
    if before_id is not None:
        page = page.where(_column.id < before_id)
    # The page is chosen from the indexes alone, and only its own events are read.
    page = page.order_by(_column.id.desc()).limit(limit)
    return tx.rows(CertificateRow, _ROWS.where(_column.id.in_(page)).order_by(_column.id.desc()))


def digests(tx: Transaction, identifiers: Sequence[str]) -> dict[str, str]:
    return dict(tx.all(_DIGESTS, ids=identifiers))


def head(tx: Transaction) -> ChainHead | None:
    return tx.row(ChainHead, _HEAD)


def sealed(tx: Transaction, *, after: int, through: int, limit: int) -> list[CertificateRow]:
    """The first certificates between two positions, in the chain's order."""
    return tx.rows(CertificateRow, _SEALED, after=after, through=through, limit=limit)


def unsealed(tx: Transaction, *, limit: int) -> dict[str, str]:
    """The digests of the oldest unsealed certificates, by id."""
    return dict(tx.all(_UNSEALED, limit=limit))


def newest_unsealed(tx: Transaction, *, limit: int) -> list[CertificateRow]:
    return tx.rows(CertificateRow, _NEWEST_UNSEALED, limit=limit)


def head_and_unsealed(tx: Transaction, *, limit: int) -> tuple[ChainHead | None, dict[str, str]]:
    """`head` and `unsealed`, in one round trip."""
    waiting = tx.queue(_UNSEALED, limit=limit)
    return head(tx), dict(waiting.rows())


def seal(tx: Transaction, links: Mapping[str, str], *, after: int) -> None:
    """Gives each certificate its link, and the positions that follow `after` in order. PostgreSQL only."""
    tx.queue(_SEAL, ids=list(links), links=list(links.values()), after=after)


def count_unsealed(tx: Transaction) -> int:
    return int(tx.value(_COUNT_UNSEALED))


def count_before_start(tx: Transaction) -> int:
    """Positions begin at 1, so anything before that has been tampered with."""
    return int(tx.value(_COUNT_BEFORE_START))


def missing_of_generations(tx: Transaction, *, limit: int) -> dict[int, str]:
    """The ids of certificates that a generation names and the store lacks, by generation."""
    return dict(tx.all(_MISSING, limit=limit))

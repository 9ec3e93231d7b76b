"""The rows of certificates and their places in the hash chain. `audit/` builds and checks what they hold."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Executable,
    LargeBinary,
    String,
    bindparam,
    func,
    literal_column,
    or_,
    select,
    update,
)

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


class LinkRow(NamedTuple):
    id: str
    digest: str
    link: str


_column = CERTIFICATES.c
_ROWS = select_fields(CertificateRow, CERTIFICATES)
_GET = _ROWS.where(_column.id == bindparam("id"))
_GET_ALL = _ROWS.where(_column.id.in_(bindparam("ids", expanding=True)))
_LINKS = select(_column.position, _column.id, _column.digest, _column.link).where(
    _column.position.in_(bindparam("positions", expanding=True))
)
_SEALED = (
    _ROWS.where(_column.position > bindparam("after"), _column.position <= bindparam("through"))
    .order_by(_column.position)
    .limit(bindparam("limit"))
)
# In SQLite, text in a column of numbers sorts after them all.
_HEAD = (
    select_fields(ChainHead, CERTIFICATES)
    .where(_column.position.is_not(None), _column.position < literal_column(str(2**62)))
    .order_by(_column.position.desc())
    .limit(1)
)
_UNSEALED = (
    select(_column.id, _column.digest).where(_column.position.is_(None)).order_by(_column.id).limit(bindparam("limit"))
)
_NEWEST_UNSEALED = _ROWS.where(_column.position.is_(None)).order_by(_column.id.desc()).limit(bindparam("limit"))
_COUNT_UNSEALED = select(func.count()).where(_column.position.is_(None))
_COUNT_OUT_OF_RANGE = select(func.count()).where(or_(_column.position < 1, _column.position >= 2**62))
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
        "position": func.coalesce(_HEAD.with_only_columns(_column.position.cast(BigInteger)).scalar_subquery(), 0) + 1,
        # The SQLite backends register `next_link` on each connection.
        "link": func.next_link(
            func.coalesce(_HEAD.with_only_columns(_column.link).scalar_subquery(), GENESIS).cast(LargeBinary),
            bindparam("digest"),
        ),
    },
)


def insert(tx: Transaction, row: Mapping[str, Any]) -> None:
    """`row` has every column but `position` and `link`. SQLite seals it at once; PostgreSQL leaves it unsealed."""
    tx.run(_INSERT, **row)


def insert_with(write: FencedWrite, row: Mapping[str, Any]) -> None:
    """Like `insert`, as part of a fenced write."""
    write.add(_INSERT, row)


def read_rows(tx: Transaction, statement: Executable, **parameters: Any) -> list[CertificateRow]:
    """Rows as they are, however damaged. On SQLite a column may then have any type."""
    return [CertificateRow(*row) for row in tx.all_despite_bad_text(statement, **parameters)]


def find(tx: Transaction, identifier: str) -> CertificateRow | None:
    return next(iter(read_rows(tx, _GET, id=identifier)), None)


def find_all(tx: Transaction, identifiers: Collection[str]) -> list[CertificateRow]:
    return read_rows(tx, _GET_ALL, ids=list(identifiers))


def digests(tx: Transaction, identifiers: Sequence[str]) -> dict[str, str]:
    return dict(tx.all_despite_bad_text(_DIGESTS, ids=identifiers))


def links(tx: Transaction, positions: Collection[int]) -> dict[int, LinkRow]:
    return {at: LinkRow(*row) for at, *row in tx.all_despite_bad_text(_LINKS, positions=list(positions))}


def head(tx: Transaction) -> ChainHead | None:
    rows = tx.all_despite_bad_text(_HEAD)
    return ChainHead(int(rows[0].position), str(rows[0].link)) if rows else None


def sealed(tx: Transaction, *, after: int, through: int, limit: int) -> list[CertificateRow]:
    """The first certificates between two positions, in the chain's order."""
    return read_rows(tx, _SEALED, after=after, through=through, limit=limit)


def unsealed(tx: Transaction, *, limit: int) -> dict[str, str]:
    """The digests of the oldest unsealed certificates, by id."""
    return dict(tx.all(_UNSEALED, limit=limit))


def newest_unsealed(tx: Transaction, *, limit: int) -> list[CertificateRow]:
    return read_rows(tx, _NEWEST_UNSEALED, limit=limit)


def head_and_unsealed(tx: Transaction, *, limit: int) -> tuple[ChainHead | None, dict[str, str]]:
    """`head` and `unsealed`, in one round trip."""
    waiting = tx.queue(_UNSEALED, limit=limit)
    return head(tx), dict(waiting.rows())


def seal(tx: Transaction, links: Mapping[str, str], *, after: int) -> None:
    """Gives each certificate its link, and the positions that follow `after` in order. PostgreSQL only."""
    tx.queue(_SEAL, ids=list(links), links=list(links.values()), after=after)


def count_unsealed(tx: Transaction) -> int:
    return int(tx.value(_COUNT_UNSEALED))


def count_out_of_range(tx: Transaction) -> int:
    """Positions are numbers from 1, so any other has been tampered with."""
    return int(tx.value(_COUNT_OUT_OF_RANGE))


def missing_of_generations(tx: Transaction, *, limit: int) -> dict[int, str]:
    """The ids of certificates that a generation names and the store lacks, by generation."""
    return dict(tx.all(_MISSING, limit=limit))

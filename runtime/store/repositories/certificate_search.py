"""The queries that choose certificates by their columns."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, false, or_, select, true

from ..statements import select_fields
from ..tables import CERTIFICATES, RUNS
from ..transactions import Transaction
from .certificates import CertificateRow, read_rows


class Alternative(NamedTuple):
    """The wanted value of some columns, and a kind that is not wanted."""

    equal: Mapping[str, str | int]
    except_kind: str | None = None


class Criteria(NamedTuple):
    """A certificate must meet one of the alternatives, and have an id from `from_id` up to `before_id`."""

    alternatives: Sequence[Alternative] = (Alternative({}),)
    from_id: str | None = None
    before_id: str | None = None

    def before(self, identifier: str | None) -> "Criteria":
        return self._replace(before_id=min(filter(None, (self.before_id, identifier)), default=None))


_column = CERTIFICATES.c
_ROWS = select_fields(CertificateRow, CERTIFICATES)
_USERS = select(RUNS.c.id, RUNS.c.user_id).where(RUNS.c.id.in_(bindparam("ids", expanding=True)))
_ANY = Criteria()


def newest(tx: Transaction, criteria: Criteria, *, limit: int) -> list[CertificateRow]:
    """By id, newest first. Each alternative has a query of its own, which can walk one index."""
    rows = []
    for alternative in criteria.alternatives:
        # The page is chosen from the indexes alone, and only its own events are read.
        page = select(_column.id).where(_meets(alternative), *_in_time(criteria))
        rows += read_rows(tx, _ROWS.where(_column.id.in_(page.order_by(_column.id.desc()).limit(limit))))
    return sorted(rows, key=lambda row: str(row.id), reverse=True)[:limit]


def at_positions(tx: Transaction, positions: Sequence[int], criteria: Criteria = _ANY) -> list[CertificateRow]:
    """Highest first."""
    return _among(tx, _column.position.in_(positions), criteria) if positions else []


def after_position(tx: Transaction, position: int, criteria: Criteria) -> list[CertificateRow]:
    """The unsealed certificates, newest first, and then those after the position, highest first."""
    return _among(tx, _column.position.is_(None), criteria) + _among(tx, _column.position > position, criteria)


def users_of(tx: Transaction, runs: Collection[str | None]) -> dict[str | None, str | None]:
    return dict(tx.all(_USERS, ids=[each for each in runs if isinstance(each, str)]))


def _among(tx: Transaction, few: ColumnElement[bool], criteria: Criteria) -> list[CertificateRow]:
    # Wrapped in IS TRUE, the criteria cannot draw the planner to an index of theirs.
    wanted = and_(or_(false(), *map(_meets, criteria.alternatives)), *_in_time(criteria)).self_group().is_(true())
    rows = read_rows(tx, _ROWS.where(few, wanted))
    return sorted(rows, key=lambda row: (row.position if isinstance(row.position, int) else 0, str(row.id)))[::-1]


def _meets(alternative: Alternative) -> ColumnElement[bool]:
    other_kind = [] if alternative.except_kind is None else [_column.kind != alternative.except_kind]
    return and_(true(), *(_column[name] == value for name, value in alternative.equal.items()), *other_kind)


def _in_time(criteria: Criteria) -> list[ColumnElement[bool]]:
    since = [] if criteria.from_id is None else [_column.id >= criteria.from_id]
    return since if criteria.before_id is None else [*since, _column.id < criteria.before_id]

"""Bindings: what each name stands for over a range of generations. Also who has been in which coalition."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Integer, bindparam, case, func, or_, select, union, union_all, update

from cc2.runtime.store.statements import insert_missing, insert_row, select_fields
from cc2.runtime.store.tables import BINDINGS, CALLEES, MEMBERS, REVOCATIONS
from cc2.runtime.store.transactions import Transaction


class BindingRow(NamedTuple):
    """It holds from generation `since` up to, but not including, `until`."""

    kind: str
    name: str
    since: int
    until: int | None
    revision: str | None
    scope: str | None
    origin: str
    digest: str
    sources: str
    content: str


class DigestRow(NamedTuple):
    kind: str
    name: str
    revision: str | None
    digest: str


class RevisionRow(NamedTuple):
    """`first` and `last` are the generations that held it."""

    revision: str
    digest: str
    first: int
    last: int


class StatusRow(NamedTuple):
    """A name's latest binding, and whether an agent of that name is revoked as a whole."""

    name: str
    revision: str
    since: int
    until: int | None
    origin: str
    scope: str | None
    revoked: bool


class MemberRow(NamedTuple):
    agent: str
    coalition: str


_column = BINDINGS.c
_KIND, _NAME = _column.kind == bindparam("of_kind"), _column.name == bindparam("named")
_SCOPE = _column.scope == bindparam("scope")
_BEGUN = _column.since <= bindparam("generation")
_OPEN, _ENDS_LATER = _column.until.is_(None), _column.until > bindparam("generation")
_ROWS = select_fields(BindingRow, BINDINGS)
_NEWEST_FIRST = _ROWS.order_by(_column.since.desc())

_UP_TO = _NEWEST_FIRST.where(_KIND, _NAME, _BEGUN)
_LATEST = _UP_TO.limit(1)
_OF_REVISION = _LATEST.where(_column.revision == bindparam("revision"))
# A union, so that each half uses the index on `until`.
_ALL_AT = union_all(*(_ROWS.where(_KIND, _BEGUN, end) for end in (_OPEN, _ENDS_LATER)))
_EVER_AT = _NEWEST_FIRST.where(_SCOPE, _BEGUN)
_MENTIONING = _NEWEST_FIRST.where(_KIND, or_(_NAME, _column.content.like(bindparam("pattern"))))


def latest(tx: Transaction, kind: str, name: str, generation: int) -> BindingRow | None:
    return tx.row(BindingRow, _LATEST, of_kind=kind, named=name, generation=generation)


def of_revision(tx: Transaction, kind: str, name: str, revision: str, generation: int) -> BindingRow | None:
    return tx.row(BindingRow, _OF_REVISION, of_kind=kind, named=name, revision=revision, generation=generation)


def all_at(tx: Transaction, kind: str, generation: int) -> list[BindingRow]:
    return tx.rows(BindingRow, _ALL_AT, of_kind=kind, generation=generation)


def up_to(tx: Transaction, kind: str, name: str, generation: int) -> list[BindingRow]:
    return tx.rows(BindingRow, _UP_TO, of_kind=kind, named=name, generation=generation)


def ever_at(tx: Transaction, scope: str, generation: int) -> list[BindingRow]:
    return tx.rows(BindingRow, _EVER_AT, scope=scope, generation=generation)


def agents_mentioning(tx: Transaction, runtime: str) -> list[BindingRow]:
    """Newest first: every revision that may run on the runtime, and perhaps others."""
    # The pattern only narrows the search, so a wildcard may stand for the backslash that LIKE would take as an escape.
    pattern = '%"runtime"%' + json.dumps(runtime).replace("\\", "_") + "%"
    return tx.rows(BindingRow, _MENTIONING, of_kind="agent", named=runtime, pattern=pattern)


_OWNERS = select(_column.name).where(_SCOPE, _BEGUN, or_(_OPEN, _ENDS_LATER))
# Paths below /a lie between "/a/" and "/a0" in byte order, which PostgreSQL must be told to use.
_BELOW, _BELOW_IN_BYTE_ORDER = (
    select(_column.name).where(scope > bindparam("low"), scope < bindparam("high"), _BEGUN).distinct()
    for scope in (_column.scope, _column.scope.collate("C"))
)
_EVERY_PATH = select(func.coalesce(_column.scope, _column.name)).where(
    or_(_column.kind == "agent", _column.kind == "scope")
)
_PATHS = _EVERY_PATH.where(_BEGUN, or_(_OPEN, _ENDS_LATER))
_NAMES = select(_column.name).where(or_(_column.kind == "agent", _column.kind == "coalition")).distinct()
_LIVE_SOURCES = select(_column.sources).where(_OPEN).group_by(_column.sources).order_by(func.max(_column.since))


def owners(tx: Transaction, scope: str, generation: int) -> list[str]:
    return tx.values(_OWNERS, scope=scope, generation=generation)


def agents_ever_below(tx: Transaction, path: str, generation: int) -> list[str]:
    below = _BELOW_IN_BYTE_ORDER if tx.kind == "postgresql" else _BELOW
    return tx.values(below, low=f"{path}/", high=f"{path}0", generation=generation)


def paths_ever_declared(tx: Transaction) -> list[str]:
    return tx.values(_EVERY_PATH)


def declared_paths(tx: Transaction, generation: int) -> list[str]:
    """Those of the generation's scopes and agents."""
    return tx.values(_PATHS, generation=generation)


def names_ever_published(tx: Transaction) -> list[str]:
    """Those of agents and coalitions."""
    return tx.values(_NAMES)


def live_sources(tx: Transaction) -> list[str]:
    """Each distinct `sources` of what is live, the most recently bound last."""
    return tx.values(_LIVE_SOURCES)


_OLD, _NEW = bindparam("old", type_=Integer), bindparam("new", type_=Integer)
_DIGESTS = select_fields(DigestRow, BINDINGS)
_DECLARED_KINDS = ("fact", "scope", "agent", "environment", "coalition", "host")
_ENDED_BETWEEN = _DIGESTS.where(
    _column.kind.in_(_DECLARED_KINDS), _column.until > _OLD, _column.until <= _NEW, _column.since <= _OLD
)
_BEGUN_BETWEEN = _DIGESTS.where(
    _column.since > _OLD, _column.since <= _NEW, _column.kind != "mount", func.coalesce(_column.until, _NEW + 1) > _NEW
)
_REVISIONS = (
    select(
        _column.revision,
        _column.digest,
        func.min(_column.since),
        func.max(func.coalesce(_column.until - 1, bindparam("current"))),
    )
    .where(_KIND, _NAME)
    .group_by(_column.revision, _column.digest)
    .order_by(func.min(_column.since).desc())
)


def ended_between(tx: Transaction, old: int, new: int) -> list[DigestRow]:
    """What the old generation holds and the new one does not. Mount records are left out."""
    return tx.rows(DigestRow, _ENDED_BETWEEN, old=old, new=new)


def begun_between(tx: Transaction, old: int, new: int) -> list[DigestRow]:
    """What the new generation holds and the old one does not. Mount records are left out."""
    return tx.rows(DigestRow, _BEGUN_BETWEEN, old=old, new=new)


def revisions(tx: Transaction, kind: str, name: str, current: int) -> list[RevisionRow]:
    """Newest first."""
    return tx.rows(RevisionRow, _REVISIONS, of_kind=kind, named=name, current=current)


_NAMES_OF_KIND = select(_column.name).where(_KIND).distinct()
_LAST_CHANGE = select(
    func.max(case((_column.until <= bindparam("generation"), _column.until), else_=_column.since))
).where(_KIND, _column.name.in_(bindparam("names", expanding=True)), _BEGUN)
_NAMED_LIKE = (_column.kind != "mount", func.lower(_column.name).contains(bindparam("part"), escape="/"))
_CHANGING_LIKE = union(
    *(select(edge).where(*_NAMED_LIKE, edge.is_not(None)) for edge in (_column.since, _column.until))
)


def names_ever_bound(tx: Transaction, kind: str) -> list[str]:
    return tx.values(_NAMES_OF_KIND, of_kind=kind)


def last_change(tx: Transaction, kind: str, names: Sequence[str], generation: int) -> int:
    """The last generation up to that one in which a binding of these names began or ended, or 0."""
    return tx.value(_LAST_CHANGE, of_kind=kind, names=list(names), generation=generation) or 0


def generations_changing(tx: Transaction, containing: str) -> set[int]:
    """Those that began or ended a binding with that in its name."""
    return set(tx.values(_CHANGING_LIKE, part=_like_part(containing)))


def _like_part(text: str) -> str:
    return text.lower().replace("/", "//").replace("%", "/%").replace("_", "/_")


_same_name = BINDINGS.alias().c
_LAST_SINCE = select(func.max(_same_name.since)).where(_same_name.kind == _column.kind, _same_name.name == _column.name)
_REVOKED = select(REVOCATIONS.c.agent).where(REVOCATIONS.c.agent == _column.name, REVOCATIONS.c.tool == "")
_STATUSES = select(*(_column[name] for name in StatusRow._fields[:-1]), _REVOKED.exists()).where(
    _KIND, _column.since == _LAST_SINCE.scalar_subquery()
)
_STATUS = _STATUSES.where(_NAME)
_STATUS_PAGE = (
    _STATUSES.where(_column.name > bindparam("after"), func.lower(_column.name).contains(bindparam("part"), escape="/"))
    .order_by(_column.name)
    .limit(bindparam("most"))
)


def status(tx: Transaction, kind: str, name: str) -> StatusRow | None:
    return tx.row(StatusRow, _STATUS, of_kind=kind, named=name)


def statuses(tx: Transaction, kind: str, *, after: str, containing: str, limit: int) -> list[StatusRow]:
    """In order of name."""
    return tx.rows(StatusRow, _STATUS_PAGE, of_kind=kind, after=after, part=_like_part(containing), most=limit)


_INSERT = insert_row(BINDINGS)
_UPDATE_LIVE = update(BINDINGS).where(_KIND, _NAME, _OPEN)
_END = _UPDATE_LIVE.values(until=bindparam("generation"))
_LAYOUT = ("origin", "sources", "content")
_SET_LAYOUT = _UPDATE_LIVE.values({name: bindparam(name) for name in _LAYOUT})


def end(tx: Transaction, keys: Iterable[tuple[str, str]], generation: int) -> None:
    """Ends the live binding of each kind and name."""
    tx.run_many(_END, [{"of_kind": kind, "named": name, "generation": generation} for kind, name in keys])


def insert(tx: Transaction, rows: Iterable[BindingRow]) -> None:
    tx.run_many(_INSERT, [row._asdict() for row in rows])


def set_layouts(tx: Transaction, rows: Sequence[BindingRow]) -> None:
    """Gives the live bindings of these names the origin, sources and content of the rows."""
    updates: list[dict[str, Any]] = [
        {"of_kind": row.kind, "named": row.name, **{name: getattr(row, name) for name in _LAYOUT}} for row in rows
    ]
    tx.run_many(_SET_LAYOUT, updates)


_MEMBERS = select_fields(MemberRow, MEMBERS)
_COALITIONS = select(MEMBERS.c.coalition).where(MEMBERS.c.agent == bindparam("agent"))
_ADD_MEMBER = insert_missing(MEMBERS)


def memberships(tx: Transaction) -> list[MemberRow]:
    """Each agent with each coalition that it has ever joined."""
    return tx.rows(MemberRow, _MEMBERS)


def coalitions_ever_joined(tx: Transaction, agent: str) -> list[str]:
    return tx.values(_COALITIONS, agent=agent)


def add_members(tx: Transaction, rows: Iterable[MemberRow]) -> None:
    tx.run_many(_ADD_MEMBER, [row._asdict() for row in rows])


_ANY_CALLEE = select(CALLEES.c.agent).limit(1)
_CALLEE = _ANY_CALLEE.where(CALLEES.c.agent == bindparam("agent"))
_ADD_CALLEE = insert_missing(CALLEES)


def has_ever_delegated(tx: Transaction) -> bool:
    return tx.value(_ANY_CALLEE) is not None


def was_ever_a_callee(tx: Transaction, agent: str) -> bool:
    return tx.value(_CALLEE, agent=agent) is not None


def add_callees(tx: Transaction, agents: Iterable[str]) -> None:
    tx.run_many(_ADD_CALLEE, [{"agent": agent} for agent in sorted(agents)])

"""What was published, and when: the reads behind the dashboard and the commands."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Integer, Select, bindparam, func, or_, select

from cc2.compiler.model import codec
from cc2.compiler.wording import nearest
from cc2.errors import NotFound

from ..store.repositories import blobs
from ..store.statements import Row, Statement
from ..store.tables import BINDINGS, GENERATIONS, REVOCATIONS
from ..store.transactions import Transaction
from . import bindings, state
from .bindings import PLAN_TYPES
from .changes import floors as entrenchment
from .errors import AgentNotFound
from .records import REVISED_KINDS, Delta, Origin, RevisedKind, Sources, generation_label

_column = BINDINGS.c
_later = BINDINGS.alias().c
_SHOWN_KINDS = _column.kind.in_([*PLAN_TYPES, "host"])
_OLD, _NEW = bindparam("old", type_=Integer), bindparam("new", type_=Integer)

_GENERATIONS = Statement(
    select(GENERATIONS)
    .where(GENERATIONS.c.number < bindparam("before"))
    .order_by(GENERATIONS.c.number.desc())
    .limit(bindparam("most"))
)
_BRIEF = select(_column.kind, _column.name, _column.revision, _column.digest)
_ENDED = _BRIEF.where(_SHOWN_KINDS, _column.until > _OLD, _column.until <= _NEW, _column.since <= _OLD)
_BEGUN = _BRIEF.where(
    _column.since > _OLD,
    _column.since <= _NEW,
    _column.kind != "mount",
    func.coalesce(_column.until, _NEW + 1) > _NEW,
)
_ENDED_BETWEEN, _BEGUN_BETWEEN = Statement(_ENDED), Statement(_BEGUN)
_REVISIONS = Statement(
    select(
        _column.revision,
        _column.digest,
        func.min(_column.since).label("first"),
        func.max(func.coalesce(_column.until - 1, bindparam("current"))).label("last"),
    )
    .where(_column.kind == bindparam("kind"), _column.name == bindparam("name"))
    .group_by(_column.revision, _column.digest)
    .order_by(func.min(_column.since).desc())
)
_NAMES = Statement(select(_column.name).where(or_(*(_column.kind == kind for kind in REVISED_KINDS))).distinct())


@dataclass(frozen=True, slots=True)
class GenerationRecord:
    """A row of the table, as the JSON API shows it. Nothing fills `manifest` or `impact`."""

    number: int
    time: float
    action: str
    reason: str
    reviewer: str
    sentence: str
    certificate: str
    manifest: str | None
    impact: str | None

    @property
    def label(self) -> str:
        return generation_label(self.number)


@dataclass(frozen=True, slots=True, kw_only=True)
class NameStatus:
    """`since` is the generation in which it took this revision, or retired. `revoked` is of the whole agent."""

    kind: RevisedKind
    name: str
    revision: str
    state: Literal["live", "retired"]
    since: int
    origin: Origin
    scope: str | None
    revoked: bool


@dataclass(frozen=True, slots=True)
class RevisionRecord:
    revision: str
    digest: str
    first_generation: int
    last_generation: int
    live: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRevision:
    """`generation` is the last that held this revision."""

    plan: Any
    sources: Sources
    generation: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FloorRecord:
    """`holder_kind` and `holder` say where it is written: an agent's floors include those of its scopes."""

    text: str
    generation: int
    holder_kind: str
    holder: str


def generations(tx: Transaction, *, before: int | None = None, limit: int = 50) -> list[GenerationRecord]:
    """Newest first. For the next page, pass the last number as `before`."""
    ceiling = state.read(tx).generation + 1
    rows = tx.all(_GENERATIONS, before=ceiling if before is None else max(0, min(before, ceiling)), most=limit)
    return [GenerationRecord(*row) for row in rows]


def generation(tx: Transaction, number: int) -> GenerationRecord:
    for found in generations(tx, before=number + 1, limit=1):
        if found.number == number:
            return found
    raise NotFound(f"there is no generation {generation_label(number)}")


def deltas(tx: Transaction, number: int) -> list[Delta]:
    return deltas_between(tx, number - 1, number)


def deltas_between(tx: Transaction, old: int, new: int) -> list[Delta]:
    """What differs between two generations, in either order. It costs as much as changed between them."""
    span = {"old": min(old, new), "new": max(old, new)}
    ended, begun = ({row[:2]: row for row in tx.all(side, **span)} for side in (_ENDED_BETWEEN, _BEGUN_BETWEEN))
    before, after = (ended, begun) if old <= new else (begun, ended)
    pairs = ((before.get(key), after.get(key)) for key in before.keys() | after.keys())
    return sorted(bindings.delta(a, b) for a, b in pairs if (a and a.digest) != (b and b.digest))


def _standings() -> Select[Any]:
    last = select(func.max(_later.since)).where(_later.kind == _column.kind, _later.name == _column.name)
    revoked = select(REVOCATIONS.c.agent).where(REVOCATIONS.c.agent == _column.name, REVOCATIONS.c.tool == "")
    columns = (_column[name] for name in ("kind", "name", "revision", "since", "until", "origin", "scope"))
    found: Select[Any] = select(*columns, revoked.exists().label("revoked"))
    return found.where(_column.kind == bindparam("kind"), _column.since == last.scalar_subquery())


_STANDING = Statement(_standings().where(_column.name == bindparam("name")))
_STANDINGS = Statement(
    _standings()
    .where(_column.name > bindparam("after"), func.lower(_column.name).contains(bindparam("part"), escape="/"))
    .order_by(_column.name)
    .limit(bindparam("most"))
)


def standings(
    tx: Transaction, kind: RevisedKind, *, after: str | None = None, limit: int = 100, containing: str = ""
) -> list[NameStatus]:
    """Live and retired alike, by name. For the next page, pass the last name as `after`."""
    part = containing.lower().replace("/", "//").replace("%", "/%").replace("_", "/_")
    return [_standing(row) for row in tx.all(_STANDINGS, kind=kind, after=after or "", part=part, most=limit)]


def standing(tx: Transaction, kind: RevisedKind, name: str) -> NameStatus:
    if row := tx.one(_STANDING, kind=kind, name=name):
        return _standing(row)
    raise unknown_name(tx, name, what=kind)


def kind_of(tx: Transaction, name: str) -> RevisedKind:
    """An agent, when a coalition has the same name."""
    for kind in REVISED_KINDS:
        if tx.one(_STANDING, kind=kind, name=name):
            return kind
    raise unknown_name(tx, name)


def _standing(row: Row) -> NameStatus:
    return NameStatus(
        kind=row.kind,
        name=row.name,
        revision=row.revision,
        state="live" if row.until is None else "retired",
        since=row.until or row.since,
        origin=row.origin,
        scope=row.scope,
        revoked=row.kind == "agent" and bool(row.revoked),
    )


def revisions(tx: Transaction, kind: RevisedKind, name: str) -> list[RevisionRecord]:
    """Newest first."""
    current = state.read(tx).generation
    rows = tx.all(_REVISIONS, kind=kind, name=name, current=current)
    return [RevisionRecord(row.revision, row.digest, row.first, row.last, row.last == current) for row in rows]


def revision(tx: Transaction, kind: RevisedKind, name: str, revision: str) -> StoredRevision:
    current = state.read(tx).generation
    binding = bindings.of_revision(tx, kind, name, revision, current)
    if binding is None:
        raise unknown_revision(tx, name, revision)
    return StoredRevision(plan=binding.plan, sources=binding.files, generation=(binding.until or current + 1) - 1)


def floors(tx: Transaction, kind: str, name: str) -> list[FloorRecord]:
    """Those that every later revision of an agent, scope or coalition must keep."""
    memory, entrenched_in = entrenchment.recall(tx, (kind, name))
    return [
        FloorRecord(
            text=floor.text,
            generation=entrenched_in[codec.digest(floor)],
            holder_kind=floor.holder_kind,
            holder=floor.holder,
        )
        for floor in memory.floors
    ]


def source_texts(tx: Transaction, sources: Sources) -> dict[str, str]:
    return {path: text for path, digest in sources.items() if (text := blobs.get(tx, digest)) is not None}


def unknown_name(tx: Transaction, name: str, *, what: str = "agent or coalition") -> AgentNotFound:
    near = nearest(name, [row.name for row in tx.all(_NAMES) if row.name != name])
    return AgentNotFound(f"no {what} named {name} was ever published" + (f"; did you mean {near}?" if near else ""))


def unknown_revision(tx: Transaction, name: str, revision: str) -> NotFound:
    known = [found.revision for found in revisions(tx, kind_of(tx, name), name)]
    return NotFound(f"{name} has no revision {revision}; its latest are {', '.join(known[:10])}")


def attribution(reason: str, reviewer: str) -> str:
    """The end of a sentence about an operator's action."""
    said = ": ".join(filter(None, (reviewer and f"by {reviewer}", reason)))
    return f" ({said})" if said else ""

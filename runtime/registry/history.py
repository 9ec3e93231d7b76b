"""Reads the history of the registry: generations, revisions, remembered floors and source texts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from cc2.compiler.analysis.floors import FloorMemory, Holder
from cc2.compiler.model import codec
from cc2.compiler.wording import nearest
from cc2.errors import BadInput, NotFound

from ..store import Transaction
from ..store.repositories import blobs
from ..store.repositories.registry import bindings as binding_rows
from ..store.repositories.registry import floors as floor_rows
from ..store.repositories.registry import generations as generation_rows
from ..store.repositories.registry import registry_state
from . import bindings
from .errors import AgentNotFound
from .records import REVISED_KINDS, Delta, Origin, RevisedKind, Sources, generation_label

# In place of a digest, for a published file whose text the store does not have.
NOT_KEPT = ""


@dataclass(frozen=True, slots=True)
class GenerationRecord:
    """A published generation, as the JSON API shows it. Its keys `manifest` and `impact` are always null."""

    number: int
    time: float
    action: str
    reason: str
    reviewer: str
    sentence: str
    certificate: str
    manifest: None = None
    impact: None = None

    @property
    def label(self) -> str:
        return generation_label(self.number)


@dataclass(frozen=True, slots=True, kw_only=True)
class NameStatus:
    """Whether an agent or coalition is live, and at which revision.

    `since` is the generation in which it took this revision, or retired. `revoked` is of the whole agent.
    """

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
    """A revision, and the generations that held it."""

    revision: str
    digest: str
    first_generation: int
    last_generation: int
    live: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRevision:
    """A revision's plan. `generation` is the last that held it."""

    plan: Any
    sources: Sources
    generation: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FloorRecord:
    """A remembered floor. `holder_kind` and `holder` say where it is written, which may be an enclosing scope."""

    text: str
    generation: int
    holder_kind: str
    holder: str


def generations(tx: Transaction, *, before: int | None = None, limit: int = 50) -> list[GenerationRecord]:
    """Newest first. For the next page, pass the last number as `before`."""
    ceiling = registry_state.read(tx).generation + 1
    rows = generation_rows.before(tx, ceiling if before is None else max(0, min(before, ceiling)), limit)
    return [GenerationRecord(*row) for row in rows]


def generation(tx: Transaction, number: int) -> GenerationRecord:
    for found in generations(tx, before=number + 1, limit=1):
        if found.number == number:
            return found
    raise NotFound(f"there is no generation {generation_label(number)}")


def generations_among(tx: Transaction, numbers: Sequence[int]) -> list[GenerationRecord]:
    """Newest first."""
    return [GenerationRecord(*row) for row in generation_rows.among(tx, numbers)]


def deltas(tx: Transaction, number: int) -> list[Delta]:
    return deltas_between(tx, number - 1, number)


def deltas_between(tx: Transaction, old: int, new: int) -> list[Delta]:
    """What differs between two generations, in either order. It costs as much as changed between them."""
    first, last = sorted((old, new))
    ended = {(row.kind, row.name): row for row in binding_rows.ended_between(tx, first, last)}
    begun = {(row.kind, row.name): row for row in binding_rows.begun_between(tx, first, last)}
    before, after = (ended, begun) if old <= new else (begun, ended)
    pairs = ((before.get(key), after.get(key)) for key in before.keys() | after.keys())
    return sorted(bindings.delta(a, b) for a, b in pairs if (a and a.digest) != (b and b.digest))


def statuses(
    tx: Transaction, kind: RevisedKind, *, after: str | None = None, limit: int = 100, containing: str = ""
) -> list[NameStatus]:
    """Live and retired alike, by name. For the next page, pass the last name as `after`."""
    rows = binding_rows.statuses(tx, kind, after=after or "", containing=containing, limit=limit)
    return [_status(kind, row) for row in rows]


def status(tx: Transaction, kind: RevisedKind, name: str) -> NameStatus:
    if row := binding_rows.status(tx, kind, name):
        return _status(kind, row)
    raise unknown_name(tx, name, what=kind)


def kind_of(tx: Transaction, name: str) -> RevisedKind:
    """An agent, when a coalition has the same name."""
    for kind in REVISED_KINDS:
        if binding_rows.status(tx, kind, name):
            return kind
    raise unknown_name(tx, name)


def only_kind(name: str, possible: Sequence[RevisedKind]) -> RevisedKind:
    """The one kind that a name can mean. Acting on a guess could stop the wrong thing, so two are refused."""
    if len(possible) > 1:
        raise BadInput(f"{name} names both an agent and a coalition; say which with --kind agent or --kind coalition")
    return possible[0]


def kind_with_revisions(tx: Transaction, name: str, wanted: Sequence[str]) -> RevisedKind:
    """Whichever of the agent and the coalition of that name has all these revisions."""
    having = [kind for kind in REVISED_KINDS if {each.revision for each in revisions(tx, kind, name)} >= {*wanted}]
    return only_kind(name, having) if having else kind_of(tx, name)


def _status(kind: RevisedKind, row: binding_rows.StatusRow) -> NameStatus:
    return NameStatus(
        kind=kind,
        name=row.name,
        revision=row.revision,
        state="live" if row.until is None else "retired",
        since=row.until or row.since,
        origin=cast(Origin, row.origin),
        scope=row.scope,
        revoked=kind == "agent" and bool(row.revoked),
    )


def revisions(tx: Transaction, kind: RevisedKind, name: str) -> list[RevisionRecord]:
    """Newest first."""
    current = registry_state.read(tx).generation
    return [RevisionRecord(*row, row.last == current) for row in binding_rows.revisions(tx, kind, name, current)]


def revision(tx: Transaction, kind: RevisedKind, name: str, revision: str) -> StoredRevision:
    current = registry_state.read(tx).generation
    binding = bindings.of_revision(tx, kind, name, revision, current)
    if binding is None:
        raise unknown_revision(tx, kind, name, revision)
    return StoredRevision(plan=binding.plan, sources=binding.files, generation=(binding.until or current + 1) - 1)


def floors(tx: Transaction, kind: str, name: str) -> list[FloorRecord]:
    """Those that every later revision of an agent, scope or coalition must keep."""
    memory, entrenched_in = floor_memory(tx, (kind, name))
    return [
        FloorRecord(
            text=floor.text,
            generation=entrenched_in[codec.digest(floor)],
            holder_kind=floor.holder_kind,
            holder=floor.holder,
        )
        for floor in memory.floors
    ]


def floor_memory(tx: Transaction, holder: Holder) -> tuple[FloorMemory, Mapping[str, int]]:
    """What is remembered of the holder's floors, and by each floor's digest the generation that entrenched it."""
    row = floor_rows.get(tx, *holder)
    return (decode_memory(row), json.loads(row.generations)) if row else (FloorMemory(), {})


def decode_memory(row: floor_rows.FloorRow) -> FloorMemory:
    return codec.decode(FloorMemory, json.loads(row.memory))


def live_files(tx: Transaction) -> dict[str, str]:
    """The path and digest of each file of the last published program, or that a rollback has brought back.

    A file that a live binding names is always kept, since its lines are cited.
    """
    files = {path: digest for sources in binding_rows.live_sources(tx) for path, digest in json.loads(sources).items()}
    return dict(sorted((published_files(tx) | files).items()))


def published_files(tx: Transaction) -> dict[str, str]:
    """Those of the last publish of files. One of only rules or tests is here, though no binding names it."""
    files: dict[str, str] = json.loads(registry_state.files(tx))
    return files


def source_texts(tx: Transaction, sources: Sources) -> dict[str, str]:
    return {path: text for path, digest in sources.items() if (text := blobs.get(tx, digest)) is not None}


def unknown_name(tx: Transaction, name: str, *, what: str = "agent or coalition") -> AgentNotFound:
    near = nearest(name, [other for other in binding_rows.names_ever_published(tx) if other != name])
    return AgentNotFound(f"no {what} named {name} was ever published" + (f"; did you mean {near}?" if near else ""))


def unknown_revision(tx: Transaction, kind: RevisedKind, name: str, revision: str) -> NotFound:
    known = [found.revision for found in revisions(tx, kind, name)]
    if not known:
        return unknown_name(tx, name, what=kind)
    return NotFound(f"{name} has no revision {revision}; its latest are {', '.join(known[:10])}")


def attribution(reason: str, reviewer: str) -> str:
    """The end of a sentence about an operator's action."""
    said = ": ".join(filter(None, (reviewer and f"by {reviewer}", reason)))
    return f" ({said})" if said else ""

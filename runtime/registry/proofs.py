"""Keeping every live coalition's proof true, and the proofs that are stored."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, select

from cc2.compiler.model import codec
from cc2.compiler.model.plans import Capability, CoalitionPlan, Program
from cc2.compiler.prover.dependencies import Dependencies, depends_on
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.reporting import summary
from cc2.compiler.prover.results import Proof, ProofLimits

from ..store.audit import certificates
from ..store.repositories import blobs
from ..store.statements import Row, Statement, upsert_row
from ..store.tables import BINDINGS, PROOFS
from ..store.transactions import Transaction
from .bindings import PLAN_TYPES, compact_json, files_in
from .records import Delta, Sources
from .snapshot import Snapshot

_column = PROOFS.c
_KEEP = upsert_row(PROOFS)
_MATCHING = select(PROOFS).where(
    _column.coalition == bindparam("name"),
    _column.admissible == bindparam("admissible"),
    _column.generation <= bindparam("generation"),
)
_LAST = Statement(_MATCHING.order_by(_column.generation.desc()).limit(1))
_REFUSED = Statement(select(_column.coalition).where(~_column.admissible).distinct().order_by(_column.coalition))
_LIVE_BASES = Statement(
    select(
        BINDINGS.c.name,
        select(_column.basis)
        .where(_column.coalition == BINDINGS.c.name, _column.admissible)
        .order_by(_column.generation.desc())
        .limit(1)
        .scalar_subquery(),
    ).where(BINDINGS.c.kind == "coalition", BINDINGS.c.until.is_(None))
)
_EVER = 2**31 - 1


@dataclass(frozen=True, slots=True, kw_only=True)
class NewProof:
    """A proof that is not stored yet. `sources` covers the whole program."""

    proof: Proof
    program: Program
    sources: Sources
    opponents: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredProof:
    """A refused one's `generation` is that which it left serving."""

    proof: Proof
    plan: CoalitionPlan
    sources: Sources
    generation: int
    time: float
    certificate: str


def unproved(before: Snapshot, after: Snapshot, deltas: Iterable[Delta]) -> list[CoalitionPlan]:
    """The coalitions that are new, and the live ones whose proofs read something that changes."""
    changed = [delta for delta in deltas if delta.kind in PLAN_TYPES]
    if not changed:
        return []
    names = {delta.name for delta in changed if delta.kind == "coalition"}
    if bases := [(name, basis) for name, basis in before.tx.all(_LIVE_BASES) if name not in names]:
        changed += [Delta("agent", name, "changed") for name in _inheriting(before, after, changed)]
        questions = [question for delta in changed for at in (before, after) for question in _questions(at, delta)]
        for name, basis in bases:
            dependencies = codec.decode(Dependencies, json.loads(basis))
            if any(reads(dependencies) for reads in questions):
                names.add(name)
    return [plan for name in sorted(names) if (plan := after.plan("coalition", name))]


def _inheriting(before: Snapshot, after: Snapshot, deltas: Iterable[Delta]) -> list[str]:
    """The agents below one that changes, or whose coalition does."""
    paths: set[str] = set()
    for delta in deltas:
        for at in (before, after):
            team = at.plan("coalition", delta.name) if delta.kind == "coalition" else None
            names = team.agents if team else [delta.name] if delta.kind == "agent" else []
            paths.update(plan.scope for name in names if (plan := at.plan("agent", name)))
    return after.agents_below(*paths)


def _questions(at: Snapshot, delta: Delta) -> Iterator[Callable[[Dependencies], bool]]:
    if (plan := at.plan(delta.kind, delta.name)) is None:
        return
    if delta.kind == "fact":
        yield lambda proof: proof.reads_fact(delta.name)
    elif delta.kind == "scope":
        yield lambda proof: proof.reads_scope(plan)
    elif delta.kind == "coalition":
        yield lambda proof: proof.reads_coalition(plan)
    else:
        view = at.agent(delta.name) if delta.kind == "agent" else None
        capabilities: Mapping[str, Capability] = (view.verdict_plan if view else plan).capabilities
        yield lambda proof: proof.reads_actor(delta.name, capabilities.values())


def attempt(
    plan: CoalitionPlan, program: Program, sources: Sources, limits: ProofLimits, progress: Callable[[str], None] | None
) -> NewProof:
    proof = prove(program, plan.name, limits=limits, progress=progress)
    return NewProof(proof=proof, program=program, sources=sources, opponents=plan.against or ())


def basis_of(made: NewProof) -> str:
    """A named opponent that is retired took no part in the proof, but would if it came back."""
    read = depends_on(made.program, made.proof.coalition)
    return compact_json(codec.encode(replace(read, actors=tuple(sorted({*read.actors, *made.opponents})))))


def keep(tx: Transaction, made: NewProof, basis: str, generation: int) -> str:
    """Stores the proof with its certificate, whose id it returns."""
    proof = made.proof
    plan, encoded = codec.encode(made.program.coalitions[proof.coalition]), codec.encode(proof)
    sources = {path: made.sources[path] for path in files_in([plan, encoded]) if path in made.sources}
    data: dict[str, Any] = {**summary(proof), "proof": encoded, "sources": sources}
    data["plan"] = codec.digest(made.program.coalitions[proof.coalition])
    if not proof.admissible:
        # No generation holds this program, and the verdict cannot be reached again without it.
        data["program"] = blobs.put(tx, json.dumps(codec.encode(made.program)))
    failed = next((gate for gate in proof.gates if gate.status in ("failed", "undecided")), None)
    verdict = f"is refused at `{failed.gate}`: {failed.reason}" if failed else "is admissible"
    issued = certificates.append(
        tx,
        kind="proof",
        outcome="refused" if failed else "admissible",
        sentence=f"the coalition {proof.coalition}@{proof.revision} {verdict}",
        data=data,
        agent=proof.coalition,
        revision=proof.revision,
        generation=generation,
        rule=failed.gate if failed else None,
    )
    tx.run(
        _KEEP,
        coalition=proof.coalition,
        admissible=proof.admissible,
        generation=generation,
        time=tx.now(),
        basis=basis,
        certificate=issued.id,
        sources=compact_json(sources),
        plan=json.dumps(plan),
        proof=json.dumps(encoded),
    )
    return issued.id


def live_proof(tx: Transaction, name: str, generation: int) -> StoredProof | None:
    """The last admissible proof made up to that generation."""
    return _stored(tx.one(_LAST, name=name, admissible=True, generation=generation))


def last_refused(tx: Transaction, name: str) -> StoredProof | None:
    return _stored(tx.one(_LAST, name=name, admissible=False, generation=_EVER))


def refused_names(tx: Transaction) -> list[str]:
    return [row.coalition for row in tx.all(_REFUSED)]


def _stored(row: Row | None) -> StoredProof | None:
    if row is None:
        return None
    return StoredProof(
        proof=codec.decode(Proof, json.loads(row.proof)),
        plan=codec.decode(CoalitionPlan, json.loads(row.plan)),
        sources=json.loads(row.sources),
        generation=row.generation,
        time=row.time,
        certificate=row.certificate,
    )

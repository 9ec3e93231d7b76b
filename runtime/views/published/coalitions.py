"""Coalitions with their proofs: the published ones, and those that a publish was refused for."""

from dataclasses import dataclass

from cc2.compiler.model import CoalitionPlan
from cc2.compiler.prover import Proof
from cc2.compiler.semantics import show
from cc2.runtime.registry import Registry, Revocation, StoredProof, bindings, history, proofs, revocations
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import proofs as proof_rows
from cc2.runtime.store.repositories.registry import registry_state

from ..excerpts import Excerpt, declaration
from ..paging import PAGE_SIZE, Page
from . import agents


@dataclass(frozen=True, slots=True, kw_only=True)
class ProofDetail:
    """A coalition's proof, with its goal, its members and what is revoked of them.

    `stages` is empty when the coalition plays a strategy. A refused proof's `generation` went on serving, and
    its `withdrawn_at` is when the change was mended or given up.
    """

    proof: Proof
    goal: str
    members: tuple[str, ...]
    revoked: list[Revocation]
    against: tuple[str, ...] | None
    stages: list[list[str]]
    generation: int
    time: float
    certificate: str
    sources: dict[str, str]
    withdrawn_at: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class CoalitionListItem:
    """A coalition in a list. `state` is live, retired or refused."""

    name: str
    state: str
    live_runs: int
    proved: ProofDetail


@dataclass(frozen=True, slots=True, kw_only=True)
class CoalitionDetail:
    """One revision of a coalition in full.

    `lineage` is None when it was never published. `later_refusal` is the time of a refusal since this proof.
    """

    state: str
    proved: ProofDetail
    lineage: agents.Lineage | None
    later_refusal: float | None
    source: Excerpt | None


def listing(tx: Transaction, *, after: str | None = None, limit: int = PAGE_SIZE) -> Page[CoalitionListItem]:
    """The first page also has the refusals that no later publish has fixed."""
    published = agents.listing(tx, "coalition", after=after, limit=limit)
    current = registry_state.read(tx).generation
    rows = [
        CoalitionListItem(
            name=each.name, state=each.state, live_runs=sum(row.pinned.values()), proved=_proved(tx, stored)
        )
        for row in published.items
        if (stored := proofs.live_proof(tx, (each := row.standing).name, current))
    ]
    for name in proof_rows.refused_names(tx)[:limit] if after is None else ():
        if refusal := _refusal_since(tx, name, proofs.live_proof(tx, name, current)):
            rows.append(CoalitionListItem(name=name, state="refused", live_runs=0, proved=_proved(tx, refusal)))
    return Page(rows, published.next)


def detail(
    tx: Transaction, registry: Registry, name: str, revision: str | None = None, *, refused: bool = False
) -> CoalitionDetail:
    published = bindings.latest(tx, "coalition", name, registry_state.read(tx).generation) is not None
    lineage = agents.lineage(tx, registry, "coalition", name) if published else None
    if (refused or not published) and (refusal := proofs.last_refused(tx, name)):
        source = declaration(tx, refusal.plan.span, refusal.sources)
        return CoalitionDetail(
            state="refused", proved=_proved(tx, refusal), lineage=lineage, later_refusal=None, source=source
        )
    standing = history.status(tx, "coalition", name)
    declared = history.revision(tx, "coalition", name, revision or standing.revision)
    stored = proofs.live_proof(tx, name, declared.generation)
    assert stored is not None
    latest = declared.plan.revision == standing.revision
    refusal = _refusal_since(tx, name, stored) if latest else None
    return CoalitionDetail(
        state=standing.state if latest else "replaced",
        proved=_proved(tx, stored),
        lineage=lineage,
        later_refusal=refusal.time if refusal else None,
        source=declaration(tx, declared.plan.span, declared.sources),
    )


def stages_of(plan: CoalitionPlan) -> list[list[str]]:
    return [[call.tool for call in stage] for stage in plan.compose.stages] if plan.compose else []


def _refusal_since(tx: Transaction, name: str, admitted: StoredProof | None) -> StoredProof | None:
    refusal = proofs.last_refused(tx, name)
    if refusal is None or refusal.withdrawn_at is not None:
        return None
    return refusal if admitted is None or refusal.time > admitted.time else None


def _proved(tx: Transaction, stored: StoredProof) -> ProofDetail:
    return ProofDetail(
        proof=stored.proof,
        goal=show(stored.plan.ensure.condition),
        members=stored.plan.agents,
        revoked=[each for each in revocations.active(tx) if each.agent in stored.plan.agents],
        against=stored.plan.against,
        stages=stages_of(stored.plan),
        generation=stored.generation,
        time=stored.time,
        certificate=stored.certificate,
        sources=dict(stored.sources),
        withdrawn_at=stored.withdrawn_at,
    )

"""Finds the coalitions whose proofs a change could break, proves them again and stores the proofs."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cc2.compiler.model import Capability, CoalitionPlan, Program, codec
from cc2.compiler.prover import Proof, ProofLimits, summary
from cc2.compiler.prover.dependencies import Dependencies, depends_on
from cc2.compiler.prover.prove import prove
from cc2.runtime.store import Transaction, certificates
from cc2.runtime.store.repositories import blobs
from cc2.runtime.store.repositories.registry import proofs as proof_rows

from ..bindings import PLAN_TYPES, compact_json, files_in
from ..records import Delta, Sources
from ..snapshot import Snapshot


@dataclass(frozen=True, slots=True, kw_only=True)
class NewProof:
    """A proof that is not stored yet. `sources` covers the whole program."""

    proof: Proof
    program: Program
    sources: Sources
    opponents: tuple[str, ...]


def coalitions_to_prove(before: Snapshot, after: Snapshot, deltas: Iterable[Delta]) -> list[CoalitionPlan]:
    """The coalitions that are new, and the live ones whose proofs read something that changes."""
    changed = [delta for delta in deltas if delta.kind in PLAN_TYPES]
    if not changed:
        return []
    names = {delta.name for delta in changed if delta.kind == "coalition"}
    if bases := [(name, basis) for name, basis in proof_rows.live_bases(before.tx) if name not in names]:
        changed += [Delta("agent", name, "changed") for name in _inheriting(before, after, changed)]
        tests = [test for delta in changed for at in (before, after) for test in _dependency_tests(at, delta)]
        for name, basis in bases:
            dependencies = codec.decode(Dependencies, json.loads(basis))
            if any(reads(dependencies) for reads in tests):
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


def _dependency_tests(at: Snapshot, delta: Delta) -> Iterator[Callable[[Dependencies], bool]]:
    """Tests of whether a proof read what the delta changes, as it is in this snapshot."""
    if (plan := at.plan(delta.kind, delta.name)) is None:
        return
    if delta.kind == "fact":
        yield lambda proof: proof.reads_fact(plan)
    elif delta.kind == "scope":
        yield lambda proof: proof.reads_scope(plan)
    elif delta.kind == "coalition":
        yield lambda proof: proof.reads_coalition(plan)
    else:
        view = at.agent(delta.name) if delta.kind == "agent" else None
        capabilities: Mapping[str, Capability] = (view.verdict_plan if view else plan).capabilities
        yield lambda proof: proof.reads_actor(delta.name, capabilities.values())


def prove_coalition(
    plan: CoalitionPlan, program: Program, sources: Sources, limits: ProofLimits, progress: Callable[[str], None] | None
) -> NewProof:
    proof = prove(program, plan.name, limits=limits, progress=progress)
    return NewProof(proof=proof, program=program, sources=sources, opponents=plan.against or ())


def basis_of(made: NewProof) -> str:
    """What the proof read, as JSON. A named opponent that is retired counts, since it may come back."""
    read = depends_on(made.program, made.proof.coalition)
    return compact_json(codec.encode(replace(read, actors=tuple(sorted({*read.actors, *made.opponents})))))


def save(tx: Transaction, made: NewProof, basis: str, generation: int) -> str:
    """Stores the proof with its certificate, whose id it returns."""
    proof = made.proof
    plan, encoded = codec.encode(made.program.coalitions[proof.coalition]), codec.encode(proof)
    sources = {path: made.sources[path] for path in files_in([plan, encoded]) if path in made.sources}
    data: dict[str, Any] = {**summary(proof), "proof": encoded, "sources": sources}
    data["plan"] = codec.digest(made.program.coalitions[proof.coalition])
    if not proof.admissible:
        # No generation holds this program, and the verdict cannot be replayed without it.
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
    row = proof_rows.ProofRow(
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
    proof_rows.save(tx, row)
    return issued.id

"""Checks a change against the current generation, and commits it if that generation is still current."""

from collections.abc import Mapping, Sequence
from typing import Any

from cc2.compiler.model import Program, lineage
from cc2.compiler.prover import diagnostics_of
from cc2.runtime.store.repositories.registry import registry_state

from .. import bindings, history, revocations
from ..errors import PublishRefused, Stale
from ..records import AgentView, Delta, generation_label
from ..registry import Registry
from ..snapshot import Snapshot
from . import floors, kept_files, recording, reproving
from .change import Candidate, Change, Committed
from .draft import BindingsDraft


def check(registry: Registry, change: Change) -> Candidate:
    """Runs every check that needs no mounting, and writes nothing."""
    with registry.store.read() as tx:
        generation, edition = registry_state.read(tx)
        before = Snapshot(tx, generation)
        if change.expected_generation not in (None, before.generation):
            raise _stale(change.expected_generation or 0, before.generation)
        draft = BindingsDraft(before, change)
        deltas = tuple(sorted(bindings.delta(before.get(*key), new) for key, new in draft.bound.items()))
        # A reused revision is wrong only in its label, so all else can still be said about it.
        codes = {found.code for found in draft.problems}
        sound = codes <= {"revision_reused"}
        agents = {} if "unknown_fact" in codes else _affected_agents(before, draft.after, deltas)
        floor_input = floors.read_input(before, draft.after, deltas if sound else (), delegates=draft.delegates)
        teams = reproving.coalitions_to_prove(before, draft.after, deltas) if sound else []
        program, sources = (draft.after.program(), draft.after.sources()) if teams else (Program(), {})
        revoked = [found.sentence for found in revocations.active(tx) if draft.bound.get(("agent", found.agent))]
        files = None if change.files is None else kept_files.digests(change.files, change.sources)
        new_files = None if files == history.published_files(tx) else files
    # The slow work is done with no transaction open.
    floor_check = floors.check(floor_input, accepted=change.accept_model_change)
    new_proofs = tuple(
        reproving.prove_coalition(team, program, sources, change.limits, change.progress) for team in teams
    )
    failures = [found for made in new_proofs for found in diagnostics_of(made.proof) if found.severity == "error"]
    return Candidate(
        change=change,
        base=before.generation,
        edition=edition,
        deltas=deltas,
        bound=draft.bound,
        moved=tuple(draft.moved.values()),
        new_files=new_files,
        agents=agents,
        new_proofs=new_proofs,
        floors=floor_check,
        problems=(*draft.problems, *floor_check.problems, *failures),
        notes=(*draft.notes, *floor_check.notes, *(f"{sentence}, in the new revision too" for sentence in revoked)),
    )


def certify_refusal(registry: Registry, candidate: Candidate) -> str:
    """Records why the candidate was refused, and returns the id of the certificate."""
    with registry.store.write() as tx:
        return recording.record_refusal(tx, candidate)


def commit(registry: Registry, candidate: Candidate, *, mounts: Mapping[str, Any] | None = None) -> Committed:
    """Raises `Stale` when another generation came first. `mounts` gives plugin entries their JSON, or None."""
    if candidate.problems:
        raise PublishRefused(candidate.problems, sources=candidate.change.sources, proofs=candidate.proofs)
    certificate = None
    if candidate.deltas or candidate.moved or candidate.new_files is not None:
        bases = [reproving.basis_of(made) for made in candidate.new_proofs]
        with registry.store.write() as tx:
            current, edition = registry_state.lock(tx)
            if current != candidate.base:
                raise _stale(candidate.base, current)
            if candidate.change.files is not None and edition != candidate.edition:
                # Or what one file declares could be left citing two versions of it.
                raise Stale("the registry changed while these files were being checked; nothing was changed")
            recording.record_layout(tx, candidate)
            if candidate.deltas:
                certificate = recording.record_generation(tx, candidate, bases, mounts or {})
            recording.withdraw_refusals(tx, candidate)
            registry_state.advance(tx, candidate.generation)
    elif _mends_a_refusal(registry, candidate):
        with registry.store.write() as tx:
            recording.withdraw_refusals(tx, candidate)
    return Committed(
        generation=candidate.generation, changed=not candidate.empty, certificate=certificate, candidate=candidate
    )


def candidate_program(registry: Registry, candidate: Candidate) -> Program:
    moved = {(binding.kind, binding.name): binding for binding in candidate.moved}
    with registry.store.read() as tx:
        before, accepts = Snapshot(tx, candidate.base), bool(candidate.change.accept_model_change)
        return before.overlaid({**moved, **candidate.bound}, accepts_model_change=accepts).program()


def _mends_a_refusal(registry: Registry, candidate: Candidate) -> bool:
    if candidate.change.files is None:
        return False
    with registry.store.read() as tx:
        return bool(recording.mended_refusals(tx, candidate))


def _stale(expected: int, current: int) -> Stale:
    return Stale(
        f"this was checked against {generation_label(expected)}, but {generation_label(current)} is now current; "
        "nothing was changed"
    )


def _affected_agents(before: Snapshot, after: Snapshot, deltas: Sequence[Delta]) -> dict[str, AgentView]:
    names = {delta.name for delta in deltas if delta.kind == "agent"}
    for team in (at.plan("coalition", d.name) for d in deltas if d.kind == "coalition" for at in (before, after)):
        if team and any(clause.kind == "floor" for clause in team.clauses):
            names.update(team.agents)
    paths = {plan.scope for name in names for at in (before, after) if (plan := at.plan("agent", name))}
    names.update(after.agents_below(*paths))
    scopes = {delta.name for delta in deltas if delta.kind == "scope"}
    facts = {delta.name for delta in deltas if delta.kind == "fact" and delta.action == "changed"}
    for binding in after.all("agent") if scopes or facts else ():
        if scopes.intersection(lineage(binding.scope or "")) or (facts and facts & after.facts_read_by(binding.plan)):
            names.add(binding.name)
    return {name: view for name in sorted(names) if (view := after.agent(name))}

"""Writes a generation, or a refusal, with its certificates."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cc2.compiler.rendering import diagnostic_json
from cc2.runtime.store import Transaction, certificates
from cc2.runtime.store.repositories import blobs
from cc2.runtime.store.repositories.registry import generations, registry_state
from cc2.runtime.store.repositories.registry import proofs as proof_rows
from cc2.runtime.store.repositories.registry.generations import GenerationRow

from .. import bindings
from ..bindings import Binding, Key
from ..history import NOT_KEPT, attribution
from ..records import REVISED_KINDS, Delta, Sources, generation_label
from . import floors, reproving
from .change import Candidate

MAX_NAMED = 3
MAX_PROBLEMS = 100


def record_layout(tx: Transaction, candidate: Candidate) -> None:
    written = [*candidate.moved, *filter(None, candidate.bound.values())]
    kept = {path for path, digest in (candidate.new_files or {}).items() if digest != NOT_KEPT}
    _save_sources(tx, candidate, kept.union(*(binding.files for binding in written)))
    if candidate.new_files is not None:
        registry_state.set_files(tx, json.dumps(candidate.new_files))
    bindings.write_layouts(tx, candidate.moved)


def record_generation(tx: Transaction, candidate: Candidate, bases: Sequence[str], mounts: Mapping[str, Any]) -> str:
    change, number = candidate.change, candidate.generation
    mounted: dict[Key, Binding | None] = {
        ("mount", entry): None if value is None else bindings.bind_json("mount", entry, value)
        for entry, value in mounts.items()
    }
    bindings.write(tx, number, {**candidate.bound, **mounted})
    floors.remember(tx, candidate.floors, number)
    proved = [reproving.save(tx, made, basis, number) for made, basis in zip(candidate.new_proofs, bases, strict=True)]
    what = describe(candidate.deltas)
    data: dict[str, Any] = {"proofs": proved, "notes": candidate.notes}
    if accepted := candidate.floors.accepted:
        data |= {"accept_model_change": change.accept_model_change, "model_changes": accepted}
    certificate = _certify(tx, candidate, "published", f"{generation_label(number)} {what}", number, data)
    row = GenerationRow(number, tx.now(), change.action, change.reason, change.reviewer, what, certificate)
    generations.insert(tx, row)
    return certificate


def mended_refusals(tx: Transaction, candidate: Candidate) -> list[str]:
    """The refused coalitions whose fault these files no longer have. Undoing an edit makes no new proof to say so."""
    if (files := candidate.change.files) is None:
        return []
    admitted = {name for name, proof in candidate.proofs.items() if proof.admissible}
    return [
        name
        for name in proof_rows.refused_names(tx)
        if not candidate.problems or name in admitted or name not in files.coalitions
    ]


def withdraw_refusals(tx: Transaction, candidate: Candidate) -> None:
    for name in mended_refusals(tx, candidate):
        proof_rows.withdraw_refusals(tx, name)


def record_refusal(tx: Transaction, candidate: Candidate) -> str:
    withdraw_refusals(tx, candidate)
    problems = candidate.problems[:MAX_PROBLEMS]
    failed = [made for made in candidate.new_proofs if not made.proof.admissible]
    cited = {found.span.file for found in problems if found.span}
    sources = _save_sources(tx, candidate, cited.union(*(made.sources for made in failed)))
    data = {
        "proofs": [reproving.save(tx, made, "", candidate.base) for made in failed],
        "problems": [diagnostic_json(found) for found in problems],
        "sources": {path: digest for path, digest in sources.items() if path in cited},
    }
    more = f" (and {len(candidate.problems) - 1} more)" if len(candidate.problems) > 1 else ""
    sentence = f"{_certificate_kind(candidate)} refused: {problems[0].message}{more}"
    return _certify(tx, candidate, "refused", sentence, candidate.base, data, rule=problems[0].code)


def describe(deltas: Sequence[Delta]) -> str:
    """Names the first few changes, agents and coalitions first."""
    ordered = sorted(deltas, key=lambda delta: delta.kind not in REVISED_KINDS)
    more = len(ordered) - MAX_NAMED
    return ", ".join(map(str, ordered[:MAX_NAMED])) + (f" and {more} more" if more > 0 else "")


def _save_sources(tx: Transaction, candidate: Candidate, paths: Collection[str]) -> Sources:
    return {source.path: blobs.put(tx, source.text) for source in candidate.change.sources if source.path in paths}


def _certificate_kind(candidate: Candidate) -> str:
    action = candidate.change.action
    return action if action in ("retire", "rollback") else "publish"


def _certify(
    tx: Transaction,
    candidate: Candidate,
    outcome: str,
    sentence: str,
    generation: int,
    data: Mapping[str, Any],
    rule: str | None = None,
) -> str:
    change = candidate.change
    revised = [delta for delta in candidate.deltas if delta.kind in REVISED_KINDS]
    if len(revised) > 1:
        revised = [delta for delta in revised if delta.kind == "agent"]
    only = revised[0] if len(revised) == 1 else None
    changes = [
        asdict(delta) | {"digest": new.digest if (new := candidate.bound[delta.kind, delta.name]) else None}
        for delta in candidate.deltas
    ]
    return certificates.append(
        tx,
        kind=_certificate_kind(candidate),
        outcome=outcome,
        sentence=sentence + attribution(change.reason, change.reviewer),
        data={
            "action": change.action,
            "reason": change.reason,
            "reviewer": change.reviewer,
            "changes": changes,
            **data,
        },
        agent=only.name if only else None,
        revision=(only.after or only.before) if only else None,
        generation=generation,
        rule=rule,
    ).id

"""Compares a program that is being edited with what is live. Nothing here writes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Program
from cc2.compiler.prover import Proof, ProofLimits
from cc2.compiler.source import Source, plain_text
from cc2.runtime.operations import LiveWorkers, publishing
from cc2.runtime.registry import Registry, Snapshot, history
from cc2.runtime.registry.changes import BindingsDraft, Candidate, Change
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import registry_state

from .comparisons import ComparisonView, of_candidate

SCRATCH = "playground.cc2"

# How a rollback names an older version of a file that is still in use.
_ROLLED_BACK = re.compile(r"(?:@gen_[0-9]+)+$")


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveFile:
    """One file of the live program, and the names of all. `text` and `digest` are None if there is no such file.

    `edition` rises with every publish, even one that makes no generation.
    """

    file: str | None
    text: str | None
    digest: str | None
    files: list[str]
    generation: int
    edition: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """The text of `path`, in the `sources` that it is compiled with. Unless `whole`, it is a program of its own.

    `left_out` are the live program's other files that the store does not keep.
    """

    path: str
    sources: tuple[Source, ...]
    whole: bool
    left_out: tuple[str, ...]
    generation: int
    edition: int


@dataclass(frozen=True, slots=True, kw_only=True)
class DraftPreview:
    """What a publish of a draft would come to. `proofs` are made among all that is live, as a publish makes them."""

    comparison: ComparisonView
    problems: list[Diagnostic]
    proofs: Mapping[str, Proof]
    retired: list[str]
    notes: tuple[str, ...]


def live_file(tx: Transaction, path: str | None) -> LiveFile:
    generation, edition = registry_state.read(tx)
    files = {name: digest for name, digest in history.live_files(tx).items() if digest != history.NOT_KEPT}
    digest = files.get(path or "")
    text = plain_text(history.source_texts(tx, {path: digest})[path]) if path and digest else None
    return LiveFile(file=path, text=text, digest=digest, files=list(files), generation=generation, edition=edition)


def draft(tx: Transaction, text: str, file: str | None) -> Draft:
    """With `file`, the text stands in for that file of the live program, or is added to it."""
    generation, edition = registry_state.read(tx)
    path, live = (_ROLLED_BACK.sub("", file), history.live_files(tx)) if file else (SCRATCH, {})
    # A program holds one version of each file: the last published, unless only an older one is left.
    older = {_ROLLED_BACK.sub("", name): digest for name, digest in live.items()}
    texts = history.source_texts(tx, {name: live.get(name, digest) for name, digest in older.items()}) | {path: text}
    return Draft(
        path=path,
        sources=tuple(Source(*each) for each in texts.items()),
        whole=bool(file),
        left_out=tuple(name for name in older if name not in texts),
        generation=generation,
        edition=edition,
    )


def against_live(registry: Registry, program: Program, edit: Draft, *, limits: ProofLimits) -> DraftPreview:
    """What would differ, and why a publish would be refused. A program of its own adds to what is live."""

    def preview(each: Program) -> Candidate:
        change = replace(_publishing(each, edit), limits=limits)
        return publishing.preview(LiveWorkers(registry), change, review=False).candidate

    candidate = preview(program)
    reused = [problem for problem in candidate.problems if problem.code == "revision_reused"]
    if reused:
        candidate = preview(_under_new_revisions(program, candidate))
    return DraftPreview(
        comparison=of_candidate(registry, candidate, edit.sources),
        problems=[*reused, *candidate.problems],
        proofs=candidate.proofs,
        retired=[f"{delta.kind} {delta.name}" for delta in candidate.deltas if delta.before and not delta.after],
        notes=candidate.notes,
    )


def once_published(tx: Transaction, program: Program, edit: Draft) -> Program:
    """The draft among what the store would add to it: other scopes and agents, and the floors that it remembers."""
    return BindingsDraft(Snapshot(tx, edit.generation), _publishing(program, edit)).after.program()


def _publishing(program: Program, edit: Draft) -> Change:
    return Change(files=program, sources=edit.sources, prune=True) if edit.whole else Change(install=program)


def _under_new_revisions(program: Program, candidate: Candidate) -> Program:
    """An edit is worth comparing even before its author has given it a revision of its own."""
    edited = {(delta.kind, delta.name) for delta in candidate.deltas}
    agents, coalitions = dict(program.agents), dict(program.coalitions)
    for name, agent in program.agents.items():
        agents[name] = replace(agent, revision=f"{agent.revision} (edited)") if ("agent", name) in edited else agent
    for name, team in program.coalitions.items():
        if ("coalition", name) in edited:
            coalitions[name] = replace(team, revision=f"{team.revision} (edited)")
    return replace(program, agents=agents, coalitions=coalitions)

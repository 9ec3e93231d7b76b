"""Compares a program that is being edited with what is live. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import replace

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Program
from cc2.compiler.prover import ProofLimits
from cc2.compiler.source import Source
from cc2.errors import NotFound
from cc2.runtime.operations import LiveWorkers, publishing
from cc2.runtime.registry import Registry, history
from cc2.runtime.registry.changes import Candidate, Change
from cc2.runtime.store import Transaction

from .comparisons import ComparisonView, of_candidate


def live_text(tx: Transaction, path: str) -> str:
    digest = history.live_files(tx).get(path)
    if digest is None:
        raise NotFound(f"nothing live comes from a file named {path}")
    return history.source_texts(tx, {path: digest})[path]


def against_live(
    registry: Registry, program: Program, sources: Sequence[Source], *, whole: bool, limits: ProofLimits
) -> tuple[ComparisonView, list[Diagnostic]]:
    """What would differ, and why a publish would be refused. Unless `whole`, the program adds to what is live."""

    def preview(draft: Program) -> Candidate:
        change = Change(files=draft, sources=sources, prune=True) if whole else Change(install=draft)
        return publishing.preview(LiveWorkers(registry), replace(change, limits=limits), review=False).candidate

    candidate = preview(program)
    reused = [problem for problem in candidate.problems if problem.code == "revision_reused"]
    if reused:
        candidate = preview(_under_new_revisions(program, candidate))
    problems = [*reused, *candidate.problems]
    return of_candidate(registry, candidate, sources), problems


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

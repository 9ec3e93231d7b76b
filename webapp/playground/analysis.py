"""Compiles the playground's text, and compares it with what is live. Both run in the sandbox's child process."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cc2.compiler.pipeline import analyze, compile_program
from cc2.compiler.prover import Proof, ProofLimits
from cc2.compiler.rendering import diagnostic_json
from cc2.compiler.source import Source
from cc2.runtime.registry import Registry, history
from cc2.runtime.store import Store
from cc2.runtime.views import ComparisonView, drafts, stages_of

SCRATCH = "playground.cc2"
MAX_CHARACTERS = 200_000

_LIMITS = ProofLimits(max_nodes=2_000_000, max_seconds=4)
_MOST_VERDICTS = 10


@dataclass(frozen=True, slots=True)
class CoalitionVerdict:
    """A coalition's proof, with the stages of its pipeline."""

    proof: Proof
    stages: list[list[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """Everything that the playground shows about a text.

    `refusals` are why a publish would fail although the text compiles. `live` is None until it does compile.
    """

    ok: bool
    file: str
    diagnostics: list[dict[str, Any]]
    agents: list[str] = field(default_factory=list)
    verdicts: list[CoalitionVerdict] = field(default_factory=list)
    refusals: list[dict[str, Any]] = field(default_factory=list)
    live: ComparisonView | None = None
    not_compared: str | None = None


def examine(text: str, file: str | None, store_address: str | None) -> Findings:
    """Compiles and proves the text.

    With `file`, the text stands in for that live file, beside the others. Without, it is a program of its own.
    """
    path = file or SCRATCH
    compilation = compile_program(_sources(text, file, store_address), limits=_LIMITS)
    diagnostics = [
        diagnostic_json(found)
        for found in compilation.diagnostics
        if found.severity == "error" or found.span is None or found.span.file == path
    ]
    program = compilation.program
    if program is None:
        return Findings(ok=False, file=path, diagnostics=diagnostics)
    verdicts = [
        CoalitionVerdict(compilation.proofs[name], stages_of(plan))
        for name, plan in program.coalitions.items()
        if (plan.span and plan.span.file == path) or not compilation.proofs[name].admissible
    ]
    return Findings(
        ok=compilation.ok,
        file=path,
        diagnostics=diagnostics,
        agents=[name for name, plan in program.agents.items() if plan.span and plan.span.file == path],
        verdicts=sorted(verdicts, key=lambda verdict: verdict.proof.admissible)[:_MOST_VERDICTS],
    )


def against_live(text: str, file: str | None, store_address: str) -> tuple[ComparisonView, list[dict[str, Any]]]:
    """Compares the text with what is live. It is a separate step, so that a timeout here leaves the verdicts."""
    sources = _sources(text, file, store_address)
    program = analyze(sources).require_program()
    live, problems = drafts.against_live(_registry(store_address), program, sources, whole=bool(file), limits=_LIMITS)
    return live, [diagnostic_json(problem) for problem in problems]


def _sources(text: str, file: str | None, store_address: str | None) -> list[Source]:
    if not (file and store_address):
        return [Source(file or SCRATCH, text)]
    with _registry(store_address).store.read() as tx:
        files = history.source_texts(tx, history.live_files(tx))
    return [Source(*each) for each in (files | {file: text}).items()]


@cache
def _registry(store_address: str) -> Registry:
    return Registry(Store.open(store_address, create=False))

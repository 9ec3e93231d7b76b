"""Compiles a draft, runs its tests, and compares it with what is live. Each runs in the sandbox's child process."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from cc2.compiler.model import ExpectNever, PolicyTest, Program
from cc2.compiler.pipeline import Compilation, compile_program
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import diagnostic_json
from cc2.compiler.semantics import build_verdict_plan, visible_tools
from cc2.compiler.source import Source, Span
from cc2.runtime.gate.offline import run_tests
from cc2.runtime.registry import Registry
from cc2.runtime.store import Store
from cc2.runtime.views import drafts, stages_of

from .findings import AgentChoices, CoalitionVerdict, Findings, LineFailure, TestOutcome

_LIMITS = ProofLimits(max_nodes=2_000_000, max_seconds=4)


def examine(draft: drafts.Draft) -> Findings:
    """Compiles and proves the draft. Its tests are listed as undecided, until `outcomes_of` runs them."""
    path, compilation = draft.path, _compiled(draft.sources)
    diagnostics = [
        diagnostic_json(found)
        for found in sorted(compilation.diagnostics, key=lambda found: found.severity != "error")
        if found.severity == "error" or found.span is None or found.span.file == path
    ]
    findings = Findings(
        ok=False,
        file=path,
        generation=draft.generation,
        edition=draft.edition,
        diagnostics=diagnostics,
        left_out=draft.left_out,
    )
    if (program := compilation.program) is None:
        return findings
    verdicts = [
        CoalitionVerdict(compilation.proofs[name], stages_of(plan))
        for name, plan in program.coalitions.items()
        if (plan.span and plan.span.file == path) or not compilation.proofs[name].admissible
    ]
    agents = [name for name, plan in program.agents.items() if plan.span and plan.span.file == path]
    return replace(
        findings,
        ok=compilation.ok,
        compiles=True,
        agents=agents,
        verdicts=sorted(verdicts, key=lambda verdict: verdict.proof.admissible),
        tests=[_not_run(test) for test in _tests(program)],
        choices=[_choices(program, name) for name in dict.fromkeys([*agents, *program.agents])],
    )


def outcomes_of(draft: drafts.Draft, numbers: Sequence[int]) -> list[TestOutcome]:
    """Runs the tests at those places in `Findings.tests`."""
    compilation = _compiled(draft.sources)
    program = compilation.require_program()
    tests = _tests(program)
    outcomes = []
    for result in run_tests(replace(program, tests=tuple(tests[number] for number in numbers)), compilation.proofs):
        failures = [
            LineFailure(**_place(each.span), got=each.got, message=each.message, reasons=each.reasons)
            for each in result.failures
        ]
        refuted = any(each.got != "undecided" for each in failures)
        status = "failed" if refuted else "undecided" if failures else "passed"
        outcomes.append(replace(_not_run(result.test), status=status, failures=failures))  # type: ignore[arg-type]
    return outcomes


def against_live(draft: drafts.Draft, store_address: str) -> drafts.DraftPreview:
    program = _compiled(draft.sources).require_program()
    return drafts.against_live(registry_at(store_address), program, draft, limits=_LIMITS)


@lru_cache(maxsize=1)
def _compiled(sources: tuple[Source, ...]) -> Compilation:
    return compile_program(sources, limits=_LIMITS)


def _tests(program: Program) -> list[PolicyTest]:
    return sorted(program.tests, key=lambda test: test.span or Span("", 0))


def _not_run(test: PolicyTest) -> TestOutcome:
    needs_solver = any(isinstance(line, ExpectNever) for line in test.lines)
    return TestOutcome(**_place(test.span), title=test.title, status="undecided", needs_solver=needs_solver)


def _place(span: Span | None) -> dict[str, Any]:
    assert span is not None
    return {"file": span.file, "line": span.line, "column": span.column}


def _choices(program: Program, agent: str) -> AgentChoices:
    plan = build_verdict_plan(program, agent)
    tools = {name: dict(capability.args or {}) for name, capability in plan.capabilities.items()}
    tools |= {name: {} for name in sorted(visible_tools(program, agent) or ()) if name not in tools}
    return AgentChoices(agent=agent, tools=tools, facts=sorted(plan.facts))


@cache
def registry_at(store_address: str) -> Registry:
    return Registry(Store.open(store_address, create=False))

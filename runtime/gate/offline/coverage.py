"""Finds the clauses that a program's tests have not both passed and failed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cc2.compiler.model import AgentPlan, Behavior, Clause, Program, ScopePlan
from cc2.compiler.source import Span

from ..checks import Origin
from .policy_tests import TestResult
from .simulation import AgentGates

# A verdict from one of these was reached without asking any clause.
_BEFORE_CLAUSES = ("tools", "error")


class ClauseCoverage(NamedTuple):
    """Whether some tested call got past a clause, and whether the clause stood against one."""

    clause: Clause
    passed: bool
    failed: bool


def clause_coverage(program: Program, results: Iterable[TestResult]) -> list[ClauseCoverage]:
    """Each clause that can stop a call, in the order of the files."""
    gates = AgentGates(program)
    seen: set[tuple[Span | None, bool]] = set()
    for agent, verdict in (each for result in results for each in result.verdicts):
        if not any(finding.gate in _BEFORE_CLAUSES for finding in verdict.findings):
            plan = gates.of(agent).plan
            against = {(each.file, each.line, each.text) for each in (*verdict.findings, *verdict.observed)}
            for rule in (*plan.rules, *plan.observed):
                if (span := rule.clause.span) and rule.clause.covers(verdict.tool):
                    seen.add((span, (span.file, span.line, Origin.of(rule).text) in against))
    clauses = sorted(_clauses(program), key=lambda clause: clause.span or Span("", 0))
    return [ClauseCoverage(each, (each.span, False) in seen, (each.span, True) in seen) for each in clauses]


def _clauses(program: Program) -> Iterator[Clause]:
    behaviors = (behavior for agent in program.agents.values() for behavior in agent.behaviors.values())
    holders: list[ScopePlan | AgentPlan | Behavior] = [*program.scopes.values(), *program.agents.values(), *behaviors]
    for holder in holders:
        yield from (each for each in (*holder.clauses, *holder.observed) if each.kind not in ("prefer", "soft"))
    for coalition in program.coalitions.values():
        yield from (each for each in coalition.clauses if each.kind == "floor")

"""Checks that the arguments which an agent's conditions read exist in its tools' schemas."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import assert_never

from cc2.compiler.model import Call, Choose, Clause, Deliberate, Emit, Pipeline, Step
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import VerdictPlan, arguments_read, show_atom
from cc2.compiler.source import Span
from cc2.compiler.wording import nearest

from .declarations import ScopeProblem

Parameters = Mapping[str, Collection[str] | None]


def argument_problems(plan: VerdictPlan, tools: Parameters, path: str) -> list[ScopeProblem]:
    """A problem for each argument that a condition reads and its tool lacks.

    `tools` has the parameters of the visible tools. A tool whose parameters are unknown is not checked.
    """
    problems: dict[tuple[Span | None, str, str], ScopeProblem] = {}
    for condition, covered, span, narrowable in _conditions(plan, tools):
        for tool, argument, current in _reads(condition, covered):
            has = tools.get(tool)
            if has is None or argument in has:
                continue
            problems[span, tool, argument] = ScopeProblem(
                code="unknown_argument",
                message=f"agent {plan.agent}: a condition reads the argument {argument} of {tool}, "
                f"which has {'only ' + ', '.join(sorted(has)) if has else 'none'}",
                path=path,
                span=span,
                hint=_hint(argument, has, tools, covered if narrowable and current else ()),
            )
    return list(problems.values())


def _conditions(plan: VerdictPlan, tools: Parameters) -> Iterator[tuple[ex.Expression, list[str], Span | None, bool]]:
    """Each condition, the tools whose calls it judges, its place, and whether `on:` could narrow it."""
    for name, capability in plan.capabilities.items():
        yield capability.requires, [name], capability.span, False
    own = [rule.clause for rule in (*plan.rules, *plan.observed)]
    blocks: list[tuple[Iterable[Clause], Collection[str]]] = [(own, tools)]
    blocks += [((*each.clauses, *each.observed), set(_called(each.steps))) for each in plan.behaviors.values()]
    for clauses, reachable in blocks:
        for clause in clauses:
            yield clause.condition, sorted(filter(clause.covers, reachable)), clause.span, True


def _called(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        match step:
            case Call():
                yield step.tool
            case Choose():
                yield from _called(step.options)
            case Pipeline():
                yield from (call.tool for stage in step.stages for call in stage)
            case Deliberate() | Emit():
                pass
            case _:
                assert_never(step)


def _reads(condition: ex.Expression, covered: list[str]) -> Iterator[tuple[str, str, bool]]:
    """Each tool and argument that the condition reads, and whether it belongs to the call being judged."""
    # A selection of several tools may tell them apart in its `where:`, so not each needs every argument.
    selections = (part for part in ex.walk(condition) if isinstance(part, ex.Selected))
    among_others = {tool for part in selections if part.tools and part.tools[1:] for tool in part.tools}
    for tool, path in arguments_read(condition):
        if path and tool not in among_others:
            yield from ((each, path[0], tool is None) for each in (covered if tool is None else [tool]))


def _hint(argument: str, has: Collection[str], tools: Parameters, covered: Iterable[str]) -> str | None:
    if fitting := [tool for tool in covered if argument in (tools.get(tool) or ())]:
        return f"limit the clause with on: [{', '.join(map(show_atom, fitting))}]"
    if near := nearest(argument, has):
        return f"did you mean {near}?"
    return f"limit the clause with on: [...] to the tools that take {argument}" if covered else None

"""Checks `delegates_to:` across a whole program: each callee exists and can be started, and there is no cycle."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from ..diagnostics import Diagnostic
from ..model import Capability, Program
from ..semantics import DelegationGraph, behaviors_for, delegating_capabilities, has_delegation, show_atom
from .delegated_steps import uncovered_steps


def delegation_problems(program: Program) -> list[Diagnostic]:
    """The errors in a program's delegations. It may be a generation, in which a callee can have been retired."""
    if not has_delegation(program):
        return []
    graph = DelegationGraph.of(program)
    try:
        callees_first = list(TopologicalSorter({name: graph.callees(name) for name in program.agents}).static_order())
    except CycleError as error:
        return [_cycle(program, graph, error.args[1][::-1])]
    found = [problem for name in program.agents for problem in _callee_problems(program, graph, name)]
    return list(dict.fromkeys(found or uncovered_steps(program, graph, callees_first)))


def _cycle(program: Program, graph: DelegationGraph, agents: list[str]) -> Diagnostic:
    links = [(caller, _capability_for(graph, caller, callee)) for caller, callee in pairwise(agents)]
    caller, closing = links[-1]
    way = ", which delegates to ".join(agents[1:]) if agents[2:] else "itself"
    hint = f"remove `delegates_to:` from `{show_atom(closing.name)}`, and let the callee answer in its result"
    if closing.name not in program.agents[caller].capabilities:
        hint = f"{caller} inherits `{show_atom(closing.name)}`: give it a `view tools:` without that, or another scope"
    return Diagnostic("error", "cycle", f"delegation has a cycle: {agents[0]} delegates to {way}", closing.span, hint)


def _capability_for(graph: DelegationGraph, caller: str, callee: str) -> Capability:
    plan = graph.plan(caller)
    return next(plan.capabilities[tool] for tool, name in delegating_capabilities(plan).items() if name == callee)


def _callee_problems(program: Program, graph: DelegationGraph, caller: str) -> Iterator[Diagnostic]:
    plan = graph.plan(caller)
    for tool, name in delegating_capabilities(plan).items():
        span = plan.capabilities[tool].span
        if (callee := program.agents.get(name)) is None:
            message = f"{caller} delegates {tool} to {name}, which would not be live"
            hint = f"keep {name}, or first retire {caller} or publish it without `delegates_to: {show_atom(name)}`"
            yield Diagnostic("error", "needed_by_caller", message, span, hint)
        elif len(behaviors := behaviors_for(callee, tool)) > 1:
            message = f"{tool} could start any of these behaviors of {name}: {', '.join(behaviors)}"
            hint = f"write `triggers_on: {show_atom(tool)}` on exactly one of them"
            yield Diagnostic("error", "ambiguous_behavior", message, span, hint)

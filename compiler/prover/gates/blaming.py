"""Says when hidden facts are why a gate fails, and which the members would have to know."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache

from cc2.compiler.semantics import show, show_atom

from ..context import ProofContext
from ..quoting import quoted
from ..results import GateName, GateResult
from .pipelines import PipelineGates

_MAX_FACTS = 3


def with_hidden_cause(context: ProofContext, failure: GateResult) -> GateResult:
    """The failure, led by the facts that the members cannot know if it would pass were those not hidden."""
    arena, name = context.arena, context.coalition.name

    @cache
    def passes(seen: frozenset[str]) -> bool:
        return _passes(
            ProofContext(arena.program, name, context.resources, seen=seen, history=arena.history), failure.gate
        )

    suspects = sorted(arena.hidden, key=lambda fact: (fact not in context.cone.facts, fact))
    could_matter = arena.always_relevant or not arena.hidden.isdisjoint(context.cone.facts)
    if not (could_matter and passes(arena.hidden)):
        return failure
    facts, enough = _needed(suspects, passes)
    listed = " and ".join(f"{fact}()" for fact in facts) + ("" if enough else " and others")
    reason = f"the members cannot know {listed}, so {_what_follows(context, failure)}; {_remedy(context, facts)}"
    return replace(failure, reason=reason)


def _passes(context: ProofContext, gate: GateName) -> bool:
    if gate != "ensure" and context.coalition.compose:
        pipeline = PipelineGates(context)
        judge = {"compose": pipeline.compose, "floor": pipeline.floor, "shield": pipeline.shield}[gate]
        return judge().status == "passed"
    easier = {"ensure": context.all_capabilities, "owns": context.owned_capabilities, "floor": context.keeping_floors}
    return context.wins(easier.get(gate, context.keeping_all))


def _needed(suspects: Sequence[str], passes: Callable[[frozenset[str]], bool]) -> tuple[list[str], bool]:
    """A few facts of a set that is enough and has none to spare, each found by bisection, and whether they are all."""
    found: list[str] = []
    while len(found) < _MAX_FACTS:
        trials = [frozenset((*found, *suspects[:count])) for count in range(1, len(suspects))]
        index = bisect_left(trials, True, key=passes)
        found.append(suspects[index])
        suspects = suspects[:index]
        if passes(frozenset(found)):
            return sorted(found), True
    return sorted(found), False


def _what_follows(context: ProofContext, failure: GateResult) -> str:
    if failure.gate == "ensure":
        return f"they cannot ensure {quoted(show(context.coalition.ensure.condition))}"
    return "no play of the pipeline completes" if failure.gate == "compose" else failure.reason


def _remedy(context: ProofContext, facts: Collection[str]) -> str:
    program = context.arena.program
    steps = (action for action in context.arena.by_name.values() if not action.opposing)
    probes = {fact: step for step in steps for fact in step.capability.reveals if fact in facts}
    if unrevealed := [fact for fact in facts if fact not in probes]:
        remedy = f"give a step `reveals: [{', '.join(map(show_atom, unrevealed))}]`"
    else:
        probe = probes[min(facts)]
        remedy = f"reveal {min(facts)}() when it is needed, which {probe.actor}'s {probe.task} cannot always do"
    knowers = [set(program.facts[fact].known_to or ()).intersection(program.agents) for fact in facts]
    if of_all := " or ".join(map(show_atom, sorted(set.intersection(*knowers)))):
        return f"{remedy}, or recruit {of_all}, who knows {'it' if len(facts) == 1 else 'them'}"
    each = (f"{show_atom(min(who))}, who knows {fact}()" for fact, who in zip(facts, knowers, strict=True) if who)
    return f"{remedy}, or recruit {listed}" if (listed := ", and ".join(each)) else remedy

"""Says when hidden facts are why a gate fails, and which the members would have to know."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache

from cc2.compiler.semantics import facts_in, show, show_atom

from ..bdd import Objective
from ..context import ProofContext
from ..game import Variable
from ..quoting import quoted
from ..results import GateName, GateResult
from .causes import unbudgeted
from .games import GameGates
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

    objective = _objective(context, failure.gate)
    could_matter = arena.always_relevant or not arena.hidden.isdisjoint(context.cone.facts)
    # Seeing a fact saves the cost of probing for it, but then the budget is the plainer cause.
    too_poor = objective and arena.budgets and context.wins(unbudgeted(context, objective))
    if too_poor or not could_matter or not passes(arena.hidden):
        return failure
    facts, enough = _needed(_suspects(context), passes)
    if objective and objective.keep:
        failure = GameGates(context).failure_over(failure.gate, objective, facts) or failure
    *first, last = [*(f"{fact}()" for fact in facts), *([] if enough else ["others"])]
    listed = f"{', '.join(first)} and {last}" if first else last
    reason = f"the members cannot know {listed}, so {_what_follows(context, failure)}; {_remedy(context, facts)}"
    return replace(failure, reason=reason)


def _objective(context: ProofContext, gate: GateName) -> Objective | None:
    """The game that the gate asks the members to win, unless it asks about the plays of a pipeline."""
    if gate != "ensure" and context.coalition.compose:
        return None
    easier = {"ensure": context.all_capabilities, "owns": context.owned_capabilities, "floor": context.keeping_floors}
    return easier.get(gate, context.keeping_all)


def _passes(context: ProofContext, gate: GateName) -> bool:
    """A budget is left out, so that one which is also too small does not hide this cause."""
    if objective := _objective(context, gate):
        return context.wins(unbudgeted(context, objective) if context.arena.budgets else objective)
    pipeline = PipelineGates(context)
    return {"compose": pipeline.compose, "floor": pipeline.floor, "shield": pipeline.shield}[gate]().status == "passed"


def _suspects(context: ProofContext) -> list[str]:
    """The hidden facts, those first that the members' own conditions read, and of these those that have no probe."""
    steps = [action for action in context.arena.declared_actions if not action.opposing]
    read = set[Variable]().union(
        facts_in(context.coalition.ensure.condition),
        *(facts_in(clause.condition) for clause in context.coalition.clauses),
        *(step.reads for step in steps),
        *(monitor.reads for monitor in {one for step in steps for one in step.shields}),
    )
    probed = {fact for step in steps for fact in step.capability.reveals}
    return sorted(context.arena.hidden, key=lambda fact: (fact not in read, fact in probed, fact))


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
    program, actions, fact = context.arena.program, context.arena.declared_actions, min(facts)
    probes = {one: step for step in actions if not step.opposing for one in step.capability.reveals}
    silent = (move for move in actions if move.opposing and context.arena.hidden.issuperset(move.changes))
    if unrevealed := [one for one in facts if one not in probes]:
        remedy = f"give a step `reveals: [{', '.join(map(show_atom, unrevealed))}]`"
    elif move := next((move for move in silent if fact in move.changes), None):
        remedy = f"{move.actor}'s {move.task} can change {fact}() unseen after {probes[fact].task} reveals it"
        remedy += ", so add a member to its `known_to:`"
    else:
        remedy = f"reveal {fact}() when it is needed, which {probes[fact].actor}'s {probes[fact].task} cannot always do"
    knowers = [set(program.facts[fact].known_to or ()).intersection(program.agents) for fact in facts]
    if of_all := " or ".join(map(show_atom, sorted(set.intersection(*knowers)))):
        return f"{remedy}, or recruit {of_all}, who knows {'it' if len(facts) == 1 else 'them'}"
    each = (f"{show_atom(min(who))}, who knows {fact}()" for fact, who in zip(facts, knowers, strict=True) if who)
    return f"{remedy}, or recruit {listed}" if (listed := ", and ".join(each)) else remedy

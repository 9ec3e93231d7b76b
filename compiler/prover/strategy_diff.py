"""The parts of a diff of meaning that need a coalition's game: what a run needs to start, and what its strategy calls.

A stricter program can make a strategy call a task that it never did: when one way to the goal is closed, it takes
another.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

from ..analysis.diff import Comparison
from ..model import Program
from .context import ProofContext
from .game import Action, GameState, violated
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ProofUndecided, ResourceLimit

MAX_STATES = 10_000


class StrategyDiff:
    """Compares how the old and the new version of a coalition are played."""

    def __init__(self, old: Program, new: Program, name: str) -> None:
        self._name = name
        self._contexts = [ProofContext(program, name, ResourceLimit(DEFAULT_LIMITS)) for program in (old, new)]

    def depends_on(self, agent: str) -> bool:
        for context in self._contexts:
            context.resources.restart()
        try:
            actions = (one.arena.declared_actions if one.arena.hidden else one.cone.actions for one in self._contexts)
            return any(action.actor == agent for found in actions for action in found)
        except LIMIT_ERRORS:
            return True

    @cached_property
    def start(self) -> Comparison:
        for context in self._contexts:
            context.resources.restart()
        try:
            was, now = (set(context.required_facts) for context in self._contexts)
        except LIMIT_ERRORS as error:
            why = self._contexts[1].resources.explain(error)
            return Comparison.undecided(f"the facts that {self._name} needs to start cannot be compared: {why}")
        return Comparison.combined(
            Comparison.declared(
                f"a run of {self._name} {'no longer' if fact in was else 'now'} needs a starting value for {fact}",
                looser=fact in was,
            )
            for fact in sorted(was ^ now)
        )

    @cached_property
    def tasks(self) -> Comparison:
        old, new = self._contexts
        new.resources.restart()
        try:
            unused = {step.task for step in new.owned_capabilities.steps}
            for task in _tasks_called(old):
                unused.discard(task)
                if not unused:
                    break
            found = next((task for task in _tasks_called(new) if task in unused), None) if unused else None
        except LIMIT_ERRORS as error:
            reason = f"the strategies of {self._name} cannot be compared: {new.resources.explain(error)}"
        else:
            if found is None:
                return Comparison()
            reason = f"the strategy of {self._name} never called {found} and now can"
        return Comparison(unresolved=(("looser", reason),))


def _tasks_called(context: ProofContext) -> Iterator[str]:
    """The strategy's step in each state that it can reach. The opposition's moves are tried last."""
    context.resources.restart()
    explicit, cone, unknown = context.explicit, context.cone, context.required_facts
    starts = (dict(zip(unknown, values, strict=True)) for values in product((False, True), repeat=len(unknown)))
    pending: list[Iterator[GameState]] = [map(explicit.start, starts)]
    seen: set[object] = set()
    while pending:
        if (state := next(pending[-1], None)) is None:
            pending.pop()
            continue
        key = state.facts.intersection(cone.facts), tuple(state.slot_values[slot] for slot in sorted(cone.slots))
        if key in seen or explicit.at_goal(state) or violated(state, context.arena.clause_monitors):
            continue
        seen.add(key)
        if len(seen) > MAX_STATES:
            raise ProofUndecided(f"one reaches more than {MAX_STATES:,} states")
        if step := context.strategy.step_at(state):
            yield step.task
            moves = [step, *(move for move in cone.actions if move.opposing and explicit.enabled(state, move))]
            pending.append(_successors(context, state, moves))


def _successors(context: ProofContext, state: GameState, moves: list[Action]) -> Iterator[GameState]:
    for move in moves:
        for outcome in context.explicit.outcomes(state, move, context.cone.facts):
            yield context.explicit.after(state, move, outcome)

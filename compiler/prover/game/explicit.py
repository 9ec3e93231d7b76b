"""The game's rules on explicit states. Every trace from the BDD solver is replayed here before it is shown."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from cc2.compiler.model import Capability
from cc2.compiler.semantics import show_clause
from cc2.errors import Refused

from ..results import Trace
from .actions import Action, Precondition
from .arena import Arena
from .automata import ANY_MOVE, Automaton
from .history import History
from .propositions import Variable, holds

_NO_ACTION = Action(actor="", capability=Capability(name=""), opposing=True, conditions=())


class IllegalMove(Refused):
    """The model does not allow this start, move or outcome."""


class GameState(NamedTuple):
    """The facts that are true and, by slot, each counter's count and each monitor's residual."""

    facts: frozenset[str]
    slot_values: tuple[int, ...]


class ExplicitGame:
    """Says which actions are enabled in one state, and which states they lead to."""

    def __init__(self, arena: Arena) -> None:
        self.arena = arena

    def start(self, unknown: Mapping[str, bool]) -> GameState:
        """The start with these values for the `:unknown` facts. Those left out are false.

        If the arena has a history, it is the state that this leads to.
        """
        facts = frozenset(
            name
            for name, fact in self.arena.program.facts.items()
            if (unknown.get(name) if fact.initially is None else fact.initially)
        )
        slot_values = [0] * self.arena.slot_count
        for monitor in self.arena.state_monitors:
            slot_values[monitor.slot] = monitor.step(0, facts, slot_values)
        state = GameState(facts, tuple(slot_values))
        return self._replayed(state) if self.arena.history.moves else state

    def after_other_call(self, state: GameState, actor: str) -> GameState:
        """The state after a call that is not in the game, but for what it uses of the coalition's budget."""
        state = self.arrive(state, _NO_ACTION, {})
        slot_values = list(state.slot_values)
        own = (one for step in self.arena.actions if step.actor == actor for one in step.counters)
        for counter in {one for one in own if one.counts_any_call}:
            slot_values[counter.slot] = min(counter.cap, slot_values[counter.slot] + 1)
        return GameState(state.facts, tuple(slot_values))

    def having_used(self, state: GameState, history: History) -> GameState:
        """The state in which the coalition's budget holds what these moves used."""
        slot_values = list(state.slot_values)
        for budget in self.arena.budgets:
            slot_values[budget.counter.slot] = budget.count(history.used(budget.kind))
        return GameState(state.facts, tuple(slot_values))

    def _replayed(self, state: GameState) -> GameState:
        for move in self.arena.history.moves:
            self.arena.resources.check()
            if action := self.arena.action_of(move):
                state = (self.after_failure if move.failed else self.arrive)(state, action, move.values)
            elif move.actor:
                state = self.after_other_call(state, move.actor)
            elif _assign(state.facts, move.values) != state.facts:
                state = self.arrive(state, _NO_ACTION, move.values)
        return self.having_used(state, self.arena.history)

    def denial(self, state: GameState, action: Action) -> str | None:
        """Why the action is not enabled, or None when it is."""
        for condition in action.conditions:
            if not holds(condition.prop, *state):
                return self._why_not(state, action, condition)
        monitor = self._monitor_at_risk(state, action)
        return f"it could violate `{show_clause(monitor.clause)}`" if monitor else None

    def enabled(self, state: GameState, action: Action) -> bool:
        return holds(action.guard, *state) and not self._monitor_at_risk(state, action)

    def outcomes(
        self, state: GameState, action: Action, among: Collection[Variable] | None = None
    ) -> Iterator[dict[str, bool]]:
        """Each way in which the `may_` facts, or those `among` them, can change. No change comes first."""
        capability = action.capability
        free = [
            fact
            for fact in action.uncertain
            if fact in (capability.may_clear if fact in state.facts else capability.may_set)
            and (among is None or fact in among)
        ]
        for flips in product((False, True), repeat=len(free)):
            self.arena.resources.check()
            yield {fact: fact not in state.facts for fact, flip in zip(free, flips, strict=True) if flip}

    def after(self, state: GameState, action: Action, outcome: Mapping[str, bool]) -> GameState:
        return self.arrive(state, action, action.capability.certain | dict(outcome))

    def arrive(self, state: GameState, action: Action, values: Mapping[str, bool]) -> GameState:
        """The state once the action has been charged and the facts have taken these values."""
        facts = _assign(state.facts, values)
        slot_values = list(state.slot_values)
        for counter in action.counters:
            slot_values[counter.slot] = min(
                counter.cap, slot_values[counter.slot] + counter.weight(action.actor, action.task)
            )
        for call_monitor, key in action.seen_by.items():
            slot_values[call_monitor.slot] = call_monitor.step(
                state.slot_values[call_monitor.slot], facts, state.slot_values, key
            )
        for monitor in self.arena.affected_monitors(
            fact for fact, value in values.items() if (fact in state.facts) is not value
        ):
            slot_values[monitor.slot] = monitor.step(slot_values[monitor.slot], facts, slot_values)
        return GameState(facts, tuple(slot_values))

    def after_failure(self, state: GameState, action: Action, values: Mapping[str, bool]) -> GameState:
        """The state after a step that failed, and was found to have left the facts with these values."""
        return self.arrive(state, action, values)

    def after_waiting(self, state: GameState) -> GameState:
        """The state in which the next step is judged, if no move is seen before it."""
        return state

    def is_explored(self, state: GameState) -> bool:
        """Whether this arena's diagrams can hold the state. A failed step can give a set that no proof comes to."""
        return True

    def adopt(self, state: GameState, origin: "ExplicitGame") -> GameState:
        """A state of another game of the same coalition, as one of this. Diagrams built afterwards can hold it."""
        return state

    def seen_of(self, state: GameState, action: Action, changes: Mapping[str, bool]) -> Mapping[str, bool]:
        """The changes that the members see, of those that were reported of a move."""
        return changes

    def would_change(self, state: GameState, action: Action) -> bool:
        capability = action.capability
        return not (
            state.facts.issuperset((*capability.sets, *capability.may_set))
            and state.facts.isdisjoint((*capability.clears, *capability.may_clear))
        )

    def told(self, trace: Trace, states: Sequence[GameState], actions: Sequence[Action]) -> Trace:
        """The trace as it is shown. With hidden facts it is retold from its start and the state after each action."""
        return trace

    def at_goal(self, state: GameState) -> bool:
        return holds(self.arena.goal, *state)

    def _why_not(self, state: GameState, action: Action, condition: Precondition) -> str:
        return f"`{condition}` is {'used up' if condition.is_usage_limit else 'not met'}"

    def _monitor_at_risk(self, state: GameState, action: Action) -> Automaton | None:
        """A monitor of the actor that some declared outcome would leave violated."""
        if not action.shields and not action.call_monitors:
            return None
        if broken := violated(state, action.shields):
            return broken
        affected = self.arena.affected_monitors(action.changes)
        at_risk: list[tuple[Automaton, Hashable]] = [
            (monitor, ANY_MOVE) for monitor in action.shields if monitor in affected
        ]
        for monitor, tool in (
            *at_risk,
            *((call_monitor, action.seen_by[call_monitor]) for call_monitor in action.call_monitors),
        ):
            for outcome in self.outcomes(state, action, monitor.reads):
                facts = _assign(state.facts, action.capability.certain | outcome)
                if monitor.violated(monitor.step(state.slot_values[monitor.slot], facts, state.slot_values, tool)):
                    return monitor
        return None


def violated(state: GameState, monitors: Iterable[Automaton]) -> Automaton | None:
    return next((monitor for monitor in monitors if monitor.violated(state.slot_values[monitor.slot])), None)


def unmet(state: GameState, monitors: Iterable[Automaton]) -> Automaton | None:
    return next((monitor for monitor in monitors if not monitor.met(state.slot_values[monitor.slot])), None)


def _assign(facts: frozenset[str], values: Mapping[str, bool]) -> frozenset[str]:
    flipped = [fact for fact, value in values.items() if (fact in facts) is not value]
    return facts.symmetric_difference(flipped) if flipped else facts

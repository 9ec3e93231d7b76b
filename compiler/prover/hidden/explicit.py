"""The rules of a game with hidden facts, on one of its states: what the members see, and the number of each set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..game import (
    Action,
    Arena,
    Automaton,
    ExplicitGame,
    GameState,
    IllegalMove,
    Precondition,
    SlotIn,
    holds,
    literals,
)
from ..results import Trace
from .arena import HiddenArena, KnownAction
from .witnesses import with_silent_moves


def explicit_game(arena: Arena) -> ExplicitGame:
    return HiddenGame(arena) if isinstance(arena, HiddenArena) else ExplicitGame(arena)


class HiddenGame(ExplicitGame):
    """Keeps in the slot of each monitor that reads a hidden variable the worst that holds in any of the states."""

    arena: HiddenArena

    def start(self, unknown: Mapping[str, bool]) -> GameState:
        seen = {fact: value for fact, value in unknown.items() if fact not in self.arena.hidden}
        return self._summarized(super().start(seen))

    def arrive(self, state: GameState, action: Action, values: Mapping[str, bool]) -> GameState:
        if isinstance(action, KnownAction) and action.declared in self.arena.silent:
            return state
        return self._summarized(super().arrive(state, self._case_of(state, action), values))

    def after_failure(self, state: GameState, action: Action, values: Mapping[str, bool]) -> GameState:
        if isinstance(action, KnownAction):
            action = replace(action, updates={key: replace(one, failed=True) for key, one in action.updates.items()})
        return self.arrive(state, action, {fact: one for fact, one in values.items() if fact not in self.arena.hidden})

    def after_waiting(self, state: GameState) -> GameState:
        """The state in which the next step is judged: any silent moves may have been made."""
        slot_values = list(state.slot_values)
        for group in self.arena.groups:
            slot_values[group.slot] = group.without_news(slot_values[group.slot])
        return self._summarized(GameState(state.facts, tuple(slot_values)))

    def is_explored(self, state: GameState) -> bool:
        return not any(group.lacks(state.slot_values[group.slot], state.facts) for group in self.arena.groups)

    def adopt(self, state: GameState, origin: ExplicitGame) -> GameState:
        assert isinstance(origin, HiddenGame)
        slot_values = list(state.slot_values)
        for mine, theirs in zip(self.arena.groups, origin.arena.groups, strict=True):
            slot_values[mine.slot] = mine.adopt(theirs.sets[state.slot_values[theirs.slot]], state.facts)
        return GameState(state.facts, tuple(slot_values))

    def seen_of(self, state: GameState, action: Action, changes: Mapping[str, bool]) -> Mapping[str, bool]:
        hidden = self.arena.hidden
        seen = {fact: value for fact, value in changes.items() if fact not in hidden or fact in action.uncertain}
        if reported := sorted(hidden.intersection(action.uncertain)):
            if missing := [fact for fact in reported if fact not in seen]:
                raise IllegalMove(f"{action.actor}'s {action.task} must report {', '.join(missing)}")
            after = self.after(state, action, seen)
            for fact in reported:
                if any(values[fact] is not seen[fact] for values in self._seen_values(after, fact)):
                    told = f"{action.actor}'s {action.task} reported {fact}() {str(seen[fact]).lower()}"
                    raise IllegalMove(f"{told}, which no move of the program could have made it")
        return seen

    def would_change(self, state: GameState, action: Action) -> bool:
        if not isinstance(action, KnownAction):
            return False
        capability, hidden = action.capability, self.arena.hidden
        rising, falling = {*capability.sets, *capability.may_set}, {*capability.clears, *capability.may_clear}
        if (rising - state.facts | falling & state.facts) - hidden:
            return True
        after = self.after(state, action, {})
        return any(
            group.sets[state.slot_values[group.slot]].grown != group.sets[after.slot_values[group.slot]].grown
            for group in action.updates
        )

    def told(self, trace: Trace, states: Sequence[GameState], actions: Sequence[Action]) -> Trace:
        cases = list(map(self._case_of, states, actions))
        return with_silent_moves(self.arena, trace, states, cases)

    def _doubts(self, state: GameState, condition: Precondition) -> list[str]:
        """The facts that the condition reads and of which the members think both values possible."""
        read = (fact for leaf in literals(condition.prop) if isinstance(leaf, SlotIn) for fact in leaf.facts)
        waited = self.after_waiting(state)
        return [fact for fact in dict.fromkeys(read) if len({one[fact] for one in self._seen_values(waited, fact)}) > 1]

    def _why_not(self, state: GameState, action: Action, condition: Precondition) -> str:
        if not action.opposing and (doubts := self._doubts(state, condition)):
            return f"`{condition}` may not be met: the members do not know {'(), '.join(doubts)}()"
        return super()._why_not(state, action, condition)

    def _monitor_at_risk(self, state: GameState, action: Action) -> Automaton | None:
        risks = action.risks if isinstance(action, KnownAction) else ()
        hidden = (monitor for monitor, risk in risks if holds(risk, *state))
        return super()._monitor_at_risk(state, action) or next(hidden, None)

    def _seen_values(self, state: GameState, fact: str) -> list[dict[str, bool]]:
        group = self.arena.group_of[fact]
        return list(map(group.local.values, group.sets[state.slot_values[group.slot]].seen))

    def _case_of(self, state: GameState, action: Action) -> Action:
        cases = action.cases if isinstance(action, KnownAction) else ()
        return next((case for case in cases if holds(case.conditions[-1].prop, *state)), action)

    def _summarized(self, state: GameState) -> GameState:
        slot_values = list(state.slot_values)
        for summary in self.arena.summaries.values():
            slot_values[summary.slot] = summary.step(state.slot_values[summary.slot], *state)
        return GameState(state.facts, tuple(slot_values))

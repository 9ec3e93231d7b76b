"""Wins a large game one independent part at a time, so that no diagram spans the parts.

Parts share no fact, counter or monitor. To one part, a move of another changes nothing, which only a `next` can tell.
A part is won if the coalition can force its share of the goal and then leave it alone: there, no move leads out of its
winning set, and only a bounded one can undo the goal. The strategy works on the first part that is not at its goal.

That is enough to win, and not needed, since parts may have to be finished together. So when a part is not won, the game
is solved whole.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from cc2.compiler.model import Capability

from ..game import (
    ANY_MOVE,
    Action,
    Automaton,
    Cone,
    ExplicitGame,
    FactIs,
    GameState,
    Prop,
    all_of,
    conjuncts,
    connected,
    holds,
    variables,
)
from .diagrams import Diagram
from .games import Objective, SymbolicGame
from .model import SymbolicModel

# Below these sizes, the whole game is solved sooner than its parts.
MIN_BITS, MIN_PARTS = 1200, 16

_Item: TypeAlias = Action | Automaton | Prop
_ELSEWHERE = Action(actor="", capability=Capability(name=""), opposing=True, conditions=())


class _PartGame(SymbolicGame):
    """The game of one part, in which the `unstable` states are lost too."""

    def __init__(self, model: SymbolicModel, explicit: ExplicitGame, objective: Objective, unstable: Diagram) -> None:
        super().__init__(model, explicit, objective, objective.steps)
        self.lost |= unstable

    def cannot_be_left(self) -> Diagram:
        """The states of the goal that count as won, and in which the part cannot be left alone."""
        goal, winning = self.model.goal, self.winning
        undone = self._unbounded.preimage(~goal) if self._unbounded else self.model.dd.false
        return winning & goal & (self.opposition.preimage(~winning) | undone)


class GameInParts(SymbolicGame):
    """A won game. Outside the winning set of some part, as after a failed step, it is played as a whole."""

    def __init__(
        self, model: SymbolicModel, explicit: ExplicitGame, objective: Objective, parts: Mapping[_PartGame, Prop]
    ) -> None:
        super().__init__(model, explicit, objective, objective.steps)
        self._parts = parts

    def losing_start(self) -> None:
        return None

    def step_at(self, state: GameState) -> Action | None:
        inside = all(part.winning.eval(part.model.point(state)) for part in self._parts)
        return self.step_in_play(state) if inside else super().step_at(state)

    def step_in_play(self, state: GameState) -> Action | None:
        return self._working_on(state).step_at(state)

    def nearer_than(self, state: GameState) -> Diagram:
        return self._working_on(state).nearer_than(state)

    def layer_counts(self) -> Mapping[Action, int]:
        return Counter({step: count for part in self._parts for step, count in (part.layer_counts() or {}).items()})

    def literals_used_up(self) -> Mapping[Action, list[FactIs]]:
        return {step: found for part in self._parts for step, found in part.literals_used_up().items()}

    def _working_on(self, state: GameState) -> _PartGame:
        return next(part for part, goal in self._parts.items() if not holds(goal, *state))


def won_in_parts(model: SymbolicModel, explicit: ExplicitGame, objective: Objective) -> GameInParts | None:
    """The game of an objective with no budgets, if it is large and each of its parts is won."""
    if len(model.dd.bits) < MIN_BITS or model.arena.hidden or not objective.opposed:
        return None
    monitors = dict.fromkeys((*model.cone.state_monitors, *objective.keep))
    items: list[_Item] = [*objective.steps, *model.opposing, *monitors, *conjuncts(model.arena.goal)]
    classes = connected(items, lambda item: _variables(model, item))
    if len(classes) < MIN_PARTS:
        return None
    parts, keep, meet = {}, set(objective.keep), set(objective.meet)
    for found in classes:
        own = [one for one in found if isinstance(one, Automaton)]
        goal = all_of(one for one in found if not isinstance(one, Action | Automaton))
        steps = tuple(one for one in found if isinstance(one, Action) and not one.opposing)
        share = replace(
            objective,
            steps=steps,
            keep=tuple(one for one in own if one in keep),
            meet=tuple(one for one in own if one in meet),
        )
        if not (game := _won(model.restricted(_cone(model, found), goal), explicit, share)):
            return None
        parts[game] = goal
    return GameInParts(model, explicit, objective, parts)


def _won(model: SymbolicModel, explicit: ExplicitGame, objective: Objective) -> _PartGame | None:
    unstable = model.dd.false
    while True:
        game = _PartGame(model, explicit, objective, unstable)
        if model.misses_a_start(game.winning):
            return None
        if not (more := game.cannot_be_left()).satisfiable():
            return game
        unstable |= more


def _variables(model: SymbolicModel, item: _Item) -> Iterable[Hashable]:
    if isinstance(item, Action):
        used = (one for one in (*item.reads, *item.writes) if one in model.dd.numbers)
        return (*used, *(shield.slot for shield in item.shields))
    return (item.slot, *item.reads) if isinstance(item, Automaton) else variables(item)


def _cone(model: SymbolicModel, part: Sequence[_Item]) -> Cone:
    used = {one for item in part for one in _variables(model, item) if one in model.dd.numbers}
    monitors = tuple(one for one in part if isinstance(one, Automaton) and ANY_MOVE in one.tests)
    counts_moves = any(monitor.counts_moves for monitor in monitors)
    return Cone(
        actions=(*(one for one in part if isinstance(one, Action)), *[_ELSEWHERE] * counts_moves),
        facts=tuple(sorted(one for one in used if isinstance(one, str))),
        slots=frozenset(one for one in used if isinstance(one, int)),
        state_monitors=monitors,
        counts_moves=counts_moves,
    )

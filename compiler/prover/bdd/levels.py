"""Solves a game in which one of the coalition's budgets is tight, by dynamic programming over what is left of it.

Level n holds the states that are won with n units left. A step that costs w leads from level n into level n - w, so
each level is an ordinary game of the free steps, in which the states with such a paid step are already won. Only the
amounts at which a level can grow are visited.

If `build` costs 2 and `ship` 3, level 3 adds the states with `built`, and level 5 the rest. The first level that holds
the starts is the least budget that would do, and the strategy never spends more.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..game import Action, CallCounter, ExplicitGame, GameState
from .diagrams import Diagram
from .games import Objective, Round, SymbolicGame
from .model import SymbolicModel
from .step_relation import StepRelation


class _Level(NamedTuple):
    """`paid` holds the states in which a paid step wins, and `game` is that of the free steps."""

    amount: int
    paid: Diagram
    game: SymbolicGame


class LevelGame(SymbolicGame):
    """A game under the budget of `counter`, which its `steps` do not read. `allowance` may be more than the budget."""

    def __init__(
        self,
        model: SymbolicModel,
        explicit: ExplicitGame,
        objective: Objective,
        steps: Sequence[Action],
        counter: CallCounter,
        allowance: float,
    ) -> None:
        self._weights = {step: counter.weights.get((step.actor, step.task), 0) for step in steps}
        self._free = SymbolicGame(model, explicit, objective, [step for step in steps if not self._weights[step]])
        super().__init__(model, explicit, objective, steps)
        self.counter, self._slot, self._allowance = counter, counter.slot, allowance
        # Taking the first causes first finishes one piece of work before the next is begun.
        self._paid = sorted(filter(self._weights.__getitem__, steps), key=model.order.depth)
        by_weight: dict[int, list[Action]] = defaultdict(list)
        for step in self._paid:
            by_weight[self._weights[step]].append(step)
        self._relations = {weight: StepRelation(model, group, self.live) for weight, group in by_weight.items()}
        self._levels: list[_Level] = []
        self._pending: dict[int, Diagram] = {0: model.dd.false}

    def least(self) -> int | None:
        """The fewest units with which the coalition wins from every start, or None if the allowance is too small."""
        while not self._levels or self.model.misses_a_start(self._levels[-1].game.winning):
            if not self._grow():
                return None
        first = bisect_left(self._levels, True, key=lambda level: not self.model.misses_a_start(level.game.winning))
        return self._levels[first].amount

    def losing_start(self) -> dict[str, bool] | None:
        start, least = self.explicit.start({}), self.least()
        if least is not None and start.slot_values[self._slot] + least <= self._allowance:
            return None
        return self.model.start_in(~self.winning_after(start))

    def step_at(self, state: GameState) -> Action | None:
        point, left = self.model.point(state), self._allowance - state.slot_values[self._slot]

        def holds(level: _Level) -> bool:
            return level.game.wins_on_turn(point)

        while not self._levels or not holds(self._levels[-1]):
            if not self._grow():
                return None
        level = self._levels[bisect_left(self._levels, True, key=holds)]
        if level.amount > left:
            return None
        if not level.paid.eval(point):
            return level.game.step_at(state)
        step = next(
            step
            for step in self._paid
            if self._weights[step] <= level.amount
            and self.leads_into(self._level_at(level.amount - self._weights[step]).game.winning, state, step)
        )
        return self.model.arena.by_name[step.actor, step.task]

    def nearer_than(self, state: GameState) -> Diagram:
        point = self.model.point(state)
        return next(level.game for level in self._levels if level.game.wins_on_turn(point)).nearer_than(state)

    def winning_after(self, state: GameState, step: Action | None = None) -> Diagram:
        weight = self.counter.weights.get((step.actor, step.task), 0) if step else 0
        left = self._allowance - state.slot_values[self._slot] - weight
        while min(self._pending, default=left + 1) <= left and self._grow():
            pass
        return self._level_at(left).game.winning if left >= 0 else self.model.dd.false

    @property
    def winning(self) -> Diagram:
        return self._with_counter({level.amount: level.game.winning for level in self._all_levels()})

    def losing_rounds(self) -> list[Round]:
        on_turn = self._with_counter({level.amount: level.game.winning_on_turn for level in self._all_levels()})
        return [Round(~on_turn, ~self.winning)]

    def layer_counts(self) -> None:
        return None

    def _level_at(self, amount: float) -> _Level:
        return self._levels[bisect_right(self._levels, amount, key=lambda level: level.amount) - 1]

    def _all_levels(self) -> list[_Level]:
        while self._grow():
            pass
        return self._levels

    def _with_counter(self, levels: Mapping[int, Diagram]) -> Diagram:
        dd = self.model.dd
        return dd.any_of(
            ~dd.at_least(self._slot, int(self._allowance) - amount + 1) & states for amount, states in levels.items()
        )

    def _grow(self) -> bool:
        """Solves the next level, if there is one within the allowance."""
        if not self._pending or (amount := min(self._pending)) > self._allowance:
            return False
        false, last = self.model.dd.false, self._levels[-1] if self._levels else None
        paid = (self._pending.pop(amount) & self.live) | (last.paid if last else false)
        if last is None or paid != last.paid:
            game = self._free.given(paid)
            self._levels.append(_Level(amount, paid, game))
            for weight, relation in self._relations.items() if not last or game.winning != last.game.winning else ():
                later = amount + weight
                self._pending[later] = self._pending.get(later, false) | relation.preimage(game.winning)
        return True

"""Computes the states from which the coalition can force the goal, as a backward fixpoint, one action at a time.

Input: the coalition's steps, the opposition's moves, and the states that count as lost. Output: layers of winning
states, each with the step that added it. The layers are the strategy, and once `finished` they are the whole winning
region.

With the goal `shipped`, the layers might be:

    1. ship    adds the states with `tested`
    2. verify  adds those with `built`
    3. build   adds the rest

Breadth-first search would build the sets "within n steps of the goal", whose diagrams are large. As in the saturation
method of model checking, this instead applies related actions until they add nothing before it goes on to others.

A fair step also adds the states in which one of its outcomes is winning and none is lost. That takes all that is not
lost to be winning in the end, which `retries_stay_winning` checks.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..game import Action, Variable
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation


class StepSchedule:
    """The order in which steps are tried, last effects first, and which to retry after one has added states."""

    def __init__(self, model: SymbolicModel, steps: Sequence[Action]) -> None:
        wide = model.order.wide
        self.steps = sorted(steps, key=model.order.depth, reverse=True)
        self._touched = [{*step.reads, *step.changes} for step in self.steps]
        # A step that changes only widely used facts, such as one that frees a lock, is auxiliary to the others.
        self._auxiliary = {
            index
            for index, step in enumerate(self.steps)
            if step.changes and all(fact in wide or fact not in model.order.position for fact in step.changes)
        }
        self._users: dict[Variable, list[int]] = defaultdict(list)
        for index, touched in enumerate(self._touched):
            for variable in touched if index in self._auxiliary else touched - wide:
                self._users[variable].append(index)

    def worth_retrying(self, index: int, turn: int, tried: set[int]) -> set[int]:
        """The steps that share a variable with this one, and have either had their first turn or are auxiliary."""
        touched = self._touched[index]
        near = {other for variable in touched for other in self._users.get(variable, ())}
        if index in self._auxiliary:
            return near | {other for other in tried if not touched.isdisjoint(self._touched[other])}
        return {other for other in near if other <= turn or other in self._auxiliary}


class Layer(NamedTuple):
    """One step of the fixpoint, with the winning states once it has been added."""

    step: Action
    winning_on_turn: Diagram
    winning: Diagram


class Saturation:
    """The fixpoint, grown on demand. With no `opposition`, the coalition also picks every outcome.

    `winning` holds the states that are won with the opposition to move. `winning_on_turn` holds those that are won with
    the coalition to move, and all in which the game is over. A layer adds to it by one step that leads into the earlier
    `winning`. So the step of the first layer that holds a state leads to an earlier layer, whatever the opposition
    does. `given` holds states that are won on turn for some other reason.
    """

    def __init__(
        self,
        model: SymbolicModel,
        schedule: StepSchedule,
        opposition: OppositionRelation | None,
        lost: Diagram,
        given: Diagram | None = None,
    ) -> None:
        self._model = model
        self._schedule = schedule
        self._opposition = opposition
        self.lost = lost
        self._live = ~(model.goal | lost)
        self.first_on_turn = self.winning_on_turn = ~self._live if given is None else ~self._live | given
        self.winning = model.goal & ~lost if given is None else self._against_opposition(self.winning_on_turn)
        self._first_winning = self.winning
        self._safe_to_try: dict[Action, Diagram] = {}
        self.layers: list[Layer] = []
        self._last_layer = 0
        self._turn = 0
        self._turns_without_growth = 0

    @property
    def finished(self) -> bool:
        return self._turns_without_growth >= len(self._schedule.steps)

    def extend(self) -> None:
        """Tries the next step in the schedule, and then those that it may have helped."""
        pending, tried, layers = [self._turn % len(self._schedule.steps)], set(), len(self.layers)
        while pending:
            index = heapq.heappop(pending)
            tried.add(index)
            if self._add_layer(self._schedule.steps[index]):
                pending = sorted(self._schedule.worth_retrying(index, self._turn, tried).union(pending))
        self._turn += 1
        self._turns_without_growth += len(self.layers) == layers

    def added(self) -> Iterator[tuple[Action, Diagram]]:
        """Each layer's step, and the states in which the strategy takes it."""
        before = self.first_on_turn
        for layer in self.layers:
            yield layer.step, layer.winning_on_turn & ~before
            before = layer.winning_on_turn

    def retries_stay_winning(self) -> bool:
        """Whether every outcome of a fair step is winning, wherever the strategy takes one."""
        return not self._safe_to_try or all(
            states.imp(self._model.preimage(step, self.winning, every_outcome=True)).valid()
            for step, states in self.added()
            if step.fair
        )

    def step_at(self, point: Point) -> Action:
        """The strategy's step in a state that is in `winning_on_turn`, where the game is not over."""

        def holds(index: int) -> bool:
            return self.layers[index].winning_on_turn.eval(point)

        # A play mostly goes down a few layers at a time, so those just below the last answer are tried first.
        low, high = 0, len(self.layers) - 1
        if holds(self._last_layer):
            high, stride = self._last_layer, 1
            while stride <= high and holds(high - stride):
                high, stride = high - stride, stride * 2
            low = max(0, high - stride + 1)
        self._last_layer = bisect_left(range(high), True, low, key=holds)
        return self.layers[self._last_layer].step

    def winning_before(self, point: Point) -> Diagram:
        """What was winning before the layer that added the point."""
        self.step_at(point)
        return self.layers[self._last_layer - 1].winning if self._last_layer else self._first_winning

    def _add_layer(self, step: Action) -> bool:
        opposed = self._opposition is not None
        found = self._model.preimage(step, self.winning, every_outcome=opposed and not step.fair)
        if opposed and step.fair:
            if step not in self._safe_to_try:
                self._safe_to_try[step] = self._model.preimage(step, ~self.lost, every_outcome=True)
            found &= self._safe_to_try[step]
        winning_on_turn = self.winning_on_turn | found
        if winning_on_turn == self.winning_on_turn:
            return False
        self.winning = self._against_opposition(winning_on_turn)
        self.winning_on_turn = winning_on_turn
        self.layers.append(Layer(step, winning_on_turn, self.winning))
        self._turns_without_growth = 0
        return True

    def _against_opposition(self, winning_on_turn: Diagram) -> Diagram:
        losing = self.lost | ~winning_on_turn
        return ~(self._opposition.attractor(losing, self._live) if self._opposition else losing)

"""The states from which some steps force the goal, found by working back from it one capability at a time."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..game.actions import Action
from ..game.propositions import Variable
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation


class StepSchedule:
    """The order of the steps, last effects first, and which to try again when one of them has added states."""

    def __init__(self, model: SymbolicModel, steps: Sequence[Action]) -> None:
        wide = model.order.wide
        self.steps = sorted(steps, key=model.order.depth, reverse=True)
        self._touched = [{*step.reads, *step.changes} for step in self.steps]
        # A step that changes only widely used facts, such as one that frees a lock, serves all the others.
        self._serving = {
            index
            for index, step in enumerate(self.steps)
            if step.changes and all(fact in wide or fact not in model.order.position for fact in step.changes)
        }
        self._users: dict[Variable, list[int]] = defaultdict(list)
        for index, touched in enumerate(self._touched):
            for variable in touched if index in self._serving else touched - wide:
                self._users[variable].append(index)

    def worth_retrying(self, index: int, turn: int, tried: set[int]) -> set[int]:
        """Those that share a variable with the step, and either have had their first turn or serve others."""
        touched = self._touched[index]
        near = {other for variable in touched for other in self._users.get(variable, ())}
        if index in self._serving:
            return near | {other for other in tried if not touched.isdisjoint(self._touched[other])}
        return {other for other in near if other <= turn or other in self._serving}


class Layer(NamedTuple):
    step: Action
    ready: Diagram
    winning: Diagram


class Saturation:
    """Grows only as far as it is asked to. With no `opposition`, every outcome also goes the coalition's way.

    `winning` holds the states where the opposition is to move, and `ready` those where the coalition is, with all in
    which the game is over. Each layer adds to `ready` by one step that leads into what was winning before it. So the
    step of the first layer that holds a state leads to an earlier layer, whatever the opposition then does.
    """

    def __init__(
        self, model: SymbolicModel, agenda: StepSchedule, opposition: OppositionRelation | None, lost: Diagram
    ) -> None:
        self._model = model
        self._agenda = agenda
        self._opposition = opposition
        self.lost = lost
        self._live = ~(model.goal | lost)
        self.ready = ~self._live
        self.winning = model.goal & ~lost
        self.layers: list[Layer] = []
        self._last_layer = 0
        self._turn = 0
        self._fruitless_turns = 0

    @property
    def finished(self) -> bool:
        return self._fruitless_turns >= len(self._agenda.steps)

    def extend(self) -> None:
        """Gives one step its turn, and then those that it may have helped."""
        pending, tried, layers = [self._turn % len(self._agenda.steps)], set(), len(self.layers)
        while pending:
            index = heapq.heappop(pending)
            tried.add(index)
            if self._add_layer(self._agenda.steps[index]):
                pending = sorted(self._agenda.worth_retrying(index, self._turn, tried).union(pending))
        self._turn += 1
        self._fruitless_turns += len(self.layers) == layers

    def step_at(self, point: Point) -> Action:
        """For a state that is ready and not over."""

        def holds(index: int) -> bool:
            return self.layers[index].ready.eval(point)

        # A play mostly goes down a few layers at a time, so those just below the last answer are tried first.
        low, high = 0, len(self.layers) - 1
        if holds(self._last_layer):
            high, stride = self._last_layer, 1
            while stride <= high and holds(high - stride):
                high, stride = high - stride, stride * 2
            low = max(0, high - stride + 1)
        self._last_layer = bisect_left(range(high), True, low, key=holds)
        return self.layers[self._last_layer].step

    def _add_layer(self, step: Action) -> bool:
        ready = self.ready | self._model.before(step, self.winning, surely=self._opposition is not None)
        if ready == self.ready:
            return False
        losing = self.lost | ~ready
        self.winning = ~(self._opposition.drawn_into(losing, self._live) if self._opposition else losing)
        self.ready = ready
        self.layers.append(Layer(step, ready, self.winning))
        self._fruitless_turns = 0
        return True

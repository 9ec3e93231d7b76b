"""Solves a game by saturation, working back from the goal one capability at a time."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .arena import Action
from .automata import Monitor
from .diagrams import Diagram
from .logic import Variable
from .symbolic import Model, Point


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What the coalition plays with, the formulas that it must keep, and those that it must have met at the goal.

    Without `opposed` the opposition stands by and every outcome goes the coalition's way.
    """

    steps: tuple[Action, ...]
    keep: tuple[Monitor, ...] = ()
    meet: tuple[Monitor, ...] = ()
    opposed: bool = True


class Game:
    """Grows the winning states only as far as it is asked to.

    `winning` holds those where the opposition is to move, and `ready` those where the coalition is, with all in which
    the game is over. Each layer adds to `ready` by one step that leads into what was winning before it. So taking the
    step of the first layer that holds a state leads to an earlier layer, whatever the opposition then does.
    """

    def __init__(self, model: Model, terms: Terms) -> None:
        self.model = model
        self.terms = terms
        self.lost = model.violated(terms.keep) | (model.goal & model.unmet(terms.meet))
        self.live = ~(model.goal | self.lost)
        self.ready = ~self.live
        self.winning = model.goal & ~self.lost
        self._layers: list[tuple[Action, Diagram]] = []
        self._agenda = _Agenda(model, terms.steps)
        self._turns = 0
        self._fruitless_turns = 0

    def losing_start(self) -> dict[str, bool] | None:
        while (start := self.model.start_in(~self.winning)) is not None:
            if not self._extend():
                return start
        return None

    def step_at(self, point: Point) -> Action | None:
        """The strategy's step where the game is not over, or None where no step wins."""
        while not self.ready.eval(point):
            if not self._extend():
                return None
        return self._layers[bisect_left(self._layers, True, key=lambda layer: layer[1].eval(point))][0]

    def _extend(self) -> bool:
        """Gives steps their turns until one adds states. False once none can."""
        steps = self._agenda.steps
        while self._fruitless_turns < len(steps):
            grew = self._saturate(self._turns % len(steps))
            self._turns += 1
            if grew:
                return True
            self._fruitless_turns += 1
        return False

    def _saturate(self, first: int) -> bool:
        pending, tried, grew = [first], set(), False
        while pending:
            index = heapq.heappop(pending)
            tried.add(index)
            if self._add_layer(self._agenda.steps[index]):
                grew = True
                pending = sorted(self._agenda.worth_retrying(index, self._turns, tried).union(pending))
        return grew

    def _add_layer(self, step: Action) -> bool:
        ready = self.ready | self.model.before(step, self.winning, surely=self.terms.opposed)
        if ready == self.ready:
            return False
        losing = self.lost | ~ready
        self.winning = ~(self.model.drawn_into(losing, self.live) if self.terms.opposed else losing)
        self.ready = ready
        self._layers.append((step, ready))
        self._fruitless_turns = 0
        return True


class _Agenda:
    """The order of the steps, last effects first, and which to try again when one of them has added states."""

    def __init__(self, model: Model, steps: Sequence[Action]) -> None:
        wide = model.order.wide
        self.steps = sorted(steps, key=model.order.depth, reverse=True)
        self._users: dict[Variable, list[int]] = defaultdict(list)
        self._touched = [{*step.reads, *step.changes} for step in self.steps]
        # A step that changes only widely used facts, such as one that frees a lock, serves all the others.
        self._serving = {
            index
            for index, step in enumerate(self.steps)
            if step.changes and all(fact in wide or fact not in model.order.position for fact in step.changes)
        }
        for index, touched in enumerate(self._touched):
            for variable in touched if index in self._serving else touched - wide:
                self._users[variable].append(index)

    def worth_retrying(self, index: int, turns: int, tried: set[int]) -> set[int]:
        touched = self._touched[index]
        near = {other for variable in touched for other in self._users.get(variable, ())}
        if index in self._serving:
            return near | {other for other in tried if not touched.isdisjoint(self._touched[other])}
        return {other for other in near if other <= turns or other in self._serving}

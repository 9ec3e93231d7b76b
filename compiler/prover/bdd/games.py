"""Solves a coalition's reachability game, without counting the opposition's bounded moves.

Input: a symbolic model and an `Objective`. Output: a start from which the coalition loses, or else a strategy. The
answer is exact.

A move with `times:` or a budget can set the coalition back, but only finitely often. So the coalition wins exactly
where it can force the goal against the unbounded moves, while staying in a region that no move at all can lead out of.
Each round finds where it can force the goal, and the next counts as lost every state from which the opposition can
leave that region.

Suppose `evict`, with `times: 1000`, undoes `build`. Round one ignores it and wins from every state. An eviction leads
to one of those states, so the game is won, with no step for each of the 1000 evictions. If `build` cannot be repeated,
the evicted states are outside the region, and round two has lost all that lead there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..game import Action, Automaton
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation
from .saturation import Saturation, StepSchedule


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The steps that the coalition may use, the monitors that it must `keep`, and those that it must `meet` at the
    goal.

    Unless `opposed`, the opposition never moves and the coalition picks every outcome. With `from_start`, unreachable
    states may be counted as lost.
    """

    steps: tuple[Action, ...]
    keep: tuple[Automaton, ...] = ()
    meet: tuple[Automaton, ...] = ()
    opposed: bool = True
    from_start: bool = True


@dataclass(frozen=True, slots=True)
class Round:
    """The result of one round.

    From `losing`, the opposition can reach `lost_on_turn` and give the coalition the move.
    """

    lost_on_turn: Diagram
    losing: Diagram


class SymbolicGame:
    """One game, solved as far as its callers need. `steps` are the objective's, perhaps with budgets left out."""

    def __init__(self, model: SymbolicModel, objective: Objective, steps: Sequence[Action]) -> None:
        self.model = model
        self.objective = objective
        self.opposition = OppositionRelation(model, model.opposing if objective.opposed else ())
        self.lost = (
            model.violated(objective.keep) | (model.goal & model.unmet(objective.meet)) | ~model.consistent_states
        )
        if objective.from_start:
            self.lost |= ~model.invariant_states
        self.live = ~(model.goal | self.lost)
        self.rounds: list[Round] = []
        unbounded = [move for move in self.opposition.moves if not move.bounding_counter]
        self._unbounded = OppositionRelation(model, unbounded) if objective.opposed else None
        self._schedule = StepSchedule(model, steps)
        self._search = Saturation(model, self._schedule, self._unbounded, self.lost)
        # States whose steps are known to win, with the search that found them. A later entry holds more states.
        self._proven: list[tuple[Diagram, Saturation]] = []
        self._solved = False

    def losing_start(self) -> dict[str, bool] | None:
        """The `:unknown` facts of a start from which the coalition loses, or None if it wins from all."""
        while True:
            if self.rounds and (start := self.model.start_in(self.rounds[-1].losing)) is not None:
                return start
            if self._proven:
                return None
            search = self._search_until_started()
            if search.finished or self._escapes(search.winning, search.winning):
                self._finish_round()
            else:
                self._proven.append((search.winning_on_turn & ~search.lost, search))

    def step_at(self, point: Point) -> Action | None:
        """The strategy's step where the game is not over, or None where no step wins."""
        while True:
            for states, search in self._proven:
                if states.eval(point):
                    step = search.step_at(point)
                    return self.model.arena.by_name[step.actor, step.task]
            if self._solved:
                return None
            self._finish_round()

    def layers(self) -> tuple[list[Action], list[tuple[int, int]]]:
        """Of a won game: each layer's step, and how far back, in numbers of layers, one move can send a play."""
        layers, fallbacks, back = self._search.layers, [], 0
        for count, layer in enumerate(layers, 1):
            back = max(back, count)
            while self._escapes(layer.winning, layers[back - 1].winning):
                back += 1
            fallbacks.append((count, back))
        return [layer.step for layer in layers], fallbacks

    def _escapes(self, states: Diagram, wider: Diagram) -> bool:
        """Whether a move of the opposition can lead from the states to outside the wider ones."""
        return (states & self.live & self.opposition.preimage(~wider)).satisfiable()

    def _search_until_started(self) -> Saturation:
        search, examined = self._search, None
        while not search.finished and (search.winning == examined or self.model.misses_a_start(search.winning)):
            examined = search.winning
            search.extend()
        return search

    def _finish_round(self) -> None:
        search = self._search
        while not search.finished:
            search.extend()
        lost_on_turn = search.lost | ~search.winning_on_turn
        losing = self.opposition.attractor(lost_on_turn, self.live)
        if losing == ~search.winning:
            self._proven.append((search.winning_on_turn & ~search.lost, search))
            self._solved = True
        else:
            self._search = Saturation(self.model, self._schedule, self._unbounded, losing)
        self.rounds.append(Round(lost_on_turn, losing))

"""Solves a game in rounds, each of which leaves out the opposition's moves that can be made only so many times.

Such a move may set the coalition back, but not for ever. So the coalition wins just where it can force the goal against
the other moves while staying among states that no move at all can lead out of. Each round finds where it can force the
goal, and the next counts as lost whatever the opposition can draw out of that. No round has to count setbacks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..game.actions import Action
from ..game.automata import Automaton
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation
from .saturation import Saturation, StepSchedule


@dataclass(frozen=True, kw_only=True)
class Objective:
    """What the coalition plays with, the formulas that it must keep, and those that it must have met at the goal.

    Without `opposed` the opposition stands by and every outcome goes the coalition's way. With `from_start`,
    states that no declared moves can lead to may be given up as lost.
    """

    steps: tuple[Action, ...]
    keep: tuple[Automaton, ...] = ()
    meet: tuple[Automaton, ...] = ()
    opposed: bool = True
    from_start: bool = True


@dataclass(frozen=True, slots=True)
class Round:
    """From any state in `losing` the opposition can move to one that is `hopeless` with the coalition to move."""

    hopeless: Diagram
    losing: Diagram


class SymbolicGame:
    """`steps` are those of the terms, perhaps with fewer conditions."""

    def __init__(self, model: SymbolicModel, terms: Objective, steps: Sequence[Action]) -> None:
        self.model = model
        self.terms = terms
        self.opposition = OppositionRelation(model, model.opposing if terms.opposed else ())
        self.lost = model.violated(terms.keep) | (model.goal & model.unmet(terms.meet)) | ~model.possible
        if terms.from_start:
            self.lost |= ~model.lawful
        self.live = ~(model.goal | self.lost)
        self.rounds: list[Round] = []
        endless = [move for move in self.opposition.moves if not move.limiter]
        self._endless = OppositionRelation(model, endless) if terms.opposed else None
        self._agenda = StepSchedule(model, steps)
        self._search = Saturation(model, self._agenda, self._endless, self.lost)
        # Ready states whose steps are known to win, with the search that found them. A later one holds more.
        self._proven: list[tuple[Diagram, Saturation]] = []
        self._solved = False

    def losing_start(self) -> dict[str, bool] | None:
        while True:
            if self.rounds and (start := self.model.start_in(self.rounds[-1].losing)) is not None:
                return start
            if self._proven:
                return None
            search = self._search_until_started()
            if search.finished or self._escapes(search.winning, search.winning):
                self._finish_round()
            else:
                self._proven.append((search.ready & ~search.lost, search))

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
        layers, relapses, back = self._search.layers, [], 0
        for count, layer in enumerate(layers, 1):
            back = max(back, count)
            while self._escapes(layer.winning, layers[back - 1].winning):
                back += 1
            relapses.append((count, back))
        return [layer.step for layer in layers], relapses

    def _escapes(self, states: Diagram, wider: Diagram) -> bool:
        """Whether a move of the opposition can lead from the states to outside the wider ones."""
        return (states & self.live & self.opposition.before(~wider)).satisfiable()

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
        hopeless = search.lost | ~search.ready
        losing = self.opposition.drawn_into(hopeless, self.live)
        if losing == ~search.winning:
            self._proven.append((search.ready & ~search.lost, search))
            self._solved = True
        else:
            self._search = Saturation(self.model, self._agenda, self._endless, losing)
        self.rounds.append(Round(hopeless, losing))

"""Solves a game in rounds, each of which leaves out the opposition's moves that can be made only so many times.

Such a move may set the coalition back, but not for ever. So the coalition wins just where it can force the goal against
the other moves while staying among states that no move at all can lead out of. Each round finds where it can force the
goal, and the next counts as lost whatever the opposition can draw out of that. No round has to count setbacks.
"""

from dataclasses import dataclass

from .arena import Action
from .automata import Monitor
from .diagrams import Diagram
from .opposition import Opposition
from .saturation import Agenda, Saturation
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


@dataclass(frozen=True, slots=True)
class Round:
    """From any state in `losing` the opposition can move to one that is `hopeless` with the coalition to move."""

    hopeless: Diagram
    losing: Diagram


class Game:
    def __init__(self, model: Model, terms: Terms) -> None:
        self.model = model
        self.terms = terms
        self.opposition = Opposition(model, model.opposing if terms.opposed else ())
        self.lost = model.violated(terms.keep) | (model.goal & model.unmet(terms.meet)) | ~model.possible
        self.live = ~(model.goal | self.lost)
        self.rounds: list[Round] = []
        endless = [move for move in self.opposition.moves if not move.limited]
        self._endless = Opposition(model, endless) if terms.opposed else None
        self._agenda = Agenda(model, terms.steps)
        self._search = Saturation(model, self._agenda, self._endless, self.lost)
        # The ready states whose steps are known to win. They are all there are once the game is solved.
        self._proven: Diagram | None = None
        self._solved = False

    def losing_start(self) -> dict[str, bool] | None:
        while self._proven is None or self._solved:
            if self.rounds and (start := self.model.start_in(self.rounds[-1].losing)) is not None:
                return start
            if self._solved:
                break
            self._search_until_started()
            if self._search.finished or not self._holds_out():
                self._finish_round()
        return None

    def step_at(self, point: Point) -> Action | None:
        """The strategy's step where the game is not over, or None where no step wins."""
        while self._proven is None or not self._proven.eval(point):
            if self._solved:
                return None
            self._finish_round()
        return self._search.step_at(point)

    def _search_until_started(self) -> None:
        search, examined = self._search, None
        while not search.finished and (search.winning == examined or self.model.misses_a_start(search.winning)):
            examined = search.winning
            search.extend()

    def _holds_out(self) -> bool:
        """Whether no move of the opposition leads out of what is winning so far, which then needs no more rounds."""
        winning = self._search.winning
        if (winning & self.live & self.opposition.before(~winning)).satisfiable():
            return False
        self._proven = self._search.ready & ~self._search.lost
        return True

    def _finish_round(self) -> None:
        search = self._search
        while not search.finished:
            search.extend()
        hopeless = search.lost | ~search.ready
        losing = self.opposition.drawn_into(hopeless, self.live)
        if losing == ~search.winning:
            self._proven, self._solved = search.ready & ~search.lost, True
        else:
            self._search, self._proven = Saturation(self.model, self._agenda, self._endless, losing), None
        self.rounds.append(Round(hopeless, losing))

"""Writes a trace down by playing it through the plain semantics, which refuses any move that it does not allow."""

from collections.abc import Mapping
from typing import TypeVar

from ..game.actions import Action
from ..game.explicit import ExplicitGame
from ..limits import ProofUndecided
from ..results import Move, Trace
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation

T = TypeVar("T")


class TraceBuilder:
    """`done` holds the steps of a pipeline's current stage that have been taken."""

    def __init__(self, model: SymbolicModel, semantics: ExplicitGame, start: Mapping[str, bool]) -> None:
        self.model = model
        self.semantics = semantics
        self.state = self._first = semantics.start(start)
        self.moves: list[Move] = []
        self.done: list[Action] = []
        self._point: Point | None = None

    @property
    def point(self) -> Point:
        if self._point is None:
            self._point = self.model.point(self.state)
        return self._point + self.model.marking(self.done) if self.done else self._point

    def within(self, states: Diagram) -> bool:
        return states.eval(self.point)

    def play(self, action: Action, outcome: Mapping[str, bool]) -> None:
        self.model.dd.check()
        confirm(self.semantics.enabled(self.state, action))
        before, self.state, self._point = self.state.facts, self.semantics.after(self.state, action, outcome), None
        now = self.state.facts
        changes = {fact: fact in now for fact in action.changes if (fact in now) is not (fact in before)}
        self.moves.append(Move(actor=action.actor, task=action.task, opposing=action.opposing, changes=changes))

    def play_into(self, target: Diagram, action: Action) -> bool:
        """Takes the action if it is enabled and one of its outcomes lands in the target."""
        if not self.semantics.enabled(self.state, action):
            return False
        if action.uncertain:
            outcome = self.model.outcome_into(target, action, self.point)
        else:
            landing = self.model.point(self.semantics.after(self.state, action, {})) + self.model.marking(self.done)
            outcome = {} if target.eval(landing) else None
        if outcome is not None:
            self.play(action, outcome)
        return outcome is not None

    def oppose_into(self, target: Diagram) -> None:
        confirm(any(self.play_into(target, move) for move in self.model.opposing))

    def trace(self, ending: str, *, loops_to: int | None = None) -> Trace:
        shown = sorted({*self.model.cone.facts, *(fact for move in self.moves for fact in move.changes)})
        start = {fact: fact in self._first.facts for fact in shown}
        return Trace(start=start, moves=tuple(self.moves), ending=ending, loops_to=loops_to)


class Attractor:
    """The opposition's shortest ways into a set of states."""

    def __init__(self, opposition: OppositionRelation, target: Diagram, through: Diagram) -> None:
        self._opposition = opposition
        self._through = through
        self._rings = [target]

    def follow(self, walk: TraceBuilder) -> None:
        while not walk.within(self._rings[-1]):
            wider = self._rings[-1] | (self._through & self._opposition.before(self._rings[-1]))
            confirm(wider != self._rings[-1])
            self._rings.append(wider)
        distance = next(index for index, ring in enumerate(self._rings) if walk.within(ring))
        for ring in reversed(self._rings[:distance]):
            walk.oppose_into(ring)


def confirm(agreed: T | None) -> T:
    """What the plain semantics found, where the diagrams say that it must find something."""
    if not agreed:
        raise ProofUndecided(
            "the prover's answer did not survive a replay of its trace; please report this fault of cc2"
        )
    return agreed

"""Builds traces by replaying moves in the explicit game, so that a fault in the BDD code cannot give a false one."""

from collections.abc import Mapping
from typing import TypeVar

from ..game import Action, ExplicitGame
from ..limits import ProofUndecided
from ..results import Move, Trace
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation

T = TypeVar("T")


class TraceBuilder:
    """A play in progress, as an explicit state and the moves so far.

    `done` holds the steps already taken in a pipeline's current stage.
    """

    def __init__(self, model: SymbolicModel, explicit: ExplicitGame, start: Mapping[str, bool]) -> None:
        self.model = model
        self.explicit = explicit
        self.state = explicit.start(start)
        self._states, self._actions = [self.state], list[Action]()
        self.moves: list[Move] = []
        self.done: list[Action] = []
        self._point: Point | None = None

    @property
    def point(self) -> Point:
        if self._point is None:
            self._point = self.model.point(self.state)
        return self._point + self.model.done_bits(self.done) if self.done else self._point

    def within(self, states: Diagram) -> bool:
        return states.eval(self.point)

    def play(self, action: Action, outcome: Mapping[str, bool]) -> None:
        self.model.dd.check()
        confirm(self.explicit.enabled(self.state, action))
        before, self.state, self._point = self.state.facts, self.explicit.after(self.state, action, outcome), None
        now = self.state.facts
        # Only a trace with hidden facts is retold, and the states of a long one take much memory.
        if self.explicit.arena.hidden:
            self._states.append(self.state)
            self._actions.append(action)
        changes = {fact: fact in now for fact in action.changes if (fact in now) is not (fact in before)}
        self.moves.append(Move(actor=action.actor, task=action.task, opposing=action.opposing, changes=changes))

    def play_into(self, target: Diagram, action: Action) -> bool:
        """Takes the action if it is enabled and one of its outcomes lands in the target."""
        if not self.explicit.enabled(self.state, action):
            return False
        if action.uncertain:
            outcome = self.model.outcome_into(target, action, self.point)
        else:
            landing = self.model.point(self.explicit.after(self.state, action, {})) + self.model.done_bits(self.done)
            outcome = {} if target.eval(landing) else None
        if outcome is not None:
            self.play(action, outcome)
        return outcome is not None

    def oppose_into(self, target: Diagram) -> None:
        confirm(any(self.play_into(target, move) for move in self.model.opposing))

    def trace(self, ending: str, *, loops_to: int | None = None) -> Trace:
        shown = sorted({*self.model.cone.facts, *(fact for move in self.moves for fact in move.changes)})
        start = {fact: fact in self._states[0].facts for fact in shown}
        trace = Trace(start=start, moves=tuple(self.moves), ending=ending, loops_to=loops_to)
        return self.explicit.told(trace, self._states, self._actions)


class Attractor:
    """The opposition's attractor of a set of states, in layers by distance, which give its shortest ways in."""

    def __init__(self, opposition: OppositionRelation, target: Diagram, through: Diagram) -> None:
        self._opposition = opposition
        self._through = through
        self._layers = [target]

    def follow(self, builder: TraceBuilder) -> None:
        """Plays the opposition's moves until the trace is in the target."""
        while not builder.within(self._layers[-1]):
            wider = self._layers[-1] | (self._through & self._opposition.preimage(self._layers[-1]))
            confirm(wider != self._layers[-1])
            self._layers.append(wider)
        distance = next(index for index, layer in enumerate(self._layers) if builder.within(layer))
        for layer in reversed(self._layers[:distance]):
            builder.oppose_into(layer)


def confirm(agreed: T | None) -> T:
    """Returns what the explicit game found.

    The BDDs say that it must exist, so its absence is a fault of the prover.
    """
    if not agreed:
        raise ProofUndecided("replaying the prover's trace contradicts its answer; please report this as a bug in cc2")
    return agreed

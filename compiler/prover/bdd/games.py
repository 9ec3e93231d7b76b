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

The same rounds settle fair steps. A round lets one be retried wherever none of its outcomes is lost, and the next round
takes that away where an outcome turned out not to be winning.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from ..game import Action, Automaton, ExplicitGame, FactIs, GameState
from .diagrams import Diagram
from .model import Point, SymbolicModel
from .opposition import OppositionRelation
from .saturation import Saturation, StepSchedule

# The outcomes of a step with more `may_` facts than this are not listed one by one.
_MAX_LISTED = 4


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

    def __init__(
        self, model: SymbolicModel, explicit: ExplicitGame, objective: Objective, steps: Sequence[Action]
    ) -> None:
        self.model = model
        self.explicit = explicit
        self.steps = steps
        self.objective = objective
        self.opposition = OppositionRelation(model, model.opposing if objective.opposed else ())
        unbounded = [move for move in self.opposition.moves if not move.bounding_counter]
        self._unbounded = OppositionRelation(model, unbounded) if objective.opposed else None
        self._restart(None)

    @cached_property
    def lost(self) -> Diagram:
        model, objective = self.model, self.objective
        lost = model.violated(objective.keep) | (model.goal & model.unmet(objective.meet)) | ~model.consistent_states
        return lost | ~model.invariant_states if objective.from_start else lost

    @cached_property
    def live(self) -> Diagram:
        return ~(self.model.goal | self.lost)

    @cached_property
    def _schedule(self) -> StepSchedule:
        return StepSchedule(self.model, self.steps)

    @cached_property
    def _search(self) -> Saturation:
        """The search of the present round."""
        return Saturation(self.model, self._schedule, self._unbounded, self.lost)

    def _restart(self, given: Diagram | None) -> None:
        self._given = given
        self._rounds: list[Round] = []
        # States whose steps are known to win, with the search that found them. A later entry holds more states.
        self._proven: list[tuple[Diagram, Saturation]] = []
        self._solved = False

    def given(self, won_on_turn: Diagram) -> "SymbolicGame":
        """The same game, in which the coalition has also won once it is its turn in one of these states."""
        search = Saturation(self.model, self._schedule, self._unbounded, self.lost, won_on_turn)
        game = copy(self)
        game._restart(won_on_turn)
        game._search = search
        return game

    @property
    def winning(self) -> Diagram:
        """The whole winning set, with the opposition to move."""
        while not self._solved:
            self._finish_round()
        return self._search.winning

    @property
    def winning_on_turn(self) -> Diagram:
        """The whole winning set, with the coalition to move."""
        stepping = self.model.dd.any_of(
            self.model.preimage(one, self.winning, every_outcome=True) for one in self.steps
        )
        return self.winning | (self.live & (stepping if self._given is None else stepping | self._given))

    def wins_on_turn(self, point: Point) -> bool:
        return self.winning.eval(point) or (self._given is not None and self._given.eval(point))

    def winning_after(self, state: GameState, step: Action | None = None) -> Diagram:
        """The winning set, as far as it bears on a play that is in this state and then takes this step."""
        return self.winning

    def against_unbounded_moves(self, target: Diagram, through: Diagram) -> Diagram:
        return self._unbounded.attractor(target, through) if self._unbounded else target

    def leads_into(self, target: Diagram, state: GameState, step: Action) -> bool:
        """Whether the step is enabled, and all its outcomes are in the target."""
        if not self.explicit.enabled(state, step):
            return False
        if sum(fact in self.model.dd.numbers for fact in step.uncertain) > _MAX_LISTED:
            return self.model.preimage(step, target, every_outcome=True).eval(self.model.point(state))
        return all(target.eval(self.model.point(landing)) for landing in self.landings(state, step))

    def landings(self, state: GameState, action: Action) -> Iterator[GameState]:
        """The states that the action can lead to, as far as they differ in what the model holds."""
        for outcome in self.explicit.outcomes(state, action, self.model.dd.numbers):
            yield self.explicit.after(state, action, outcome)

    def losing_rounds(self) -> list[Round]:
        """Of a lost game: the rounds up to the one that lost a start."""
        return self._rounds

    def losing_start(self) -> dict[str, bool] | None:
        """The `:unknown` facts of a start from which the coalition loses, or None if it wins from all."""
        while True:
            if self._rounds and (start := self.model.start_in(self._rounds[-1].losing)) is not None:
                return start
            if self._proven:
                return None
            search = self._search_until_started()
            if search.finished or self._escapes(search.winning, search.winning) or not search.retries_stay_winning():
                self._finish_round()
            else:
                self._proven.append((search.winning_on_turn & ~search.lost, search))

    def step_at(self, state: GameState) -> Action | None:
        """The strategy's step where the game is not over, or None where no step wins."""
        point = self.model.point(state)
        while True:
            for states, search in self._proven:
                if states.eval(point):
                    step = search.step_at(point)
                    return self.model.arena.by_name[step.actor, step.task]
            if self._solved:
                return None
            self._finish_round()

    def step_in_play(self, state: GameState) -> Action | None:
        """`step_at`, for a state that a play of this strategy has reached from a start."""
        return self.step_at(state)

    def nearer_than(self, state: GameState) -> Diagram:
        """The states into which the strategy's step leads from this one, on some outcome if it is fair."""
        point = self.model.point(state)
        return next(search.winning_before(point) for states, search in self._proven if states.eval(point))

    def layer_counts(self) -> Mapping[Action, int] | None:
        """Of a won game: how many layers each step has, if its strategy is made of layers."""
        return Counter(layer.step for layer in self._search.layers)

    def literals_used_up(self) -> Mapping[Action, list[FactIs]]:
        """Of a won game: for each step, the literals that hold wherever the strategy takes it, and not after it."""
        dd, found = self.model.dd, dict[Action, list[FactIs]]()
        for step, states in self._search.added():
            undone = (FactIs(fact, not value) for fact, value in step.capability.certain.items() if fact in dd.numbers)
            found[step] = [one for one in found.get(step, undone) if states.imp(dd.of(one)).valid()]
        return found

    def bound_by_setbacks(self, weight: Callable[[Action], Fraction | int]) -> Fraction | float:
        """Of a won game: at least what its strategy can use.

        A play takes each layer's step at most once, and again only when a setback has sent it back past that layer.
        """
        if (counts := self.layer_counts()) is None or any(step.fair for step in counts):
            return float("inf")
        layers, worst, back = self._search.layers, Fraction(0), 0
        spent = [0, *accumulate(weight(layer.step) for layer in layers)]
        for count, layer in enumerate(layers, 1):
            back = max(back, count)
            while self._escapes(layer.winning, layers[back - 1].winning):
                back += 1
            worst = max(worst, Fraction(spent[back] - spent[count]))
        counters = {move.bounding_counter for move in self.opposition.moves}
        return spent[-1] + worst * sum(counter.cap for counter in counters if counter)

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
        if losing == ~search.winning and search.retries_stay_winning():
            self._proven.append((search.winning_on_turn & ~search.lost, search))
            self._solved = True
        else:
            self._search = Saturation(self.model, self._schedule, self._unbounded, losing, self._given)
        self._rounds.append(Round(lost_on_turn, losing))

"""Searches all the plays of a pipeline for a target state, by backward reachability from its last stage.

Input: the stages and a `SearchTarget`. Output: a play that reaches the target, or None, which proves that there is
none. No strategy is involved: any enabled step of a stage may come next, and the opposition may move before each.

To find a stall in `build() |> verify()`, the second stage's set is the states where `verify` is disabled, or where the
opposition can disable it. The first stage's set is its preimage under `build`. If that holds a start state, a play is
read off by going forward through the sets.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from oxidd.util import BooleanOperator

from ..game import Action, ExplicitGame
from .diagrams import Diagram
from .model import SymbolicModel
from .opposition import OppositionRelation
from .traces import Attractor, TraceBuilder, confirm

_CHEAP_WIDTH = 12
_CHEAP_LEVELS = 6


@dataclass(frozen=True, kw_only=True)
class SearchTarget:
    """The states to look for: at any point of a play, where one stalls, and where one completes."""

    anywhere: Diagram
    stalled: Diagram
    completed: Diagram


@dataclass(frozen=True)
class FoundPlay:
    """A play up to the target. `waiting` holds the steps of its last stage that are not done."""

    builder: TraceBuilder
    waiting: Sequence[Action]


class PipelineSearch:
    """Computes, for each stage and for the end, the states from which a play can reach a target."""

    def __init__(self, model: SymbolicModel, stages: Sequence[Sequence[Action]]) -> None:
        self.model = model
        self._stages = stages
        self._opposition = OppositionRelation(model, model.opposing)
        dd = model.dd
        self._done = {step: dd.equals(slot, 1) for step, slot in model.done_slot.items()}
        self._finished = [dd.all_of(self._done[step] for step in stage) for stage in stages]
        self._fresh = [dd.all_of(~self._done[step] for step in stage) for stage in stages]
        self._stuck = [dd.all_of(self._done[step] | ~model.enabled(step) for step in stage) for stage in stages]
        self._steps_before = [0, *accumulate(map(len, stages))]

    def can_reach(self, wanted: SearchTarget, steps: int | None = None) -> bool:
        """Whether some play reaches the target within that many of the coalition's steps."""
        sets = self._search(wanted, self._steps_before[-1] if steps is None else steps, None)
        return self.model.start_in(sets[0]) is not None

    def find(self, wanted: SearchTarget, explicit: ExplicitGame, *, shortest: bool) -> FoundPlay | None:
        """A play that reaches the target. It is a shortest one if `shortest` is set, or if that is cheap to find."""
        sets = self._search(wanted, self._steps_before[-1], None)
        if (start := self.model.start_in(sets[0])) is None:
            return None
        if shortest or max(map(len, self._stages), default=0) <= _CHEAP_WIDTH:
            # Level n holds the states from which the steps of the whole play, and the opposition's moves from
            # there on, can number at most n more than the fewest steps that any such play has.
            fewest, levels = self._fewest_steps(wanted), [[self.model.dd.false] * len(self._stages)]
            while shortest or len(levels) <= _CHEAP_LEVELS:
                levels.append(self._search(wanted, fewest + len(levels) - 1, levels[-1]))
                if (nearest := self.model.start_in(levels[-1][0])) is not None:
                    return self._follow(wanted, levels[1:], TraceBuilder(self.model, explicit, nearest))
        return self._follow(wanted, [sets], TraceBuilder(self.model, explicit, start))

    def _fewest_steps(self, wanted: SearchTarget) -> int:
        """Finds the stage first, since only a search that ends inside one has to count its steps."""
        before = self._steps_before
        stage = _first(0, len(self._stages), lambda index: self.can_reach(wanted, before[index + 1] - 1))
        last = before[stage + 1] - 1 if stage < len(self._stages) else before[stage]
        return _first(before[stage], last, lambda steps: self.can_reach(wanted, steps))

    def _search(self, wanted: SearchTarget, steps: int, lower: Sequence[Diagram] | None) -> list[Diagram]:
        """The sets of each stage. The opposition moves freely or, given the `lower` level, once and into that level."""
        dd = self.model.dd
        entering = wanted.anywhere | wanted.completed if steps >= self._steps_before[-1] else dd.false
        sets = [entering]
        for index in reversed(range(len(self._stages))):
            finished, spare = self._finished[index], steps - self._steps_before[index]
            states = dd.false
            if spare >= 0:
                here = self._wanted_in_stage(index, wanted) & self._at_most_done(self._stages[index], spare)
                states = finished.ite(entering, here | self._opposition.preimage(lower[index]) if lower else here)
                states = self._saturate(index, states, opposed=lower is None)
            sets.append(states)
            entering = states.apply_exists(BooleanOperator.AND, self._fresh[index], finished)
        return sets[::-1]

    def _saturate(self, index: int, states: Diagram, *, opposed: bool) -> Diagram:
        stage = sorted(self._stages[index], key=self.model.order.depth, reverse=True)
        while states.satisfiable():
            known = states
            for step in stage:
                states |= self._stepping_into(states, step)
            if opposed:
                states = self._opposition.attractor(states, ~self._finished[index])
            if states == known or len(stage) == 1:
                break
        return states

    def _wanted_in_stage(self, index: int, wanted: SearchTarget) -> Diagram:
        return wanted.anywhere | (wanted.stalled & self._stuck[index])

    def _stepping_into(self, states: Diagram, step: Action) -> Diagram:
        return ~self._done[step] & self.model.preimage(step, self._once_done(step, states), every_outcome=False)

    def _once_done(self, step: Action, states: Diagram) -> Diagram:
        return states.apply_exists(BooleanOperator.AND, self._done[step], self._done[step])

    def _at_most_done(self, stage: Sequence[Action], most: int) -> Diagram:
        """The states with at most that many of the steps done, among those where the stage is not finished."""
        model = self.model
        if most >= len(stage) - 1:
            return model.dd.true
        allowing = [model.dd.true] * (most + 1)
        for step in sorted(stage, key=lambda step: -model.order.position[model.done_slot[step]]):
            model.dd.check()
            allowing = list(map(self._done[step].ite, [model.dd.false, *allowing], allowing))
        return allowing[most]

    def _follow(self, wanted: SearchTarget, levels: list[list[Diagram]], builder: TraceBuilder) -> FoundPlay:
        for index, stage in enumerate(self._stages):
            here = self._wanted_in_stage(index, wanted)
            while waiting := [step for step in stage if step not in builder.done]:
                if builder.within(here):
                    return FoundPlay(builder, waiting)
                target = levels[-1][index]
                if step := next((one for one in waiting if builder.play_into(self._once_done(one, target), one)), None):
                    builder.done.append(step)
                elif len(levels) > 1:
                    levels.pop()
                    builder.oppose_into(levels[-1][index])
                else:
                    onward = self.model.dd.any_of(self._stepping_into(target, step) for step in waiting)
                    moved = len(builder.moves)
                    Attractor(self._opposition, here | onward, self.model.dd.true).follow(builder)
                    confirm(len(builder.moves) > moved)
            builder.done.clear()
        return FoundPlay(builder, ())


def _first(low: int, high: int, enough: Callable[[int], bool]) -> int:
    """The least number for which `enough` holds, given that it does for `high`.

    It gallops from both ends, which are cheapest.
    """
    stride = 1
    while 2 * stride < high - low:
        if enough(low + stride - 1):
            high = low + stride - 1
        elif enough(high - stride):
            low, high = low + stride, high - stride
        else:
            low = high - stride + 1
        stride *= 2
    return bisect_left(range(high), True, low, key=enough)

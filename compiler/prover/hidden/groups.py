"""One group of hidden variables as an automaton, whose states are the sets of values that the members think possible.

A move takes it two steps. If the move touches the group, an `Update` narrows the set, applies the move and keeps what
fits the report. Then, after every move, the monitors see the new facts and the set grows by the silent moves.

With a fault that starts unknown and that nothing changes, there are three sets: {faulty, sound}, {faulty} and {sound}.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from cc2.arith import temporal
from cc2.compiler.model import Clause, FactPlan

from ..game import (
    ANY_MOVE,
    Action,
    Automaton,
    FactIs,
    Literal,
    Prop,
    SlotIn,
    Transition,
    Variable,
    holds,
    negate,
    substitute,
    variables,
)
from ..limits import ResourceLimit
from .local import Ask, LocalGame, LocalState


class StateSet(NamedTuple):
    """What the members think possible of one group: just after the last seen move, and once silent moves have followed.

    `moved` is set between the two steps of a move, in a group that has a monitor with a `next`.
    """

    seen: frozenset[LocalState]
    grown: frozenset[LocalState]
    moved: bool = False


@dataclass(frozen=True, eq=False)
class Update:
    """What a seen move does to one group. `action` is as the program declares it, and `guard` as the members judge it.

    Only the states that meet `narrowing` stay. A step that `failed` may have had any of its effects, and shows nothing.
    """

    action: Action
    guard: Prop
    narrowing: Prop = True
    failed: bool = False


class Group(Automaton):
    """Numbers a group's sets in the order in which they are found. Set 0 is the start, before anything has seen it."""

    def __init__(self, slot: int, local: LocalGame, declared: Mapping[str, FactPlan]) -> None:
        super().__init__(slot, Clause(kind="shield"), temporal.TRUE, {})
        self.local = local
        self.updates: list[Update] = []
        self.sets: list[StateSet] = []
        self._set_numbers: dict[StateSet, int] = {}
        # The sets that a whole move can end in.
        self._settled: set[int] = set()
        self._next: dict[tuple[object, ...], int] = {}
        self._literals: dict[tuple[Prop, bool], SlotIn] = {}
        self._explored: dict[Hashable, list[Transition]] = {}
        self.explored_sets = 0
        self._updated: set[int] = set()
        self._number_set(self._raw(local.starts(declared)))

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        """Its facts, and the variables outside it on which its sets depend."""
        local = self.local
        props = [*local.silent.values(), *(update.narrowing for update in self.updates)]
        props += [prop for monitor in local.monitors for tests in monitor.tests.values() for prop in tests.values()]
        outside = (one for prop in props for one in variables(prop) if one not in local.index)
        return tuple(dict.fromkeys((*local.facts, *outside)))

    @property
    def size(self) -> int:
        return self.explored_sets

    def possibly(self, prop: Prop, *, grown: bool) -> SlotIn:
        """The literal "some state of the set meets this", for a proposition over this group's variables alone."""
        if (prop, grown) not in self._literals:
            facts = tuple(one for one in variables(prop) if isinstance(one, str))
            self._literals[prop, grown] = SlotIn(self.slot, _SetsWith(self, prop, grown), True, facts)
        return self._literals[prop, grown]

    def step(self, residual: int, facts: Set[str], slot_values: Sequence[int] = (), tool: Hashable = ANY_MOVE) -> int:
        seen = (one in facts if isinstance(one, str) else slot_values[one] for one in self.reads)
        if (case := (residual, tool, *seen)) not in self._next:
            self._next[case] = self._advance(residual, tool, partial(holds, facts=facts, slot_values=slot_values))
        return self._next[case]

    def without_news(self, number: int) -> int:
        """The set once the silent moves may have been made."""
        return self.adopt(StateSet(grown := self.sets[number].grown, grown))

    def adopt(self, found: StateSet) -> int:
        """The number of a set that a move has ended in, though perhaps not in this automaton."""
        self._number_set(StateSet(found.seen, found.seen))
        self._settled.add(number := self._number_set(found))
        return number

    def lacks(self, number: int) -> bool:
        """Whether it was explored before a move ended in this set."""
        return bool(self.explored_sets) and number not in self._updated

    def reported(self, update: Update, states: Sequence[LocalState], ask: Ask) -> Sequence[LocalState]:
        """The states that fit the step's report. A fact's own name stands for the value that was reported of it."""
        for fact in () if update.failed or update.action.opposing else update.action.capability.reveals:
            if (index := self.local.index.get(fact)) is not None and len({one[index] for one in states}) > 1:
                value = ask(FactIs(fact, True))
                states = [one for one in states if one[index] == value]
        return states

    def explore(self, resources: ResourceLimit) -> list[Transition]:
        """Finds every set that any order of moves could give. It returns the transitions that follow every move."""
        if not self._explored:
            found: dict[Hashable, list[Transition]] = defaultdict(list)
            updated = self._updated
            looked_at = held = 0
            while (waiting := sorted(self._settled - updated)) or looked_at < len(self.sets):
                steps: list[tuple[int, Hashable]] = [(one, ANY_MOVE) for one in range(looked_at, len(self.sets))]
                steps += [(one, key) for one in waiting for key in self.updates if self._may_enable(one, key)]
                looked_at = len(self.sets)
                updated.update(waiting)
                for source, key in steps:
                    for answers, target in _every_case(partial(self._advance, source, key)):
                        found[key].append((source, answers, target))
                        held += 1 + len(self.sets[target].grown) // 8
                        self.local.check_size(held)
            self._explored, self.explored_sets = found, len(self.sets)
            self.tests = {
                key: {atom: atom for _, answers, _ in found[key] for atom in answers}  # type: ignore[misc]
                for key in (ANY_MOVE, *self.updates)
            }
        return self._explored[ANY_MOVE]

    def transitions_on(self, tool: Hashable, explored: list[Transition]) -> list[Transition]:
        return self._explored[tool]

    def _may_enable(self, number: int, update: Update) -> bool:
        def at_best(leaf: Literal) -> bool:
            mine = isinstance(leaf, SlotIn) and leaf.slot == self.slot
            return (number in leaf.values) is leaf.value if isinstance(leaf, SlotIn) and mine else True

        return substitute(update.guard, at_best) is True

    def _advance(self, number: int, key: Hashable, ask: Ask) -> int:
        local, (_, before, moved) = self.local, self.sets[number]
        if isinstance(key, Update):
            fitting = (state for state in sorted(before) if local.holds(key.narrowing, state, ask))
            landed = [one for state in fitting for one in local.successors(state, key.action, ask, failed=key.failed)]
            return self._number_set(self._raw(self.reported(key, landed, ask))) if landed else number
        seen = local.least_used({local.watched(state, ask, moved=moved) for state in sorted(before)})
        self._settled.add(after := self._number_set(StateSet(seen, local.least_used(local.grown(seen, ask)))))
        return after

    def _raw(self, states: Sequence[LocalState]) -> StateSet:
        kept = self.local.least_used(set(states))
        return StateSet(kept, kept, self.local.counts_moves)

    def _number_set(self, found: StateSet) -> int:
        number = self._set_numbers.setdefault(found, len(self.sets))
        if number == len(self.sets):
            self.sets.append(found)
        return number


class _SetsWith:
    """The numbers of a group's sets that hold a state which meets a proposition. It lists only the explored ones."""

    def __init__(self, group: Group, prop: Prop, grown: bool) -> None:
        self._group, self._prop, self._grown = group, prop, grown
        self._known: dict[int, bool] = {}

    def __contains__(self, number: int) -> bool:
        if number not in self._known:
            found, local = self._group.sets[number], self._group.local
            states = found.grown if self._grown else found.seen
            self._known[number] = any(local.given(self._prop, state) is True for state in states)
        return self._known[number]

    def __iter__(self) -> Iterator[int]:
        assert self._group.explored_sets, "a group outside the cone has no diagram"
        return filter(self.__contains__, range(self._group.explored_sets))


class _Unanswered(Exception):
    def __init__(self, question: Prop) -> None:
        self.question = question


def _every_case(advance: Callable[[Ask], int]) -> Iterator[tuple[Mapping[Hashable, bool], int]]:
    """The result for each way of answering the questions that it asks."""
    pending: list[dict[Hashable, bool]] = [{}]
    while pending:
        answers = pending.pop()
        try:
            target = advance(partial(_answer, answers))
        except _Unanswered as open_case:
            pending += ({**answers, open_case.question: value} for value in (False, True))
        else:
            yield answers, target


def _answer(answers: Mapping[Hashable, bool], question: Prop) -> bool:
    def known(prop: Prop) -> Prop:
        if prop in answers:
            return answers[prop]
        return not answers[opposite] if (opposite := negate(prop)) in answers else prop

    if isinstance(answer := known(question), bool) or isinstance(answer := substitute(question, known), bool):
        return answer
    raise _Unanswered(question)

"""One group of hidden variables as an automaton, whose states are the sets of values that the members think possible.

A move takes it two steps. If the move touches the group, a `GroupUpdate` narrows the set, applies the move and keeps
what fits the report. Then, after every move, the monitors see the new facts and the set grows by the silent moves.

With a fault that starts unknown and that nothing changes, there are three sets: {faulty, sound}, {faulty} and {sound}.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, product
from typing import NamedTuple, cast

from cc2.arith import temporal
from cc2.compiler.model import Clause, FactPlan

from ..game import (
    ANY_MOVE,
    Action,
    Automaton,
    FactIs,
    Prop,
    SlotIn,
    Transition,
    Variable,
    holds,
    variables,
)
from ..limits import ResourceLimit
from .exploring import Exploration, Surroundings
from .local import Ask, LocalGame, LocalState


class StateSet(NamedTuple):
    """What the members think possible of one group: just after the last seen move, and once silent moves have followed.

    `moved` is set between the two steps of a move, in a group that has a monitor with a `next`.
    """

    seen: frozenset[LocalState]
    grown: frozenset[LocalState]
    moved: bool = False


@dataclass(frozen=True, eq=False)
class GroupUpdate:
    """What a seen move does to one group. `action` is as the program declares it.

    Only the states that meet `narrowing` stay. A step that `failed` may have had any of its effects, and shows nothing.
    """

    action: Action
    narrowing: Prop = True
    failed: bool = False


class Group(Automaton):
    """Numbers a group's sets in the order in which they are found. Set 0 is the start, before anything has seen it."""

    def __init__(self, slot: int, local: LocalGame, declared: Mapping[str, FactPlan]) -> None:
        super().__init__(slot, Clause(kind="shield"), temporal.TRUE, {})
        self.local = local
        self.updates: list[GroupUpdate] = []
        self.sets: list[StateSet] = []
        self._set_numbers: dict[StateSet, int] = {}
        self._declared = declared
        self._held = 0
        self._next: dict[tuple[object, ...], int] = {}
        self._literals: dict[tuple[Prop, bool], SlotIn] = {}
        self._exploration: Exploration | None = None
        self.explored_sets = 0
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

    def surround(self, updates: Mapping[Action, GroupUpdate], writers: Mapping[str, Sequence[Action]]) -> None:
        """Completes the group with the moves that touch it, and those that change each visible fact."""
        self.updates = list(updates.values())
        self._around = Surroundings(self.slot, (one for one in self.reads if isinstance(one, str)), updates, writers)
        followed = sorted(self._around.facts)
        ways = ([False, True] if (value := self._declared[one].initially) is None else [value] for one in followed)
        self._seeds = {(0, frozenset(compress(followed, values))) for values in product(*ways)}

    def step(self, residual: int, facts: Set[str], slot_values: Sequence[int] = (), tool: Hashable = ANY_MOVE) -> int:
        if tool == ANY_MOVE and self._exploration is None:
            self._seeds.add((residual, self._around.facts & facts))
        seen = (one in facts if isinstance(one, str) else slot_values[one] for one in self.reads)
        if (case := (residual, tool, *seen)) not in self._next:
            self._next[case] = self._advance(residual, tool, partial(holds, facts=facts, slot_values=slot_values))
        return self._next[case]

    def without_news(self, number: int) -> int:
        """The set once the silent moves may have been made."""
        return self._number_set(StateSet(grown := self.sets[number].grown, grown))

    def adopt(self, found: StateSet, facts: Set[str]) -> int:
        """The number of a set that another automaton has come to, where these facts are true."""
        self._seeds.add((self._number_set(StateSet(found.seen, found.seen)), self._around.facts & facts))
        return self._number_set(found)

    def lacks(self, number: int, facts: Set[str]) -> bool:
        """Whether it has been explored, and did not come to this set with these facts."""
        return self._exploration is not None and (number, self._around.facts & facts) not in self._exploration.reached

    def reported(self, update: GroupUpdate, states: Sequence[LocalState], ask: Ask) -> Sequence[LocalState]:
        """The states that fit the step's report. A fact's own name stands for the value that was reported of it."""
        for fact in () if update.failed or update.action.opposing else update.action.capability.reveals:
            if (index := self.local.index.get(fact)) is not None and len({one[index] for one in states}) > 1:
                value = ask(FactIs(fact, True))
                states = [one for one in states if one[index] == value]
        return states

    def explore(self, resources: ResourceLimit) -> list[Transition]:
        """The transitions of the second step, from the start and from wherever a play has been so far."""
        if self._exploration is None:
            exploration = Exploration(
                self._around, self._advance, lambda size: self.local.check_size(size + self._held)
            )
            exploration.search(self._seeds)
            self._exploration, self.explored_sets = exploration, len(self.sets)
            self.tests = {
                key: {atom: cast(Prop, atom) for _, answers, _ in exploration.transitions[key] for atom in answers}
                for key in (ANY_MOVE, *self.updates)
            }
        return self._exploration.transitions[ANY_MOVE]

    def transitions_on(self, tool: Hashable, explored: list[Transition]) -> list[Transition]:
        assert self._exploration is not None
        return self._exploration.transitions[tool]

    def _advance(self, number: int, key: Hashable, ask: Ask) -> int:
        local, (_, before, moved) = self.local, self.sets[number]
        if isinstance(key, GroupUpdate):
            fitting = (state for state in sorted(before) if local.holds(key.narrowing, state, ask))
            landed = [one for state in fitting for one in local.successors(state, key.action, ask, failed=key.failed)]
            return self._number_set(self._raw(self.reported(key, landed, ask))) if landed else number
        seen = local.least_used({local.watched(state, ask, moved=moved) for state in sorted(before)})
        return self._number_set(StateSet(seen, local.least_used(local.grown(seen, ask))))

    def _raw(self, states: Sequence[LocalState]) -> StateSet:
        kept = self.local.least_used(set(states))
        return StateSet(kept, kept, self.local.counts_moves)

    def _number_set(self, found: StateSet) -> int:
        number = self._set_numbers.setdefault(found, len(self.sets))
        if number == len(self.sets):
            self.sets.append(found)
            self._held += len(found.grown) // 8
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

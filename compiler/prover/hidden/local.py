"""The rules of one group of hidden variables, on one of its states at a time.

What a move does here may depend on what the members see. Those conditions are put to `ask`, which a play answers from
its state, and an exploration answers in every way.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import TypeAlias

from cc2.compiler.model import FactPlan

from ..game import ANY_MOVE, Action, Automaton, CountReached, FactIs, Literal, Prop, Variable, substitute
from ..limits import ResourceLimit
from .grouping import Grouping

# The value of each of a group's variables, in their order. A fact is 0 or 1.
LocalState: TypeAlias = tuple[int, ...]
Ask: TypeAlias = Callable[[Prop], bool]
# For each state, the state and the silent move that it was first reached by, or None if it was there already.
Origins: TypeAlias = dict[LocalState, tuple[LocalState, Action] | None]

# A state in a set takes about the memory of this many nodes.
_NODES_PER_STATE = 50


class LocalGame:
    """The variables of one group, the monitors among them, and the silent moves that change them."""

    def __init__(
        self, members: Sequence[Variable], silent: Sequence[Action], grouping: Grouping, resources: ResourceLimit
    ) -> None:
        self.index = {variable: index for index, variable in enumerate(members)}
        self.facts = [one for one in members if isinstance(one, str)]
        self.silent = {move: grouping.enabling(move) for move in silent}
        self.monitors = [monitor for monitor in grouping.remembering if monitor.slot in self.index]
        self._state_monitors = [monitor for monitor in self.monitors if ANY_MOVE in monitor.tests]
        self.counts_moves = any(monitor.counts_moves for monitor in self._state_monitors)
        self._transitions: dict[tuple[Automaton, int], list[tuple[Mapping[Hashable, bool], int]]] = defaultdict(list)
        for monitor in self.monitors:
            for source, values, target in grouping.explored(monitor):
                self._transitions[monitor, source].append((values, target))
        counters = {one.slot: one for move in silent for one in move.counters}
        self._limits = [self.index[slot] for slot, one in counters.items() if not one.enables]
        self._others = [index for index in self.index.values() if index not in self._limits]
        self._resources = resources
        self.given = cache(self._given)

    def starts(self, declared: Mapping[str, FactPlan]) -> list[LocalState]:
        initial = (declared[one].initially if isinstance(one, str) else False for one in self.index)
        return self._listed([(0, 1) if value is None else (int(value),) for value in initial])

    def values(self, state: LocalState) -> dict[str, bool]:
        return {fact: bool(state[self.index[fact]]) for fact in self.facts}

    def holds(self, prop: Prop, state: LocalState, ask: Ask) -> bool:
        rest = self.given(prop, state)
        return rest if isinstance(rest, bool) else ask(rest)

    def successors(self, state: LocalState, action: Action, ask: Ask, *, failed: bool = False) -> list[LocalState]:
        """Its outcomes, with counters and call monitors advanced. A step that `failed` may have had any effects."""
        capability, choices = action.capability, [[value] for value in state]
        for facts, value in ((capability.may_set, 1), (capability.may_clear, 0)):
            for fact in self.index.keys() & facts:
                choices[self.index[fact]].append(value)
        for fact, value in capability.certain.items():
            if fact in self.index:
                choices[self.index[fact]] = [*(choices[self.index[fact]] if failed else ()), int(value)]
        found = []
        for landed in self._listed([dict.fromkeys(values) for values in choices]):
            after = list(landed)
            for counter in action.counters:
                if (index := self.index.get(counter.slot)) is not None:
                    after[index] = min(counter.cap, after[index] + counter.weight(action.actor, action.task))
            for monitor, key in action.seen_by.items():
                if monitor.slot in self.index:
                    after[self.index[monitor.slot]] = self._stepped(monitor, key, landed, ask)
            found.append(tuple(after))
        return found

    def watched(self, state: LocalState, ask: Ask, *, moved: bool = True) -> LocalState:
        """The state once its monitors have seen the facts. Those with a `next` look only if there was a move."""
        after = list(state)
        for monitor in self._state_monitors:
            if moved or not monitor.counts_moves:
                after[self.index[monitor.slot]] = self._stepped(monitor, ANY_MOVE, state, ask)
        return tuple(after)

    def grown(self, states: Iterable[LocalState], ask: Ask) -> Origins:
        """The states, and those that silent moves lead to, nearest first."""
        origins: Origins = dict.fromkeys(sorted(states))
        reached, alike = list(origins), self._alike(origins)
        for state in reached:
            self.check_size(len(reached))
            for move, enabling in self.silent.items():
                if self.given(enabling, state) is False:
                    continue
                for after in (self.watched(one, ask) for one in self.successors(state, move, ask)):
                    rivals = alike[self._likeness(after)]
                    # A move that adds nothing is not asked about, which spares an exploration many cases.
                    if not any(self._has_used_no_more(one, after) for one in rivals) and self.holds(
                        enabling, state, ask
                    ):
                        origins[after] = state, move
                        reached.append(after)
                        rivals.append(after)
        return origins

    def least_used(self, states: Iterable[LocalState]) -> frozenset[LocalState]:
        """Leaves out a state that differs from another only in having used more of some `times` or budget."""
        if not self._limits:
            return frozenset(states)
        return frozenset(
            state
            for rivals in self._alike(states).values()
            for state in rivals
            if not any(one != state and self._has_used_no_more(one, state) for one in rivals)
        )

    def _alike(self, states: Iterable[LocalState]) -> dict[LocalState, list[LocalState]]:
        alike: dict[LocalState, list[LocalState]] = defaultdict(list)
        for state in states:
            alike[self._likeness(state)].append(state)
        return alike

    def _likeness(self, state: LocalState) -> LocalState:
        return tuple(state[index] for index in self._others)

    def _has_used_no_more(self, state: LocalState, other: LocalState) -> bool:
        return all(state[index] <= other[index] for index in self._limits)

    def _stepped(self, monitor: Automaton, key: Hashable, state: LocalState, ask: Ask) -> int:
        tests = monitor.tests[key]
        return next(
            target
            for values, target in self._transitions[monitor, state[self.index[monitor.slot]]]
            if all(self.holds(tests[atom], state, ask) is value for atom, value in values.items())
        )

    def _given(self, prop: Prop, state: LocalState) -> Prop:
        """What is left of the proposition in this state."""

        def value_of(leaf: Literal) -> Prop:
            if isinstance(leaf, FactIs) and leaf.fact in self.index:
                return bool(state[self.index[leaf.fact]]) is leaf.value
            if isinstance(leaf, CountReached) and leaf.slot in self.index:
                return (state[self.index[leaf.slot]] >= leaf.amount) is leaf.value
            return leaf

        return substitute(prop, value_of)

    def _listed(self, choices: Sequence[Collection[int]]) -> list[LocalState]:
        self.check_size(math.prod(map(len, choices)))
        return list(product(*choices))

    def check_size(self, states: int) -> None:
        """Raises as a diagram would, if time is up or this many states are too many to hold."""
        self._resources.check()
        if states * _NODES_PER_STATE > self._resources.limits.max_nodes:
            raise MemoryError

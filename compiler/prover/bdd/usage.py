"""The most that a won game's strategy can use of something, such as cost or steps, against any opposition.

`bound` is quick at any size. It counts how often each step can be taken: a step that is only ever taken to make `built`
true is taken once, and once more for each move that can make it false. `exact` is the longest path through the states
that the strategy can reach, where those are few.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import TypeAlias

from ..game import Action, FactIs, GameState, conjuncts
from .games import SymbolicGame
from .graphs import Edges, components
from .traces import confirm

Amount: TypeAlias = Fraction | int | float
Weight: TypeAlias = Callable[[Action], Fraction | int]

_PASSES = 4


class StrategyUsage:
    """Measures one strategy. `max_states` limits the search for an exact answer. No bound is `math.inf`."""

    def __init__(self, game: SymbolicGame, max_states: int) -> None:
        self._game, self._model, self._max_states = game, game.model, max_states

    def bound(self, weight: Weight) -> Amount:
        """At least what the strategy can use, from any state in which it is known to win."""
        return sum(amount * count for step, count in self._counts.items() if (amount := weight(step)))

    def exact(self, weight: Weight) -> Amount | None:
        """What the strategy can use from a start, or None if it reaches too many states."""
        if self._graph is None:
            return None
        following: Edges = {node: [to for _, to in edges] for node, edges in enumerate(self._graph)}
        most: dict[object, Amount] = {}
        for component in components(list(following), following):
            inside, best = set(component), list[Amount]([0])
            for step, to in (edge for node in component for edge in self._graph[int(node)]):
                amount = weight(step) if step else 0
                best.append((math.inf if amount else 0) if to in inside else amount + most[to])
            most |= dict.fromkeys(component, max(best))
        return max(most.values())

    @cached_property
    def _counts(self) -> Mapping[Action, float]:
        """At least how often each step is taken. Every pass lowers the counts, and leaves them sound."""
        game = self._game
        if (layers := game.layer_counts()) is None:
            return dict.fromkeys(game.steps, math.inf)
        counts: dict[Action, float] = {
            move: math.ceil(counter.cap / counter.weight(move.actor, move.task))
            if (counter := move.bounding_counter)
            else math.inf
            for move in game.opposition.moves
        }
        # Between two setbacks or retries, a play takes each layer's step at most once.
        setbacks = math.inf if any(step.fair for step in layers) else sum(filter(math.isfinite, counts.values()))
        counts |= {step: count * (1 + setbacks) for step, count in layers.items()}
        makers = _makers(counts)
        used_up = game.literals_used_up()
        for _ in range(_PASSES):
            for step, literals in used_up.items():
                counts[step] = min([counts[step], *(1 + sum(map(counts.__getitem__, makers[one])) for one in literals)])
        return {step: counts[step] for step in layers}

    @cached_property
    def _graph(self) -> list[list[tuple[Action | None, int]]] | None:
        """For each state, the strategy's step and the opposition's moves (None), with the states that they lead to."""
        model, explicit = self._model, self._game.explicit
        unknown = [fact for fact in model.cone.facts if model.arena.program.facts[fact].initially is None]
        if 2 ** len(unknown) > self._max_states:
            return None
        starts = (dict(zip(unknown, values, strict=True)) for values in product((False, True), repeat=len(unknown)))
        states = list(dict.fromkeys(self._reduced(explicit.start(start)) for start in starts))
        numbers, graph = {state: number for number, state in enumerate(states)}, []
        for state in states:
            graph.append(edges := list[tuple[Action | None, int]]())
            for step, landing in self._edges(state):
                if (number := numbers.setdefault(landing, len(states))) == len(states):
                    states.append(landing)
                if len(states) > self._max_states:
                    return None
                edges.append((step, number))
        return graph

    def _edges(self, state: GameState) -> Iterator[tuple[Action | None, GameState]]:
        explicit = self._game.explicit
        if explicit.at_goal(state):
            return
        step = confirm(self._game.step_in_play(state))
        for action in (step, *(move for move in self._model.opposing if explicit.enabled(state, move))):
            for landing in self._game.landings(state, action):
                yield step if action is step else None, self._reduced(landing)

    def _reduced(self, state: GameState) -> GameState:
        """The state without what can never matter again, such as the `times` of a move that is disabled for good."""
        values = [0] * len(state.slot_values)
        for slot, disabling in self._slots.items():
            if not any((one.fact in state.facts) is not one.value for one in disabling):
                values[slot] = state.slot_values[slot]
        return GameState(state.facts & self._facts, tuple(values))

    @cached_property
    def _facts(self) -> frozenset[str]:
        return frozenset(self._model.cone.facts)

    @cached_property
    def _slots(self) -> Mapping[int, set[FactIs]]:
        """Each slot in play. A counter has the literals that all its readers need and that nothing makes true."""
        actions, cone = (*self._game.steps, *self._model.opposing), self._model.cone
        makers = _makers(dict.fromkeys(actions))
        counters = {counter.slot for action in cone.actions for counter in action.counters}
        monitors = cone.slots.union(monitor.slot for monitor in cone.state_monitors) - counters
        slots: dict[int, set[FactIs]] = {slot: set() for slot in monitors}
        for action in actions:
            needed = {one for one in conjuncts(action.guard) if isinstance(one, FactIs) and one not in makers}
            for slot in (one for one in action.reads if isinstance(one, int)):
                slots[slot] = slots.get(slot, needed) & needed
        return slots


def _makers(actions: Mapping[Action, object]) -> dict[FactIs, list[Action]]:
    """The actions that can make each literal true."""
    makers: dict[FactIs, list[Action]] = defaultdict(list)
    for action in actions:
        capability = action.capability
        for fact in (*capability.sets, *capability.may_set):
            makers[FactIs(fact, True)].append(action)
        for fact in (*capability.clears, *capability.may_clear):
            makers[FactIs(fact, False)].append(action)
    return makers

"""Finds invariants of two literals, such as "not verified, or built", by the Houdini method of guessing and pruning.

Each holds in every start state and is preserved by every action, so it holds in every reachable state. States that
break one can be left out of a search, and they are often what makes a diagram large.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, product

from cc2.compiler.model import FactPlan

from ..game import Action, FactIs, Prop, Variable, all_of, any_of, conjuncts

# Only invariants between facts this near in the order are kept, so that their own diagram stays small.
_MAX_DISTANCE = 6
_MAX_FACTS = 8

_Invariant = tuple[FactIs, FactIs]


def two_literal_invariants(
    actions: Sequence[Action], facts: Mapping[str, FactPlan], position: Mapping[Variable, int]
) -> Prop:
    """Guesses each clause over two facts that one action touches, then drops those that an action can break."""
    invariants: dict[_Invariant, None] = {}
    for action in actions:
        touched = sorted(one for one in {*action.reads, *action.changes} if isinstance(one, str) and one in position)
        for one, other in combinations(touched, 2) if len(touched) <= _MAX_FACTS else ():
            if abs(position[one] - position[other]) <= _MAX_DISTANCE:
                for first, second in product((False, True), repeat=2):
                    if facts[one].initially is first or facts[other].initially is second:
                        invariants[FactIs(one, first), FactIs(other, second)] = None
    while broken := _broken(actions, invariants):
        invariants = {invariant: None for invariant in invariants if invariant not in broken}
    return all_of(map(any_of, invariants))


def _broken(actions: Sequence[Action], invariants: Mapping[_Invariant, None]) -> set[_Invariant]:
    # For each literal, what the invariants imply when it holds.
    otherwise: dict[FactIs, dict[FactIs, _Invariant]] = defaultdict(dict)
    for invariant in invariants:
        for side, rest in (invariant, invariant[::-1]):
            otherwise[FactIs(side.fact, not side.value)][rest] = invariant
    broken = set()
    for action in actions:
        capability = action.capability
        made = {FactIs(fact, value) for fact, value in capability.certain.items()}
        perhaps = made.union(
            (FactIs(one, True) for one in capability.may_set), (FactIs(one, False) for one in capability.may_clear)
        )
        required = {leaf for leaf in conjuncts(action.guard) if isinstance(leaf, FactIs)}
        before = required.union(*(otherwise.get(leaf, ()) for leaf in required))
        for change in perhaps:
            for rest, invariant in otherwise.get(change, {}).items():
                if rest not in made and (rest not in before or FactIs(rest.fact, not rest.value) in perhaps):
                    broken.add(invariant)
    return broken

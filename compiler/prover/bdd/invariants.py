"""Simple laws that every reachable state obeys, such as "verified only if built".

States that break them can be left out of a search, and those are often what makes a diagram large.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, product

from cc2.compiler.model.plans import FactPlan

from ..game.actions import Action
from ..game.propositions import FactIs, Prop, Variable, all_of, any_of, conjuncts

# Only laws between facts this near in the order are kept, so that their own diagram stays small.
_FARTHEST = 6
_MOST_FACTS = 8

_Invariant = tuple[FactIs, FactIs]


def two_literal_invariants(
    actions: Sequence[Action], facts: Mapping[str, FactPlan], position: Mapping[Variable, int]
) -> Prop:
    """Supposes every "this or that" between facts that one action touches, then drops those that a move can break."""
    laws: dict[_Invariant, None] = {}
    for action in actions:
        touched = sorted(one for one in {*action.reads, *action.changes} if isinstance(one, str) and one in position)
        for one, other in combinations(touched, 2) if len(touched) <= _MOST_FACTS else ():
            if abs(position[one] - position[other]) <= _FARTHEST:
                for first, second in product((False, True), repeat=2):
                    if facts[one].initially is first or facts[other].initially is second:
                        laws[FactIs(one, first), FactIs(other, second)] = None
    while broken := _broken(actions, laws):
        laws = {law: None for law in laws if law not in broken}
    return all_of(map(any_of, laws))


def _broken(actions: Sequence[Action], laws: Mapping[_Invariant, None]) -> set[_Invariant]:
    # What a law still asks for where one of its sides is false.
    otherwise: dict[FactIs, dict[FactIs, _Invariant]] = defaultdict(dict)
    for law in laws:
        for side, rest in (law, law[::-1]):
            otherwise[FactIs(side.fact, not side.value)][rest] = law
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
            for rest, law in otherwise.get(change, {}).items():
                if rest not in made and (rest not in before or FactIs(rest.fact, not rest.value) in perhaps):
                    broken.add(law)
    return broken

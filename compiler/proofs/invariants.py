"""Simple laws that every reachable state obeys, such as "verified only if built".

States that break them can be left out of a search, and those are often what makes a diagram large.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, product

from ..model.plans import FactPlan
from .actions import Action
from .logic import Is, Prop, Variable, all_of, any_of, conjuncts

# Only laws between facts this near in the order are kept, so that their own diagram stays small.
_FARTHEST = 6
_MOST_FACTS = 8

_Law = tuple[Is, Is]


def pair_laws(actions: Sequence[Action], facts: Mapping[str, FactPlan], position: Mapping[Variable, int]) -> Prop:
    """Supposes every "this or that" between facts that one action touches, then drops those that a move can break."""
    laws: dict[_Law, None] = {}
    for action in actions:
        touched = sorted(one for one in {*action.reads, *action.changes} if isinstance(one, str) and one in position)
        for one, other in combinations(touched, 2) if len(touched) <= _MOST_FACTS else ():
            if abs(position[one] - position[other]) <= _FARTHEST:
                for first, second in product((False, True), repeat=2):
                    if facts[one].initially is first or facts[other].initially is second:
                        laws[Is(one, first), Is(other, second)] = None
    while broken := _broken(actions, laws):
        laws = {law: None for law in laws if law not in broken}
    return all_of(map(any_of, laws))


def _broken(actions: Sequence[Action], laws: Mapping[_Law, None]) -> set[_Law]:
    # What a law still asks for where one of its sides is false.
    otherwise: dict[Is, dict[Is, _Law]] = defaultdict(dict)
    for law in laws:
        for side, rest in (law, law[::-1]):
            otherwise[Is(side.fact, not side.value)][rest] = law
    broken = set()
    for action in actions:
        capability = action.capability
        made = {Is(fact, value) for fact, value in capability.certain.items()}
        perhaps = made.union(
            (Is(one, True) for one in capability.may_set), (Is(one, False) for one in capability.may_clear)
        )
        required = {leaf for leaf in conjuncts(action.guard) if isinstance(leaf, Is)}
        before = required.union(*(otherwise.get(leaf, ()) for leaf in required))
        for change in perhaps:
            for rest, law in otherwise.get(change, {}).items():
                if rest not in made and (rest not in before or Is(rest.fact, not rest.value) in perhaps):
                    broken.add(law)
    return broken

"""Rewrites a condition on single states as one on the members' set of states, one independent group at a time.

certainly(built and not faulty)    built, and the group of `faulty` has no state with it
certainly(a or b)                  where the two are in different groups: certainly(a) or certainly(b)
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..game import (
    Junction,
    Literal,
    Prop,
    Variable,
    all_of,
    any_of,
    conjuncts,
    connected,
    literals,
    negate,
    substitute,
    variables,
)
from .groups import Group


class Quantifier:
    """Quantifies over the sets as they are just after a seen move or, if `grown`, once silent moves have followed."""

    def __init__(self, group_of: Mapping[Variable, Group], check: Callable[[], None], *, grown: bool) -> None:
        self._group_of, self._check, self._grown = group_of, check, grown

    def certainly(self, prop: Prop) -> Prop:
        """Where it holds in every state."""
        return negate(self.possibly(negate(prop))) if self._groups_in(prop) else prop

    def possibly(self, prop: Prop) -> Prop:
        """Where it holds in some state."""
        self._check()
        if not (groups := self._groups_in(prop)):
            return prop
        if self._is_local(prop):
            return groups[0].possibly(prop, grown=self._grown)
        if isinstance(prop, Junction) and not prop.every:
            return any_of(map(self.possibly, prop.parts))
        independent = connected(conjuncts(prop), self._groups_in)
        if len(independent) > 1:
            return all_of(self.possibly(all_of(parts)) for parts in independent)
        local = [part for part in conjuncts(prop) if self._is_local(part)]
        mixed = all_of(part for part in conjuncts(prop) if not self._is_local(part))
        leaf = next(leaf for leaf in literals(mixed) if self._is_local(leaf))
        return any_of(
            self.possibly(all_of([*local, case, _assuming(mixed, case)]))
            for case in (leaf, replace(leaf, value=not leaf.value))
        )

    def _groups_in(self, prop: Prop) -> list[Group]:
        return list(dict.fromkeys(self._group_of[one] for one in variables(prop) if one in self._group_of))

    def _is_local(self, prop: Prop) -> bool:
        """Whether it reads one group and nothing else."""
        found = {self._group_of.get(one) for one in variables(prop)}
        return len(found) == 1 and None not in found


def _assuming(prop: Prop, true: Literal) -> Prop:
    false = negate(true)
    return substitute(prop, lambda leaf: leaf == true or (leaf != false and leaf))

"""Chooses the BDD variable order, on which the size of every diagram depends. Any order gives the same verdict.

Widely used variables come first. The other facts follow the strongly connected components of the graph of what each
capability reads and writes, causes first, with facts that are written or tested together kept close. Counters and
monitors follow the facts that they go with.

For services that are each built, then verified, under one lock, this gives `lock, built1, verified1, built2, verified2,
…`. Diagrams then grow linearly, where all the `built` facts before all the `verified` ones would make them exponential.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..game import Action, Junction, Prop, Variable, variables
from .graphs import Edges, arrange

_MAX_GROUP_SIZE = 6
_MIN_WIDE_USES = 8
_MAX_WIDE = 8


@dataclass(frozen=True)
class VariableOrder:
    """The position of each variable. `wide` holds the widely used ones, which come first."""

    position: Mapping[Variable, int]
    wide: frozenset[Variable]

    def depth(self, action: Action) -> int:
        """The last position among the facts that the action changes."""
        return max((self.position[fact] for fact in action.changes if fact in self.position), default=-1)


def order_variables(
    facts: Collection[str],
    actions: Sequence[Action],
    formulas: Iterable[Prop],
    anchors: Mapping[int, Sequence[Variable]],
) -> VariableOrder:
    """`anchors` gives each slot the facts that it should follow."""
    used: list[Variable] = [*anchors, *facts]
    wide = _widely_used(used, actions)
    narrow: dict[Variable, None] = dict.fromkeys(sorted(set(facts).difference(wide), key=_naturally))
    groups = [
        *(action.changes for action in actions),
        *anchors.values(),
        *(group for prop in (*formulas, *(action.guard for action in actions)) for group in _tested_together(prop)),
    ]
    # In these graphs a number stands for an action.
    graphs = (_causes(actions, progress_only=False), _causes(actions, progress_only=True))
    arranged = arrange([*narrow, *range(len(actions))], graphs, _partners(groups, narrow))
    place: dict[Variable, float] = {node: index for index, node in enumerate(arranged) if isinstance(node, str)}
    for slot, followed in anchors.items():
        place[slot] = max((place[fact] for fact in followed if fact in narrow), default=-1) + 0.5
    ordered = dict.fromkeys((*wide, *sorted(place, key=place.__getitem__)))
    return VariableOrder({variable: index for index, variable in enumerate(ordered)}, frozenset(wide))


def _widely_used(used: Sequence[Variable], actions: Sequence[Action]) -> list[Variable]:
    """The variables that unusually many actions touch, and the few used only along with them, as in a lock."""
    known = set(used)
    touched = [known.intersection((*action.reads, *action.writes)) for action in actions]
    uses = Counter(variable for each in touched for variable in each)
    typical = sorted(uses.values())[len(uses) // 2] if uses else 0
    wide = {one for one in used if uses[one] > max(_MIN_WIDE_USES, 4 * typical)}
    if len(wide) > _MAX_WIDE:
        wide.clear()
    wide |= {one for one in used if uses[one] > max(_MIN_WIDE_USES, 1.5 * math.sqrt(len(actions)))}
    apart = (each - wide for each in touched if len(each - wide) > 1 or wide.isdisjoint(each))
    if len(auxiliary := set(uses).difference(wide, *apart)) <= _MAX_WIDE:
        wide |= auxiliary
    return [one for one in used if one in wide]


def _causes(actions: Sequence[Action], *, progress_only: bool) -> Edges:
    """`progress_only` leaves out the moves that undo things, which is what closes most cycles."""
    causes: dict[Variable, list[Variable]] = defaultdict(list)
    for index, action in enumerate(actions):
        if progress_only and action.opposing:
            continue
        causes[index] = [fact for fact in action.reads if isinstance(fact, str)]
        for fact in action.changes:
            if not progress_only or fact in action.capability.sets or fact in action.capability.may_set:
                causes[fact].append(index)
    return causes


def _tested_together(prop: Prop) -> Iterator[Sequence[Variable]]:
    """The facts of each small disjunction, or small part of a large one. A conjunction is small in any order."""
    if isinstance(prop, Junction):
        for part in prop.parts if prop.every or len(variables(prop)) > _MAX_GROUP_SIZE else (prop,):
            mentioned = variables(part)
            if len(mentioned) <= _MAX_GROUP_SIZE:
                yield mentioned
            else:
                yield from _tested_together(part)


def _partners(groups: Iterable[Sequence[Variable]], facts: Collection[Variable]) -> Edges:
    partners: dict[Variable, list[Variable]] = defaultdict(list)
    for group in groups:
        members = [fact for fact in group if fact in facts]
        if len(members) <= _MAX_GROUP_SIZE:
            for fact in members:
                partners[fact] += members
    return partners


def _naturally(name: str) -> list[tuple[int, str]]:
    """Puts `build2` before `build10`."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", name))]

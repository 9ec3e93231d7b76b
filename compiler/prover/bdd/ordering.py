"""The order of the variables, on which the size of every diagram depends.

Widely used variables come first. The other facts follow the strongly connected components of the graph of what each
capability reads and writes, causes first, with facts that are written or tested together kept close. Counters and
monitors stand beside the facts that they go with.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..game.actions import Action
from ..game.propositions import Junction, Prop, Variable, variables
from .graphs import Edges, arrange

_LARGEST_TIE = 6
_OFTEN = 8
_MOST_ON_TOP = 8


@dataclass(frozen=True)
class VariableOrder:
    position: Mapping[Variable, int]
    wide: frozenset[Variable]

    def depth(self, action: Action) -> int:
        """How far down the action's effects reach."""
        return max((self.position[fact] for fact in action.changes if fact in self.position), default=-1)


def order_variables(
    facts: Collection[str],
    actions: Sequence[Action],
    formulas: Iterable[Prop],
    anchors: Mapping[int, Sequence[Variable]],
) -> VariableOrder:
    """`anchors` gives each slot the facts that it should follow."""
    in_play: list[Variable] = [*anchors, *facts]
    wide = _widely_used(in_play, actions)
    narrow: dict[Variable, None] = dict.fromkeys(sorted(set(facts).difference(wide), key=_naturally))
    ties = [
        *(action.changes for action in actions),
        *anchors.values(),
        *(tie for prop in (*formulas, *(action.guard for action in actions)) for tie in _tied(prop)),
    ]
    # In these graphs a number stands for an action.
    graphs = (_causes(actions, progress_only=False), _causes(actions, progress_only=True))
    arranged = arrange([*narrow, *range(len(actions))], graphs, _partners(ties, narrow))
    place: dict[Variable, float] = {node: index for index, node in enumerate(arranged) if isinstance(node, str)}
    for slot, followed in anchors.items():
        place[slot] = max((place[fact] for fact in followed if fact in narrow), default=-1) + 0.5
    ordered = dict.fromkeys((*wide, *sorted(place, key=place.__getitem__)))
    return VariableOrder({variable: index for index, variable in enumerate(ordered)}, frozenset(wide))


def _widely_used(in_play: Sequence[Variable], actions: Sequence[Action]) -> list[Variable]:
    """Those that far more actions touch than the others, and the few that serve only to work those, as in a lock."""
    known = set(in_play)
    touched = [known.intersection((*action.reads, *action.writes)) for action in actions]
    uses = Counter(variable for each in touched for variable in each)
    typical = sorted(uses.values())[len(uses) // 2] if uses else 0
    wide = {one for one in in_play if uses[one] > max(_OFTEN, 4 * typical)}
    if len(wide) > _MOST_ON_TOP:
        wide.clear()
    wide |= {one for one in in_play if uses[one] > max(_OFTEN, 1.5 * math.sqrt(len(actions)))}
    apart = (each - wide for each in touched if len(each - wide) > 1 or wide.isdisjoint(each))
    if len(serving := set(uses).difference(wide, *apart)) <= _MOST_ON_TOP:
        wide |= serving
    return [one for one in in_play if one in wide]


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


def _tied(prop: Prop) -> Iterator[Sequence[Variable]]:
    """The facts of each small disjunction, or small part of a large one. A conjunction is small in any order."""
    if isinstance(prop, Junction):
        for part in prop.parts if prop.every or len(variables(prop)) > _LARGEST_TIE else (prop,):
            mentioned = variables(part)
            if len(mentioned) <= _LARGEST_TIE:
                yield mentioned
            else:
                yield from _tied(part)


def _partners(ties: Iterable[Sequence[Variable]], facts: Collection[Variable]) -> Edges:
    partners: dict[Variable, list[Variable]] = defaultdict(list)
    for tie in ties:
        tied = [fact for fact in tie if fact in facts]
        if len(tied) <= _LARGEST_TIE:
            for fact in tied:
                partners[fact] += tied
    return partners


def _naturally(name: str) -> list[tuple[int, str]]:
    """Puts `build2` before `build10`."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", name))]

"""Lists the transitions of one group that a play could take, so that diagrams can be built of them.

Most sets of states come only of moves in an order that no play has. So the search also follows a few of the visible
facts around the group, and takes every other condition to go either way. It finds all that a play can reach, and some
more. What it leaves out behaves arbitrarily in the diagrams, which no play can notice.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, partial
from itertools import product
from typing import NamedTuple, TypeAlias

from ..game import ANY_MOVE, Action, FactIs, Literal, Prop, SlotIn, Transition, negate, restrict, substitute, variables
from .local import Ask

# A set's number, and which of the followed facts are true.
Node: TypeAlias = tuple[int, frozenset[str]]
_Answers: TypeAlias = tuple[tuple[Prop, bool], ...]

_MAX_FOLLOWED = 6


class _Outline(NamedTuple):
    """A move as far as the group and the followed facts can tell. `update` is the key of what it does to the group."""

    guard: Prop
    outcomes: tuple[tuple[tuple[str, bool], ...], ...]
    update: Hashable


class Surroundings:
    """The visible facts that are followed along with one group, and the moves that affect either.

    `updates` has the moves that touch the group, `reads` what its transitions read, and `writers` each fact's moves.
    """

    def __init__(
        self,
        slot: int,
        reads: Iterable[str],
        updates: Mapping[Action, Hashable],
        writers: Mapping[str, Sequence[Action]],
    ) -> None:
        self._slot = slot
        guarding = (one for action in updates for one in variables(action.guard) if isinstance(one, str))
        self.facts = frozenset([one for one in dict.fromkeys((*reads, *guarding)) if one in writers][:_MAX_FOLLOWED])
        moves = dict.fromkeys((*updates, *(move for fact in sorted(self.facts) for move in writers[fact])))
        waiting = _Outline(True, ((),), None)
        self._outlines = list(dict.fromkeys([waiting, *(self._outline(one, updates.get(one)) for one in moves)]))

    def moves(self, number: int, true: frozenset[str]) -> Iterator[tuple[Hashable, frozenset[str]]]:
        """The update and the facts after it, of each outcome of each move that may be enabled."""

        def value_of(leaf: Literal) -> bool:
            found = (
                number in leaf.values if isinstance(leaf, SlotIn) else isinstance(leaf, FactIs) and leaf.fact in true
            )
            return found is leaf.value

        for guard, outcomes, update in self._outlines:
            for outcome in outcomes if substitute(guard, value_of) else ():
                yield update, true.difference(dict(outcome)).union(fact for fact, value in outcome if value)

    def _outline(self, action: Action, update: Hashable) -> _Outline:
        def if_followed(leaf: Literal) -> Prop:
            followed = leaf.fact in self.facts if isinstance(leaf, FactIs) else leaf.slot == self._slot
            return leaf if followed else True

        capability, ways = action.capability, list[list[tuple[str, bool] | None]]()
        for fact in sorted(self.facts.intersection(action.changes)):
            values = [True] * (fact in capability.may_set) + [False] * (fact in capability.may_clear)
            ways.append([None, *((fact, one) for one in values)] if values else [(fact, capability.certain[fact])])
        outcomes = tuple(tuple(filter(None, outcome)) for outcome in product(*ways))
        return _Outline(substitute(action.guard, if_followed), outcomes, update)


class Exploration:
    """The search. `advance` gives the set after one step of a set, and `check` is told how much has been found."""

    def __init__(
        self, around: Surroundings, advance: Callable[[int, Hashable, Ask], int], check: Callable[[int], None]
    ) -> None:
        self._around, self._advance, self._check = around, advance, check
        self.transitions: dict[Hashable, list[Transition]] = defaultdict(list)
        self.reached: set[Node] = set()
        self._outcome, self._targets = cache(self._try), cache(self._find_targets)
        self._tried = 0

    def search(self, seeds: Set[Node]) -> None:
        """Each seed is where a move, or the start, has yet to take its second step."""
        pending = sorted(seeds, key=lambda node: (node[0], sorted(node[1])))
        for before, true in pending:
            for number in self._targets(before, ANY_MOVE, true):
                if (number, true) not in self.reached:
                    self.reached.add((number, true))
                    self._check(len(self.reached) + self._tried)
                    for update, after in self._around.moves(number, true):
                        pending += (
                            (one, after) for one in (self._targets(number, update, after) if update else [number])
                        )

    def _find_targets(self, source: int, key: Hashable, true: frozenset[str]) -> list[int]:
        values = {fact: fact in true for fact in self._around.facts}
        targets, pending = [], list[_Answers]([()])
        while pending:
            answers = pending.pop()
            if isinstance(found := self._outcome(source, key, answers), _Unanswered):
                settled = restrict(found.question, values)
                ways = [settled] if isinstance(settled, bool) else [False, True]
                pending += ((*answers, (found.question, value)) for value in ways)
            else:
                targets.append(found)
        return targets

    def _try(self, source: int, key: Hashable, answers: _Answers) -> "int | _Unanswered":
        """The set that follows on these answers, or the next question that it depends on."""
        self._tried += 1
        self._check(len(self.reached) + self._tried)
        known = dict[Hashable, bool](answers)
        try:
            target = self._advance(source, key, partial(_answer, known))
        except _Unanswered as unanswered:
            return unanswered.with_traceback(None)
        self.transitions[key].append((source, known, target))
        return target


class _Unanswered(Exception):
    def __init__(self, question: Prop) -> None:
        self.question = question


def _answer(answers: Mapping[Hashable, bool], question: Prop) -> bool:
    def known(prop: Prop) -> Prop:
        if prop in answers:
            return answers[prop]
        return not answers[opposite] if (opposite := negate(prop)) in answers else prop

    if isinstance(answer := known(question), bool) or isinstance(answer := substitute(question, known), bool):
        return answer
    raise _Unanswered(question)

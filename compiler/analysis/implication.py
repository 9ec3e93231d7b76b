"""Decides whether some shields or floors forbid every run that another one forbids.

Input: the premises and one goal conjunct. Output: None, which is a proof, or a confirmed witness, or `Undecided`. It
tries syntactic entailment first, so an unchanged or plainly tightened floor never loads z3. Then it runs
`smt/trace_search.py` on the premises that can matter.

`args.n <= 100` implies `args.n <= 500` by its form. The converse goes to the solver, which finds a call with `n: 101`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..semantics import facts_in, uncertain_facts
from .bounds import SizeBound, bounds_for
from .conjuncts import Conjunct
from .limits import Undecided
from .normal_form import entails_syntactically
from .witnesses import Witness

if TYPE_CHECKING:
    from .smt import TraceSearch

_NEAREST_TRIED_FIRST = 3
_MAX_UNFILTERED_PREMISES = 24


@dataclass(frozen=True)
class Premises:
    """The conjuncts that are assumed to hold.

    Facts outside `maybe_unknown` are taken to be true or false, and those outside `private` to be known to all.
    """

    conjuncts: Sequence[Conjunct]
    maybe_unknown: Collection[str]
    private: Collection[str]
    # Real tools, which an example names in preference to `any_other_tool`.
    tools: Collection[str] = ()
    # By tool, the types that its arguments are taken to have.
    types: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Those that were there before the change. An example need not pass them, if none can be built that does.
    unchanged: Collection[Conjunct] = ()

    @cached_property
    def _conjunct_set(self) -> frozenset[Conjunct]:
        return frozenset(self.conjuncts)

    def implies_syntactically(self, goal: Conjunct) -> bool:
        return goal in self._conjunct_set or implied_syntactically(goal, self._nearest(goal))

    def counterexample(self, goal: Conjunct, *, ends: bool = True) -> Witness | None:
        """A run that the goal forbids and the premises allow. None proves there is none. Raises `Undecided`."""
        if self.implies_syntactically(goal):
            return None
        from .smt import TraceSearch

        def search(premises: Sequence[Conjunct], bound: SizeBound | None = None) -> TraceSearch:
            maybe_unknown = set(self.maybe_unknown).union(
                *(uncertain_facts(each.condition) for each in (goal, *premises))
            )
            return TraceSearch(
                goal,
                premises,
                ends=ends,
                maybe_unknown=maybe_unknown,
                private=self.private,
                tools=self.tools,
                types=self.types,
                bound=bound,
            )

        relevant, nearest = self._relevant(goal), self._nearest(goal)[:_NEAREST_TRIED_FIRST]
        with suppress(Undecided):
            if len(relevant) > _MAX_UNFILTERED_PREMISES and search(nearest).proves():
                return None
        try:
            return _witness(goal, relevant, search)
        except Undecided:
            if (changed := [each for each in relevant if each not in self.unchanged]) == relevant:
                raise
        if (witness := _witness(goal, changed, search)) is None:
            return None
        from .smt import stops

        return replace(witness, provided=tuple({each.clause: None for each in relevant if stops(each, witness)}))

    def _nearest(self, goal: Conjunct) -> list[Conjunct]:
        near = (each for each in self.conjuncts if not each.subjects.isdisjoint(goal.subjects) and each.overlaps(goal))
        return sorted(near, key=lambda each: len(each.subjects ^ goal.subjects))

    def _relevant(self, goal: Conjunct) -> list[Conjunct]:
        """The premises that can affect the goal.

        Leaving one out can turn a proof into a refusal, but never the reverse.
        """
        if len(self.conjuncts) <= _MAX_UNFILTERED_PREMISES:
            stateless = goal.invariant is not None and all(each.invariant is not None for each in self.conjuncts)
            return [each for each in self.conjuncts if not stateless or each.overlaps(goal)]
        candidates, reached = [each for each in self.conjuncts if each.overlaps(goal)], set(goal.subjects)
        while more := [each for each in candidates if each.subjects & reached and each.subjects - reached]:
            reached.update(*(each.subjects for each in more))
        return [each for each in candidates if each.subjects <= reached]


def implied_syntactically(goal: Conjunct, premises: Sequence[Conjunct]) -> bool:
    """Whether the goal follows by the form alone. True is a proof; False means that a solver is needed."""
    if goal in premises:
        return True
    if goal.normal is None:
        return False
    uncovered = goal.on
    for premise in premises:
        if premise.normal is None or (goal.every_state and not premise.every_state):
            continue
        if not entails_syntactically(premise.normal, goal.normal):
            continue
        if premise.on is None or (uncovered is not None and not (uncovered := uncovered - premise.on)):
            return True
    return False


def _witness(
    goal: Conjunct,
    premises: Sequence[Conjunct],
    search: Callable[[Sequence[Conjunct], SizeBound | None], "TraceSearch"],
) -> Witness | None:
    *bounds, _ = bounds_for(each.condition for each in (goal, *premises))
    with suppress(Undecided):
        if bounds and search(premises, None).proves():
            return None
    for bound in bounds:
        with suppress(Undecided):
            if witness := search(premises, bound).witness():
                return _brief(witness, goal)
    witness = search(premises, None).witness()
    return witness and _brief(witness, goal)


def _brief(witness: Witness, goal: Conjunct) -> Witness:
    """Leaves out the false facts that the goal does not read, and a start that it does not see."""
    own, steps = facts_in(goal.condition), list(witness.steps)
    for index, step in enumerate(steps):
        facts = {name: value for name, value in step.facts.items() if name in own or value is not False}
        steps[index] = replace(step, facts=facts if index or goal.every_state else {})
    return replace(witness, steps=tuple(steps))

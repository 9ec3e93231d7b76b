"""Whether some shields or floors forbid all that another does."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..model import expressions as ex
from .conjuncts import Conjunct
from .limits import Undecided
from .normal_form import entails_syntactically
from .witnesses import Evaluate, Witness

_LIKELIEST = 3
_FEW_ENOUGH_TO_SHOW = 24


@dataclass(frozen=True)
class Premises:
    """Facts outside `maybe_unknown` are taken to be true or false, and those outside `private` to be known to all."""

    demands: Sequence[Conjunct]
    maybe_unknown: Collection[str]
    private: Collection[str]
    evaluate: Evaluate
    # Tools that an example should rather name than an imaginary one.
    tools: Collection[str] = ()
    # By tool, the types that its arguments are taken to have.
    types: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @cached_property
    def _given(self) -> frozenset[Conjunct]:
        return frozenset(self.demands)

    def plainly_implies(self, goal: Conjunct) -> bool:
        return goal in self._given or implied_syntactically(goal, self._nearest(goal))

    def counterexample(self, goal: Conjunct, *, ends: bool = True) -> Witness | None:
        """A run that the goal forbids and the premises allow. None proves there is none. Raises `Undecided`."""
        if self.plainly_implies(goal):
            return None
        from .smt.trace_search import TraceSearch

        def search(premises: Sequence[Conjunct]) -> TraceSearch:
            doubted = (part for each in (goal, *premises) for part in ex.walk(each.condition))
            maybe_unknown = set(self.maybe_unknown).union(
                *(ex.facts_in(p) for p in doubted if isinstance(p, ex.Knows | ex.Belief))
            )
            return TraceSearch(
                goal,
                premises,
                ends=ends,
                maybe_unknown=maybe_unknown,
                private=self.private,
                tools=self.tools,
                types=self.types,
            )

        relevant = self._relevant(goal)
        if len(relevant) > _FEW_ENOUGH_TO_SHOW:
            try:
                if search(self._nearest(goal)[:_LIKELIEST]).proves():
                    return None
            except Undecided:
                pass
        witness = search(relevant).witness(self.evaluate)
        return witness and _brief(witness, goal)

    def _nearest(self, goal: Conjunct) -> list[Conjunct]:
        near = (each for each in self.demands if not each.subjects.isdisjoint(goal.subjects) and each.overlaps(goal))
        return sorted(near, key=lambda each: len(each.subjects ^ goal.subjects))

    def _relevant(self, goal: Conjunct) -> list[Conjunct]:
        """Leaving a premise out can only turn a proof into a refusal, never the reverse."""
        if len(self.demands) <= _FEW_ENOUGH_TO_SHOW:
            timeless = goal.invariant is not None and all(each.invariant is not None for each in self.demands)
            return [each for each in self.demands if not timeless or each.overlaps(goal)]
        candidates, reached = [each for each in self.demands if each.overlaps(goal)], set(goal.subjects)
        while more := [each for each in candidates if each.subjects & reached and each.subjects - reached]:
            reached.update(*(each.subjects for each in more))
        return [each for each in candidates if each.subjects <= reached]


def implied_syntactically(goal: Conjunct, premises: Sequence[Conjunct]) -> bool:
    """True is a proof. False says only that a solver is needed."""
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


def _brief(witness: Witness, goal: Conjunct) -> Witness:
    """Leaves out the false facts that the goal does not read, and a start that it does not see."""
    own, moments = ex.facts_in(goal.condition), list(witness.moments)
    for index, moment in enumerate(moments):
        facts = {name: value for name, value in moment.facts.items() if name in own or value is not False}
        moments[index] = replace(moment, facts=facts if index or goal.every_state else {})
    return replace(witness, moments=tuple(moments))

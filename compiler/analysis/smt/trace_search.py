"""Searches the product of monitors for a run that breaks one demand while it keeps the others.

Each step's data is taken to be independent of the other steps'. That allows more runs than there are, so finding
none is a proof. A monitor also sees calls that its gate never judged, made by another agent on the thread or under an
earlier revision, so a premise on calls can stop only the last step of a run.
"""

from collections import deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from cc2.arith import temporal
from cc2.arith.temporal import FALSE, Formula
from cc2.compiler.semantics.formulas import Leaf, leaves

from ..conjuncts import Conjunct, tools_named
from ..limits import MAX_KINDS_OF_STEP, MAX_MONITOR_STEPS, Undecided
from ..witnesses import Evaluate, Witness, WitnessStep
from .solver import Term, all_of, any_of, implies, not_
from .symbolic_step import SymbolicStep
from .values import SMALL

# What one monitor makes of a step: the leaves that hold, or None when it does not see the step.
_View: TypeAlias = frozenset[Hashable] | None
_Residuals: TypeAlias = tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class _Letter:
    """A kind of step, as the monitors tell steps apart. `pinned` holds for exactly the steps of this kind.

    `denied` is set when a premise that judges each call afresh stops the step.
    """

    is_call: bool
    denied: bool
    views: tuple[_View, ...]
    pinned: Term


class TraceSearch:
    """With `ends`, a run that ends with the goal unmet and every premise met breaks it too."""

    def __init__(
        self,
        goal: Conjunct,
        premises: Sequence[Conjunct],
        *,
        ends: bool,
        maybe_unknown: Collection[str],
        private: Collection[str],
        tools: Collection[str],
        types: Mapping[str, Mapping[str, str]],
    ) -> None:
        self._goal, self._premises, self._ends = goal, premises, ends
        named = {tool for each in (goal, *premises) for tool in (*tools_named(each.condition), *(each.on or ()))}
        step = self._step = SymbolicStep({*named, *tools}, maybe_unknown=maybe_unknown, private=private)
        self._timed = [premise for premise in premises if premise.invariant is None]
        self._leaves = {demand: self._leaf_terms(demand) for demand in (goal, *self._timed)}
        self._passes: Term = True
        timeless = goal.invariant is not None and not self._timed
        for premise in premises:
            if premise.invariant is not None:
                holds = implies(step.seen_by(premise), step.state.truth(premise.invariant).true)
                if timeless or premise.every_state:
                    step.solver.require(holds)
                else:
                    self._passes = all_of(self._passes, holds)
        step.context.values.instantiate_quantifiers()
        step.require_types(types)
        self._effort = self._kinds = 0

    def proves(self) -> bool:
        """Whether the premises, all taken at once, leave no such run."""
        return self._shortest([self._goal, *self._timed]) is None

    def witness(self, evaluate: Evaluate) -> Witness | None:
        """None is a proof. A temporal premise joins the product only once it has ruled out a run."""
        watched = [self._goal]
        while (found := self._shortest(watched)) is not None:
            letters, ends = found
            spare = [premise for premise in self._timed if premise not in watched[1:]]
            witness = Witness(tuple(self._moment(letter, spare) for letter in letters), ends)
            objecting = [premise for premise in self._premises if _stops(premise, witness, evaluate)]
            if not objecting and violates(self._goal, witness, evaluate):
                return self._attributed(witness, evaluate)
            objecting = [premise for premise in objecting if premise in spare]
            if not objecting:
                raise Undecided("the solver's example was not borne out by the gate")
            watched.append(max(objecting, key=lambda premise: len(premise.subjects & self._goal.subjects)))
        return None

    def _attributed(self, witness: Witness, evaluate: Evaluate) -> Witness:
        """Marks the calls that the premises would have stopped, which must have been another agent's."""
        moments = list(witness.moments)
        for index, moment in enumerate(moments):
            if any(_stops(premise, Witness(witness.moments[: index + 1]), evaluate) for premise in self._premises):
                moments[index] = replace(moment, by_another=True)
        return replace(witness, moments=tuple(moments))

    def _leaf_terms(self, demand: Conjunct) -> dict[Leaf, Term]:
        truths = {leaf: self._step.state.truth(leaf.condition) for leaf in leaves(demand.formula)}
        return {leaf: truth.true if leaf.wanted else not_(truth.false) for leaf, truth in truths.items()}

    def _moment(self, letter: _Letter, spare: Sequence[Conjunct]) -> WitnessStep:
        kept = (term if leaf.wanted else not_(term) for each in spare for leaf, term in self._leaves[each].items())
        solution = self._step.solver.solve_readably(letter.pinned, preferences=[(SMALL, term) for term in kept])
        assert solution is not None
        return self._step.moment(solution)

    def _letters(self, watched: Sequence[Conjunct]) -> Iterator[_Letter]:
        step = self._step
        seen, unlisted = [step.seen_by(demand) for demand in watched], step.solver.new_bool()
        while self._kinds < MAX_KINDS_OF_STEP:
            self._kinds += 1
            if (solution := step.solver.solve(unlisted)) is None:
                return
            terms, views = [step.is_call, self._passes, *seen], list[_View]()
            for demand, sees in zip(watched, seen, strict=True):
                mine = self._leaves[demand]
                if solution.holds(sees):
                    terms += mine.values()
                    views.append(frozenset(leaf for leaf, term in mine.items() if solution.holds(term)))
                else:
                    views.append(None)
            pinned = all_of(*(term if solution.holds(term) else not_(term) for term in terms))
            step.solver.require(any_of(not_(unlisted), not_(pinned)))
            yield _Letter(solution.holds(step.is_call), not solution.holds(self._passes), tuple(views), pinned)
        raise Undecided(f"the floors tell more than {MAX_KINDS_OF_STEP} kinds of step apart")

    def _shortest(self, watched: Sequence[Conjunct]) -> tuple[list[_Letter], bool] | None:
        """A shortest run in which the first monitor fails and no other objects, and whether it fails only by ending."""
        letters = sorted(self._letters(watched), key=lambda letter: (letter.denied, not letter.is_call))
        starts = [letter for letter in letters if not letter.is_call]
        known: dict[tuple[Formula, _View], Formula] = {}
        reached: set[_Residuals] = set()
        queue = deque([(tuple(demand.formula for demand in watched), list[_Letter]())])
        while queue:
            before, path = queue.popleft()
            for letter in letters if path else starts:
                after = tuple(self._progress(pair, known) for pair in zip(before, letter.views, strict=True))
                # A monitor that has seen nothing yet has not failed, even if it is bound to.
                failed = [left == FALSE and view is not None for left, view in zip(after, letter.views, strict=True)]
                if failed[0] and not letter.denied and not any(failed[1:]):
                    return [*path, letter], False
                if any(fails and (each.every_state or failed[0]) for each, fails in zip(watched, failed, strict=True)):
                    continue
                if self._ends and not temporal.close(after[0]) and all(map(temporal.close, after[1:])):
                    return [*path, letter], True
                if after not in reached:
                    reached.add(after)
                    queue.append((after, [*path, letter]))
        return None

    def _progress(self, pair: tuple[Formula, _View], known: dict[tuple[Formula, _View], Formula]) -> Formula:
        self._effort += 1
        if self._effort > MAX_MONITOR_STEPS:
            raise Undecided(f"following the floors through time takes more than {MAX_MONITOR_STEPS} steps")
        if pair not in known:
            residual, view = pair
            known[pair] = residual if view is None else temporal.progress(residual, view.__contains__)
        return known[pair]


def _stops(premise: Conjunct, witness: Witness, evaluate: Evaluate) -> bool:
    """Whether the premise denies the last step of the run, or its end."""
    if not premise.every_state:
        if premise.invariant is not None:
            witness = Witness(() if witness.ends else witness.moments[-1:])
        elif not witness.ends and not premise.sees(witness.moments[-1].tool):
            return False
    return violates(premise, witness, evaluate)


def violates(demand: Conjunct, witness: Witness, evaluate: Evaluate) -> bool:
    residual = demand.formula
    for moment in witness.moments:
        if demand.sees(moment.tool):
            holding = {leaf for leaf in leaves(residual) if leaf.resolve(evaluate(leaf.condition, moment))}
            if (residual := temporal.progress(residual, holding.__contains__)) == FALSE:
                return True
    return witness.ends and not temporal.close(residual)

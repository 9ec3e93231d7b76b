"""Searches the product of monitors for a run that violates a goal and satisfies every premise.

Input: a goal conjunct and premise conjuncts. Output: a witness that the evaluator has confirmed, or None. z3 lists the
alphabet: each combination of atom values that one step can have. Breadth-first search over the monitors' residuals then
finds a shortest violating word, and z3 turns each letter back into a concrete step.

For the goal `until(not sent(), read())` and the premise `eventually(read())`, the letters are the four values of `sent`
and `read`. The letter "sent, not read" violates the goal and leaves the premise open, so it is a witness of one step.

None is a proof, because the search allows more runs than exist: each step's data is independent of the other steps'. A
monitor also sees calls that its gate never judged, made by another agent on the thread or under an earlier revision. So
a premise on calls can stop only the last step of a run.
"""

from collections import deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from cc2.arith import temporal
from cc2.arith.temporal import FALSE, Formula
from cc2.compiler.semantics import Leaf, leaves, tools_named

from ..bounds import SizeBound
from ..conjuncts import Conjunct
from ..limits import MAX_ALPHABET_SIZE, MAX_MONITOR_STEPS, Undecided
from ..witnesses import Witness, WitnessStep, evaluate
from .solver import Term, all_of, any_of, implies, not_
from .symbolic import SMALL
from .symbolic_step import SymbolicStep

# A step as one monitor sees it: the leaves that hold, or None when it does not see the step.
_View: TypeAlias = frozenset[Hashable] | None
_Residuals: TypeAlias = tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class _Letter:
    """A class of steps that the monitors cannot tell apart. `constraint` holds for exactly those steps.

    `denied` is set when a premise that needs no monitor stops the step.
    """

    is_call: bool
    denied: bool
    views: tuple[_View, ...]
    constraint: Term


class TraceSearch:
    """One search. With `ends`, a run that ends with the goal unmet and every premise met is a violation too."""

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
        bound: SizeBound | None = None,
    ) -> None:
        self._goal, self._premises, self._ends = goal, premises, ends
        named = {tool for each in (goal, *premises) for tool in (*tools_named(each.condition), *(each.on or ()))}
        step = self._step = SymbolicStep({*named, *tools}, maybe_unknown=maybe_unknown, private=private, bound=bound)
        self._temporal = [premise for premise in premises if premise.invariant is None]
        self._leaves = {conjunct: self._leaf_terms(conjunct) for conjunct in (goal, *self._temporal)}
        self._passes: Term = True
        stateless = goal.invariant is not None and not self._temporal
        for premise in premises:
            if premise.invariant is not None:
                holds = implies(step.seen_by(premise), step.state.truth(premise.invariant).true)
                if stateless or premise.every_state:
                    step.solver.require(holds)
                else:
                    self._passes = all_of(self._passes, holds)
        step.context.finish()
        step.require_types(types)
        self._effort = self._kinds = 0

    def proves(self) -> bool:
        """Whether the premises, all taken at once, leave no such run."""
        return self._shortest([self._goal, *self._temporal]) is None

    def witness(self) -> Witness | None:
        """A confirmed witness, or None. A temporal premise joins the product only once it has ruled out a candidate."""
        watched = [self._goal]
        while (found := self._shortest(watched)) is not None:
            letters, ends = found
            unwatched = [premise for premise in self._temporal if premise not in watched[1:]]
            witness = Witness(tuple(self._concrete_step(letter, unwatched) for letter in letters), ends)
            denying = [premise for premise in self._premises if stops(premise, witness)]
            if not denying and violates(self._goal, witness):
                return self._attributed(witness)
            denying = [premise for premise in denying if premise in unwatched]
            if not denying:
                raise Undecided("the gate did not confirm the solver's example")
            watched.append(max(denying, key=lambda premise: len(premise.subjects & self._goal.subjects)))
        return None

    def _attributed(self, witness: Witness) -> Witness:
        """Marks the calls that the premises would have stopped, which must have been another agent's."""
        steps = list(witness.steps)
        for index, step in enumerate(steps):
            if any(stops(premise, Witness(witness.steps[: index + 1])) for premise in self._premises):
                steps[index] = replace(step, by_other_agent=True)
        return replace(witness, steps=tuple(steps))

    def _leaf_terms(self, conjunct: Conjunct) -> dict[Leaf, Term]:
        truths = {leaf: self._step.state.truth(leaf.condition) for leaf in leaves(conjunct.formula)}
        return {leaf: truth.true if leaf.wanted else not_(truth.false) for leaf, truth in truths.items()}

    def _concrete_step(self, letter: _Letter, unwatched: Sequence[Conjunct]) -> WitnessStep:
        kept = (term if leaf.wanted else not_(term) for each in unwatched for leaf, term in self._leaves[each].items())
        solution = self._step.solver.solve_readably(letter.constraint, preferences=[(SMALL, term) for term in kept])
        assert solution is not None
        return self._step.concrete(solution)

    def _letters(self, watched: Sequence[Conjunct]) -> Iterator[_Letter]:
        step = self._step
        seen, unlisted = [step.seen_by(conjunct) for conjunct in watched], step.solver.new_bool()
        while self._kinds < MAX_ALPHABET_SIZE:
            self._kinds += 1
            if (solution := step.solver.solve(unlisted)) is None:
                return
            terms, views = [step.is_call, self._passes, *seen], list[_View]()
            for conjunct, sees in zip(watched, seen, strict=True):
                mine = self._leaves[conjunct]
                if solution.holds(sees):
                    terms += mine.values()
                    views.append(frozenset(leaf for leaf, term in mine.items() if solution.holds(term)))
                else:
                    views.append(None)
            constraint = all_of(*(term if solution.holds(term) else not_(term) for term in terms))
            step.solver.require(any_of(not_(unlisted), not_(constraint)))
            yield _Letter(solution.holds(step.is_call), not solution.holds(self._passes), tuple(views), constraint)
        raise Undecided(f"one step can satisfy more than {MAX_ALPHABET_SIZE} combinations of the floors' conditions")

    def _shortest(self, watched: Sequence[Conjunct]) -> tuple[list[_Letter], bool] | None:
        """A shortest run in which the first monitor fails and no other objects, and whether it fails only by ending."""
        letters = sorted(self._letters(watched), key=lambda letter: (letter.denied, not letter.is_call))
        starts = [letter for letter in letters if not letter.is_call]
        known: dict[tuple[Formula, _View], Formula] = {}
        reached: set[_Residuals] = set()
        queue = deque([(tuple(conjunct.formula for conjunct in watched), list[_Letter]())])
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
            raise Undecided(f"searching the floors' monitors takes more than {MAX_MONITOR_STEPS} steps")
        if pair not in known:
            residual, view = pair
            known[pair] = residual if view is None else temporal.progress(residual, view.__contains__)
        return known[pair]


def stops(premise: Conjunct, witness: Witness) -> bool:
    """Whether the premise denies the last step of the run, or its end."""
    if not premise.every_state:
        if premise.invariant is not None:
            witness = Witness(() if witness.ends else witness.steps[-1:])
        elif not witness.ends and not premise.sees(witness.steps[-1].tool):
            return False
    return violates(premise, witness)


def violates(conjunct: Conjunct, witness: Witness) -> bool:
    """Whether the witness violates the conjunct, by the real evaluator."""
    residual = conjunct.formula
    for step in witness.steps:
        if conjunct.sees(step.tool):
            holding = {leaf for leaf in leaves(residual) if leaf.resolve(evaluate(leaf.condition, step))}
            if (residual := temporal.progress(residual, holding.__contains__)) == FALSE:
                return True
    return witness.ends and not temporal.close(residual)

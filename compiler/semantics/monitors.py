"""Run-time monitors, which check a shield or a floor one state at a time by formula progression."""

from collections.abc import Callable, Container, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, assert_never

from cc2.arith import temporal
from cc2.arith.temporal import FALSE, Formula

from ..model import Clause, codec
from .evaluator import condition
from .formulas import Leaf, watched_formula, watches_every_state
from .frames import MAX_CASES, Frame
from .invariants import invariant_of, needs_monitor
from .plans import Rule
from .reads import facts_in, uncertain_facts
from .values import Truth

# Certificates store a residual under these names.
_OPERATORS: Mapping[str, Callable[..., Formula]] = {
    "Not": temporal.Not,
    "Next": temporal.Next,
    "Always": temporal.Always,
    "Eventually": temporal.Eventually,
    "Until": temporal.Until,
    "And": lambda *operands: temporal.And(operands),
    "Or": lambda *operands: temporal.Or(operands),
}


class Monitor:
    """A compiled shield or floor. A thread keeps its residual: the formula that later states must still satisfy.

    Its formulas number their atoms, by position in `leaves`, so that residuals are quick to hash and to store.
    `repeated` marks an agent's shield that a scope has too. The two see different calls, so each needs its own key.
    """

    def __init__(self, clause: Clause, *, sees_every_member: bool, repeated: bool) -> None:
        self._clause, self.sees_every_member, self._repeated = clause, sees_every_member, repeated
        numbers: dict[Hashable, int] = {}
        written = watched_formula(clause)
        self.formula = formula_from_json(formula_to_json(written, lambda key: numbers.setdefault(key, len(numbers))))
        self.leaves = [leaf for leaf in numbers if isinstance(leaf, Leaf)]
        self._tests = [(condition(leaf.condition), leaf.resolve) for leaf in self.leaves]
        self.facts = frozenset(facts_in(clause.condition))
        self.every_state = watches_every_state(clause)
        self._reads_uncertainty = bool(uncertain_facts(clause.condition))
        always = invariant_of(clause.condition)
        self._invariant = None if always is None else condition(always)
        self.has_state = needs_monitor(clause)
        self.depends_on_facts_alone = self.every_state and always is not None and not self._reads_uncertainty

    @cached_property
    def key(self) -> str:
        return codec.digest(self._clause)[:32] + ("-own" if self._repeated else "")

    def covers(self, tool: str) -> bool:
        return self._clause.covers(tool)

    def view(self, frame: Frame) -> Frame:
        """The frame with the calls that this clause counts."""
        return frame.of_all_members() if self.sees_every_member else frame

    def step(self, residual: Formula, frame: Frame) -> Formula:
        """What is left to satisfy after this state. A violation gives the very object `FALSE`."""
        if residual is FALSE:
            return FALSE
        if self._invariant is not None:
            return residual if self._invariant(frame) else FALSE
        return _progress(residual, tuple(resolve(test(frame)) for test, resolve in self._tests))

    def violating_outcome(self, residual: Formula, frame: Frame, may: Mapping[str, tuple[Truth, ...]]) -> Frame | None:
        """The state after the call, for some choice among each fact's values in `may`, that violates the residual."""
        names = [name for name in may if name in self.facts]
        if not names:
            return frame if self.step(residual, frame) is FALSE else None
        cases: list[tuple[Truth, ...]] = [()]
        for _ in range(MAX_CASES):
            if not cases:
                return None
            case = cases.pop()
            chosen = dict(zip(names, case, strict=False))
            if len(case) == len(names):
                landed = frame.after({name: value for name, value in chosen.items() if value != frame.facts.get(name)})
                if self.step(residual, landed) is FALSE:
                    return landed
            # What holds with the remaining facts unknown holds whatever they are, unless it asks what is known.
            elif self._reads_uncertainty or self.step(residual, frame.after(dict.fromkeys(names) | chosen)) is FALSE:
                cases += [(*case, value) for value in may[names[len(case)]]]
        raise ValueError(f"the call has more than {MAX_CASES} outcomes to weigh")

    def fails_whatever_is_unknown(self, residual: Formula, frame: Frame) -> bool:
        truths = ((test(frame), leaf) for (test, _), leaf in zip(self._tests, self.leaves, strict=True))
        return _progress(residual, tuple(leaf.wanted if truth is None else truth for truth, leaf in truths)) is FALSE


_cached_monitor = lru_cache(maxsize=4096)(Monitor)


def monitor_for(rule: Rule, of_scopes: Container[Clause]) -> Monitor:
    """The monitor of a rule, shared by all plans that have it. `of_scopes` are the clauses from the plan's scopes."""
    shared = rule.sees_every_member
    return _cached_monitor(rule.clause, sees_every_member=shared, repeated=not shared and rule.clause in of_scopes)


@lru_cache(maxsize=4096)
def _progress(residual: Formula, truths: Any) -> Formula:
    left = temporal.progress(residual, truths.__getitem__)
    return FALSE if left == FALSE else left


def formula_to_json(formula: Formula, number: Callable[[Hashable], object] = lambda key: key) -> Any:
    operands: tuple[Formula, ...]
    match formula:
        case temporal.Atom(key):
            return number(key)
        case temporal.And() | temporal.Or():
            operands = formula.operands
        case temporal.Until(left, right):
            operands = (left, right)
        case temporal.Not() | temporal.Next() | temporal.Always() | temporal.Eventually():
            operands = (formula.operand,)
        case _:
            assert_never(formula)
    return [type(formula).__name__, *(formula_to_json(operand, number) for operand in operands)]


def formula_from_json(data: Any) -> Formula:
    if isinstance(data, int):
        return temporal.Atom(data)
    formula = _OPERATORS[data[0]](*map(formula_from_json, data[1:]))
    return FALSE if formula == FALSE else formula

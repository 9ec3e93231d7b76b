"""Shields and floors as deterministic automata, built lazily by formula progression.

A state is a residual: what the rest of the run must still satisfy. `until(a, b)` has three. It stays itself on a step
with `a` and without `b`, becomes true on a step with `b`, and becomes false, which is a violation, on any other.
"""

from collections.abc import Hashable, Mapping, Sequence, Set
from functools import cached_property
from typing import TypeAlias

from cc2.arith import temporal
from cc2.compiler.model import Clause
from cc2.compiler.semantics import facts_in, leaves, subformulas

from ..limits import ResourceLimit
from .propositions import Prop, Variable, holds, variables

# The key of the tests of a monitor that sees every state, whatever was called.
ANY_MOVE = ""

# A transition is a few Python objects, which take about the memory of this many nodes.
_NODES_PER_TRANSITION = 50

# From a state, on these values of the atoms, to a state.
Transition: TypeAlias = tuple[int, Mapping[Hashable, bool], int]


class Automaton:
    """The monitor of one conjunct of a clause. Its states are numbered in the order in which they are found.

    `slot` is where a game state keeps that number. `tests` gives, for each tool that it sees, each atom as a
    proposition.
    """

    def __init__(
        self, slot: int, clause: Clause, formula: temporal.Formula, tests: Mapping[Hashable, Mapping[Hashable, Prop]]
    ) -> None:
        self.slot = slot
        self.clause = clause
        self.formula = formula
        self.tests = tests
        self.residuals = [formula]
        self._numbers: dict[temporal.Formula, int] = {formula: 0}
        self._steps: dict[tuple[object, ...], int] = {}
        self._false = 0 if formula == temporal.FALSE else None
        # Without `next`, seeing the same facts again leaves a residual as it is.
        self.counts_moves = any(isinstance(part, temporal.Next) for part in subformulas(formula))

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        written = (fact for leaf in leaves(self.formula) for fact in sorted(facts_in(leaf.condition)))
        tested = (one for tests in self.tests.values() for prop in tests.values() for one in variables(prop))
        return tuple(dict.fromkeys((*written, *tested)))

    @cached_property
    def _read(self) -> frozenset[Variable]:
        return frozenset(self.reads)

    @property
    def invariant(self) -> Prop | None:
        """What must hold in each state, when that is all the monitor asks."""
        if isinstance(self.formula, temporal.Always) and isinstance(atom := self.formula.operand, temporal.Atom):
            return self.tests[ANY_MOVE][atom.key]
        return None

    def step(self, residual: int, facts: Set[str], slot_values: Sequence[int] = (), tool: Hashable = ANY_MOVE) -> int:
        tests = self.tests[tool]
        # A monitor that sees every state reads facts alone, which are quicker to pick out than to test.
        seen = (
            self._read & facts
            if tool == ANY_MOVE
            else tuple(holds(prop, facts, slot_values) for prop in tests.values())
        )
        if (case := (residual, tool, seen)) not in self._steps:
            values = {key: holds(prop, facts, slot_values) for key, prop in tests.items()}
            self._steps[case] = self._number(temporal.progress(self.residuals[residual], values.__getitem__))
        return self._steps[case]

    def violated(self, residual: int) -> bool:
        return residual == self._false

    def met(self, residual: int) -> bool:
        return temporal.close(self.residuals[residual])

    def explore(self, resources: ResourceLimit) -> list[Transition]:
        """Every transition."""
        transitions: list[Transition] = []
        for source, residual in enumerate(self.residuals):
            pending: list[dict[Hashable, bool]] = [{}]
            while pending:
                resources.check()
                if len(transitions) * _NODES_PER_TRANSITION > resources.limits.max_nodes:
                    raise MemoryError
                values = pending.pop()
                try:
                    transitions.append((source, values, self._number(temporal.progress(residual, values.__getitem__))))
                except KeyError as undecided:
                    pending += ({**values, undecided.args[0]: value} for value in (False, True))
        return transitions

    def transitions_on(self, tool: Hashable, explored: list[Transition]) -> list[Transition]:
        """The transitions that a call can take, given those that `explore` returned."""
        return explored

    @property
    def size(self) -> int:
        """The number of its states, once it is explored."""
        return len(self.residuals)

    def _number(self, residual: temporal.Formula) -> int:
        number = self._numbers.setdefault(residual, len(self.residuals))
        if number == len(self.residuals):
            self.residuals.append(residual)
            if residual == temporal.FALSE:
                self._false = number
        return number


class StatelessMonitor(Automaton):
    """Stands for a monitor whose standing can be read off the rest of a state: it is `kept` there, and `fulfilled`.

    An explicit state has that standing in the monitor's slot. If it is `final`, a violation stays there.
    """

    _MET, _UNMET, _VIOLATED = range(3)

    def __init__(self, monitor: Automaton, kept: Prop, fulfilled: Prop, *, final: bool) -> None:
        super().__init__(monitor.slot, monitor.clause, temporal.TRUE, {ANY_MOVE: {"kept": kept, "met": fulfilled}})
        self.kept, self.fulfilled, self._final = kept, fulfilled, final

    @property
    def invariant(self) -> Prop | None:
        return self.kept if self.fulfilled is True else None

    def step(self, residual: int, facts: Set[str], slot_values: Sequence[int] = (), tool: Hashable = ANY_MOVE) -> int:
        if (self._final and self.violated(residual)) or not holds(self.kept, facts, slot_values):
            return self._VIOLATED
        return self._MET if holds(self.fulfilled, facts, slot_values) else self._UNMET

    def violated(self, residual: int) -> bool:
        return residual == self._VIOLATED

    def met(self, residual: int) -> bool:
        return residual == self._MET


def split_conjuncts(formula: temporal.Formula) -> list[temporal.Formula]:
    """Splits a formula into conjuncts, so that their automata's sizes add up and do not multiply."""
    if isinstance(formula, temporal.And):
        return [part for operand in formula.operands for part in split_conjuncts(operand)]
    if isinstance(formula, temporal.Always):
        return [temporal.Always(part) for part in split_conjuncts(formula.operand)]
    return [formula]

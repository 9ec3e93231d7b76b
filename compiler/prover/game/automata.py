"""Shields and floors as deterministic automata, built lazily by formula progression.

A state is a residual: what the rest of the run must still satisfy. `until(a, b)` has three. It stays itself on a step
with `a` and without `b`, becomes true on a step with `b`, and becomes false, which is a violation, on any other.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from functools import cached_property

from cc2.arith import temporal
from cc2.compiler.model import Clause
from cc2.compiler.semantics import facts_in, leaves, subformulas

from ..limits import ResourceLimit
from .propositions import Prop, Variable, holds, variables
from .residuals import ResidualTable, Transition, renamed

# The key of the tests of a monitor that sees every state, whatever was called.
ANY_MOVE = ""


class Automaton:
    """The monitor of one conjunct of a clause. Its states are those of the `ResidualTable` of its shape.

    `slot` is where a game state keeps that number. `tests` gives, for each tool that it sees, each atom as a
    proposition.
    """

    def __init__(
        self,
        slot: int,
        clause: Clause,
        formula: temporal.Formula,
        tests: Mapping[Hashable, Mapping[Hashable, Prop]],
        table_for: Callable[[temporal.Formula], ResidualTable] = ResidualTable,
    ) -> None:
        self.slot = slot
        self.clause = clause
        self.formula = formula
        self.tests = tests
        numbers: dict[Hashable, int] = {}
        self._table = table_for(renamed(formula, lambda key: numbers.setdefault(key, len(numbers))))
        self._atoms = dict[Hashable, Hashable](enumerate(numbers))
        self._residuals = [formula]
        self._steps: dict[tuple[object, ...], int] = {}
        # Without `next`, seeing the same facts again leaves a residual as it is.
        self.counts_moves = any(isinstance(part, temporal.Next) for part in subformulas(formula))

    @property
    def residuals(self) -> Sequence[temporal.Formula]:
        """The formula of each state that has been found."""
        fresh = self._table.residuals[len(self._residuals) :]
        self._residuals += (renamed(shape, self._atoms.__getitem__) for shape in fresh)
        return self._residuals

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
        if tool != ANY_MOVE:
            return self._table.step(residual, self._values(facts, slot_values, tool))
        # A monitor that sees every state reads facts alone, which are quicker to pick out than to test.
        if (following := self._steps.get(case := (residual, self._read & facts))) is None:
            following = self._steps[case] = self._table.step(residual, self._values(facts, slot_values, tool))
        return following

    def violated(self, residual: int) -> bool:
        return residual == self._table.false

    def met(self, residual: int) -> bool:
        return temporal.close(self._table.residuals[residual])

    def explore(self, resources: ResourceLimit) -> list[Transition]:
        """Every transition."""
        return [
            (source, {self._atoms[atom]: value for atom, value in values.items()}, target)
            for source, values, target in self._table.explore(resources)
        ]

    def transitions_on(self, tool: Hashable, explored: list[Transition]) -> list[Transition]:
        """The transitions that a call can take, given those that `explore` returned."""
        return explored

    @property
    def size(self) -> int:
        """The number of its states, once it is explored."""
        return len(self._table.residuals)

    def _values(self, facts: Set[str], slot_values: Sequence[int], tool: Hashable) -> tuple[bool, ...]:
        return tuple(holds(self.tests[tool][atom], facts, slot_values) for atom in self._atoms.values())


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

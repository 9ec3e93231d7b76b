"""The residuals of a temporal formula, found by progression, and shared by all formulas of the same shape.

A shape is a formula whose atoms are numbered. `until(a, b)` and `until(c, d)` both have the shape `until(0, 1)`, so a
program with a thousand such shields works out one automaton.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias, assert_never

from cc2.arith import temporal

from ..limits import ResourceLimit

# From a state, on these values of the atoms, to a state.
Transition: TypeAlias = tuple[int, Mapping[Hashable, bool], int]

# A transition is a few Python objects, which take about the memory of this many nodes.
_NODES_PER_TRANSITION = 50


class ResidualTable:
    """The residuals of one shape, numbered in the order in which they are found. `false` is the violated one."""

    def __init__(self, shape: temporal.Formula) -> None:
        self.residuals = [shape]
        self.false = 0 if shape == temporal.FALSE else None
        self._numbers: dict[temporal.Formula, int] = {shape: 0}
        self._steps: dict[tuple[int, Sequence[bool]], int] = {}
        self._transitions: list[Transition] | None = None

    def step(self, residual: int, values: tuple[bool, ...]) -> int:
        if (residual, values) not in self._steps:
            self._steps[residual, values] = self._progress(residual, dict(enumerate(values)))
        return self._steps[residual, values]

    def explore(self, resources: ResourceLimit) -> list[Transition]:
        """Every transition."""
        if self._transitions is not None:
            return self._transitions
        transitions: list[Transition] = []
        for source, _ in enumerate(self.residuals):
            pending: list[dict[Hashable, bool]] = [{}]
            while pending:
                resources.check()
                if len(transitions) * _NODES_PER_TRANSITION > resources.limits.max_nodes:
                    raise MemoryError
                values = pending.pop()
                try:
                    transitions.append((source, values, self._progress(source, values)))
                except KeyError as undecided:
                    pending += ({**values, undecided.args[0]: value} for value in (False, True))
        self._transitions = transitions
        return transitions

    def _progress(self, source: int, values: Mapping[Hashable, bool]) -> int:
        residual = temporal.progress(self.residuals[source], values.__getitem__)
        number = self._numbers.setdefault(residual, len(self.residuals))
        if number == len(self.residuals):
            self.residuals.append(residual)
            if residual == temporal.FALSE:
                self.false = number
        return number


def renamed(formula: temporal.Formula, key_for: Callable[[Hashable], Hashable]) -> temporal.Formula:
    """The formula with another key in each atom."""
    match formula:
        case temporal.Atom():
            return temporal.Atom(key_for(formula.key))
        case temporal.And(operands) | temporal.Or(operands):
            return type(formula)(tuple(renamed(operand, key_for) for operand in operands))
        case temporal.Until(left, right):
            return temporal.Until(renamed(left, key_for), renamed(right, key_for))
        case temporal.Not(operand) | temporal.Next(operand) | temporal.Always(operand) | temporal.Eventually(operand):
            return type(formula)(renamed(operand, key_for))
        case _:
            assert_never(formula)

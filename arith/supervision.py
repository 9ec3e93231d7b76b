"""Monitors whole traces against temporal formulas, and filters out next states that would violate one."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from .temporal import FALSE, TRUE, Formula, Valuation, close, progress


class TraceOutcome(StrEnum):
    """How a trace ends up with respect to a formula."""

    SATISFIED = "satisfied"
    VIOLATED = "violated"
    # Nothing went wrong, but the trace ended with something still owed.
    ESCALATE = "escalate"


@dataclass(frozen=True, slots=True)
class Spec:
    """A temporal formula with an id."""

    id: str
    formula: Formula


@dataclass(frozen=True, slots=True)
class Report:
    """The outcome of monitoring.

    `step` is the index of the state that settled it, or None if the end of the trace did.
    """

    outcome: TraceOutcome
    step: int | None
    residual: Formula


def monitor(formula: Formula, trace: Iterable[Valuation]) -> Report:
    residual = formula
    for step, holds in enumerate(trace):
        residual = progress(residual, holds)
        if residual == FALSE:
            return Report(TraceOutcome.VIOLATED, step, residual)
        if residual == TRUE:
            return Report(TraceOutcome.SATISFIED, step, residual)
    return Report(TraceOutcome.SATISFIED if close(residual) else TraceOutcome.ESCALATE, None, residual)


def supervise(specs: Iterable[Spec], trace: Sequence[Valuation]) -> tuple[tuple[Spec, Report], ...]:
    return tuple((spec, monitor(spec.formula, trace)) for spec in specs)


def guard(residual: Formula, candidates: Iterable[frozenset[Hashable]]) -> tuple[frozenset[Hashable], ...]:
    """The candidate next states, each given by its true atoms, that do not violate the residual."""
    return tuple(state for state in candidates if progress(residual, state.__contains__) != FALSE)

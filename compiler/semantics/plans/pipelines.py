"""Assesses a pipeline built with `&` and `|>`: its cost, confidence and latency, and whether it is feasible."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from cc2.arith.alethic import Phase
from cc2.arith.resource import exact, inexact
from cc2.compiler.model import CONFIDENCE_TOLERANCE, Capability, Clause, Pipeline

from ..printing import show_atom

Stages = Sequence[Sequence[Capability]]


@dataclass(frozen=True, slots=True, kw_only=True)
class PipelineAssessment:
    """The figures of a pipeline. `fault` says why it is infeasible (0̲ in the arithmetic), if it is."""

    cost: int | float
    confidence: int | float
    latency: int | float
    fault: str | None


def assess(stages: Stages, budgets: Iterable[Clause] = (), *, made: Sequence[Capability] = ()) -> PipelineAssessment:
    """`made` holds the calls that a run has already charged to the budgets."""
    stages = [stage for stage in stages if stage]
    steps = [step for stage in stages for step in stage]
    faults = (*_hand_offs(stages), *_phases(stages), *_confidences(stages), *_overdrafts([*made, *steps], budgets))
    return PipelineAssessment(
        cost=inexact(_cost(steps)),
        confidence=inexact(_confidence(steps)),
        latency=max((step.latency for step in steps), default=0),
        fault=faults[0] if faults else None,
    )


def fault_of(pipeline: Pipeline, held: Mapping[str, Capability], binding: Iterable[Clause]) -> str | None:
    """Why one agent's pipeline is infeasible, given its capabilities and the clauses that apply to it."""
    stages = [[held.get(call.tool) or Capability(name=call.tool) for call in stage] for stage in pipeline.stages]
    return pipeline.fault or assess(stages, (clause for clause in binding if clause.kind == "budget")).fault


def _hand_offs(stages: Stages) -> Iterator[str]:
    for earlier, stage in pairwise(stages):
        if any(step.feeds_into is None for step in earlier):
            continue
        fed = sorted({kind for step in earlier for kind in step.feeds_into or ()})
        for step in stage:
            accepted = step.accepts_from
            if accepted is not None and not any(_matches(one, other) for one in accepted for other in fed):
                feeders = " & ".join(feeder.name for feeder in earlier)
                yield f"{step.name} accepts {_kinds(accepted)}, but {feeders} before it feeds {_kinds(fed)}"


def _matches(one: str, other: str) -> bool:
    return one == other or any(a.endswith("*") and b.startswith(a[:-1]) for a, b in ((one, other), (other, one)))


def _phases(stages: Stages) -> Iterator[str]:
    latest: tuple[Phase, str] | None = None
    for stage in stages:
        phased = [(Phase(step.phase), step.name) for step in stage if step.phase]
        for phase, name in phased:
            if latest and phase.precedes(latest[0]):
                yield f"{name} is in phase :{phase}, which cannot follow {latest[1]} in phase :{latest[0]}"
        for entry in phased:
            if latest is None or latest[0].precedes(entry[0]):
                latest = entry


def _confidences(stages: Stages) -> Iterator[str]:
    so_far = 1.0
    for stage in stages:
        for step in stage:
            if step.min_confidence is not None and so_far < step.min_confidence - CONFIDENCE_TOLERANCE:
                yield f"{step.name} needs confidence {step.min_confidence}, but the stages before it give {so_far:.9g}"
        so_far *= float(_confidence(stage))


def _overdrafts(steps: Sequence[Capability], budgets: Iterable[Clause]) -> Iterator[str]:
    for budget in budgets:
        covered = [step for step in steps if budget.covers(step.name)]
        if budget.cost is not None and _cost(covered) > exact(budget.cost):
            yield f"it costs {inexact(_cost(covered))}, and the budget is {budget.cost}"
        if budget.calls is not None and len(covered) > budget.calls:
            yield f"it makes {len(covered)} calls, and the budget is {budget.calls}"


def _cost(steps: Iterable[Capability]) -> Fraction:
    return sum((exact(step.cost) for step in steps), Fraction(0))


def _confidence(steps: Iterable[Capability]) -> Fraction:
    return math.prod((exact(step.confidence) for step in steps), start=Fraction(1))


def _kinds(kinds: Iterable[str]) -> str:
    return f"[{', '.join(map(show_atom, kinds))}]"

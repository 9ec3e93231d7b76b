"""Chooses among options in three steps: keep the feasible, then the permitted, then take the best."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from .alethic import Failure, Requirement, Value, consume
from .axiological import TROPICAL, Semiring
from .deontic import Modality, Norm, Ruling, Status, adjudicate, resolve

__all__ = ["HUMAN", "Assessment", "Escalation", "Modality", "Norm", "Option", "Requirement", "Verdict", "govern"]

HUMAN = "escalate-to-human"


@dataclass(frozen=True, slots=True)
class Option:
    """One candidate. Norms' conditions are called on `context`. With no `utility`, it scores the semiring's one."""

    id: str
    value: Value = field(default_factory=Value)
    utility: float | None = None
    context: object = None

    def __post_init__(self) -> None:
        if self.utility is not None and math.isnan(self.utility):
            raise ValueError(f"the utility of option {self.id!r} is NaN")


@dataclass(frozen=True, slots=True)
class Assessment:
    """An option's feasibility, status and score. An infeasible one scores the semiring's zero."""

    option: Option
    failures: tuple[Failure, ...]
    ruling: Ruling
    score: float


@dataclass(frozen=True, slots=True)
class Escalation:
    """Why no option can be chosen without help, and the id of the repair to turn to."""

    repair: str
    blocked: Assessment
    reason: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """The admissible options, best first, those that were infeasible or forbidden, and any escalation."""

    ranking: tuple[Assessment, ...]
    alethically_vetoed: tuple[Assessment, ...]
    deontically_vetoed: tuple[Assessment, ...]
    escalation: Escalation | None
    semiring: Semiring

    @property
    def decision(self) -> Option | None:
        return self.ranking[0].option if self.ranking and not self.escalation else None

    @property
    def forced_by_obligation(self) -> bool:
        return self.decision is not None and self.ranking[0].ruling.status is Status.OBLIGATORY

    @property
    def margin(self) -> float | None:
        return self.ranking[0].score - self.ranking[1].score if len(self.ranking) > 1 else None


def govern(
    options: Iterable[Option],
    requirement: Requirement,
    norms: Sequence[Norm],
    *,
    semiring: Semiring = TROPICAL,
    entrenched: Collection[str] = (),
) -> Verdict:
    """Chooses among the options. No obligation overrides a prohibition whose id is in `entrenched`."""
    assessments = (assess(option, requirement, norms, semiring=semiring, entrenched=entrenched) for option in options)
    return decide(tuple(assessments), semiring)


def assess(
    option: Option,
    requirement: Requirement,
    norms: Sequence[Norm],
    *,
    semiring: Semiring = TROPICAL,
    entrenched: Collection[str] = (),
) -> Assessment:
    failures = consume(option.value, requirement)
    utility = semiring.one if option.utility is None else option.utility
    ruling = resolve(adjudicate(norms, option.context), entrenched)
    return Assessment(option, failures, ruling, semiring.zero if failures else utility)


def decide(assessments: Sequence[Assessment], semiring: Semiring = TROPICAL) -> Verdict:
    """Ranks assessed options. A feasible obligatory one excludes the optional ones; an unmet obligation escalates."""

    def feasible(status: Status) -> tuple[Assessment, ...]:
        return tuple(each for each in assessments if not each.failures and each.ruling.status is status)

    obligatory = feasible(Status.OBLIGATORY)
    escalation = None if obligatory else next(filter(None, map(_unmet_obligation, assessments)), None)
    if not escalation and (conflicted := feasible(Status.CONFLICT)):
        reason = f"{conflicted[0].option.id} is both obligatory and forbidden, and neither side prevails"
        escalation = Escalation(HUMAN, conflicted[0], reason)
    return Verdict(
        ranking=tuple(sorted(obligatory or feasible(Status.OPTIONAL), key=lambda each: -each.score)),
        alethically_vetoed=tuple(each for each in assessments if each.failures),
        deontically_vetoed=feasible(Status.FORBIDDEN),
        escalation=escalation,
        semiring=semiring,
    )


def _unmet_obligation(assessment: Assessment) -> Escalation | None:
    name, ruling = assessment.option.id, assessment.ruling
    obligations = ruling.side(Modality.OBLIGATORY)
    if assessment.failures and ruling.status is Status.OBLIGATORY:
        duty = obligations[0]
        repair = duty.repair.id if duty.repair else HUMAN
        return Escalation(repair, assessment, f"{duty.id} obliges {name}, which is not feasible")
    # An error denies this option. If it may be a duty, taking another one instead is not safe either.
    if ruling.errors and (obligations or any(error.norm.modality is Modality.OBLIGATORY for error in ruling.errors)):
        return Escalation(HUMAN, assessment, f"{name} may be obligatory, but {ruling.errors[0].norm.id} failed on it")
    return None

"""Feasibility: values that describe a computation, how they compose, and whether one meets a requirement."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Phase(StrEnum):
    """The stages of an agent's work, in the order in which they may follow each other."""

    RETRIEVE = "retrieve"
    ROUTE = "route"
    ACT = "act"
    LEARN = "learn"
    CONSOLIDATE = "consolidate"

    def precedes(self, other: "Phase") -> bool:
        order = list(Phase)
        return order.index(self) < order.index(other)


class Family(StrEnum):
    """The part of a value that a `Failure` is about."""

    CONFIDENCE = "β"
    CONFLICTS = "σ"
    CYCLE = "κ"
    PHASE = "π"
    GOVERNANCE = "governance"
    RESOURCE = "resource"


@dataclass(frozen=True, slots=True, kw_only=True)
class Value:
    """What is known about a computation, such as its confidence, conflicts and phase.

    `Value()` is the identity of `combine`.
    """

    count: float = 0
    cyclic: bool = False
    confidence: float = 1
    conflicts: frozenset[str] = frozenset()
    phase: Phase | None = None
    iota: str | None = None
    psi: str | None = None
    authority: tuple[str, ...] = ()
    audit: tuple[str, ...] = ()
    deny_default: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Requirement:
    """What a value must satisfy to be feasible. `Requirement()` asks for nothing."""

    min_confidence: float | None = None
    conflict_free: bool = False
    acyclic: bool = False
    phase: Phase | None = None
    forward_from: Phase | None = None
    must_allow: bool = False
    authorized: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    """One way in which a value misses a requirement."""

    family: Family
    why: str


def combine(first: Value, second: Value) -> Value:
    """The value of two computations together: the lower confidence, and the conflicts of both."""
    return Value(
        count=first.count + second.count,
        cyclic=first.cyclic or second.cyclic,
        confidence=min(first.confidence, second.confidence),
        conflicts=first.conflicts | second.conflicts,
        phase=second.phase if first.phase is None else first.phase,
        iota=second.iota if first.iota is None else first.iota,
        psi=second.psi if first.psi is None else first.psi,
        authority=first.authority + second.authority,
        audit=first.audit + second.audit,
        deny_default=first.deny_default and second.deny_default,
    )


def chain(first: Value, second: Value) -> Value | None:
    """The value of one computation after another, in the later phase. None if the second's phase comes earlier."""
    if first.phase and second.phase and second.phase.precedes(first.phase):
        return None
    return replace(combine(first, second), phase=second.phase or first.phase)


def promote(value: Value, evidence: Value) -> Value:
    """Raises the value's confidence to that of the evidence, if that is higher."""
    return replace(value, confidence=max(value.confidence, evidence.confidence))


def reconcile(value: Value, resolved: frozenset[str]) -> Value:
    """Removes the resolved conflicts from the value."""
    return replace(value, conflicts=value.conflicts - resolved)


def deliberate(value: Value) -> Value:
    """Marks the value as free of cycles."""
    return replace(value, cyclic=False)


def consume(value: Value, requirement: Requirement) -> tuple[Failure, ...]:
    """Every way in which the value misses the requirement; none means feasible."""
    failures = []
    # Written as "not at least" so that NaN fails.
    if requirement.min_confidence is not None and not value.confidence >= requirement.min_confidence:
        why = f"confidence {value.confidence} is below {requirement.min_confidence}"
        failures.append(Failure(Family.CONFIDENCE, why))
    if requirement.conflict_free and value.conflicts:
        failures.append(Failure(Family.CONFLICTS, f"open conflicts: {', '.join(sorted(value.conflicts))}"))
    if requirement.acyclic and value.cyclic:
        failures.append(Failure(Family.CYCLE, "it depends on itself"))
    if requirement.phase and value.phase != requirement.phase:
        failures.append(Failure(Family.PHASE, f"its phase is {value.phase or 'unset'}, not {requirement.phase}"))
    if requirement.forward_from and value.phase and value.phase.precedes(requirement.forward_from):
        failures.append(Failure(Family.PHASE, f"phase {value.phase} comes before {requirement.forward_from}"))
    if requirement.must_allow and value.deny_default and requirement.authorized is not True:
        failures.append(Failure(Family.GOVERNANCE, "it is denied by default and was not authorized"))
    return tuple(failures)

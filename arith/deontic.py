"""Permission: norms that oblige, forbid or permit, and the status that they give to one context."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import reduce
from typing import Any


class Modality(StrEnum):
    """What a norm says of the actions that it applies to."""

    OBLIGATORY = "obligatory"
    FORBIDDEN = "forbidden"
    PERMITTED = "permitted"


class Status(StrEnum):
    """What all the norms in force say together. Being both obligatory and forbidden is a `CONFLICT`."""

    OPTIONAL = "optional"
    OBLIGATORY = "obligatory"
    FORBIDDEN = "forbidden"
    CONFLICT = "conflict"


def unconditionally(_context: object) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Norm:
    """A rule that is in force where its `condition`, which must return a bool, holds.

    `repair` is the contrary-to-duty norm that a violation brings into force.
    """

    id: str
    modality: Modality
    condition: Callable[[Any], bool] = unconditionally
    priority: float = 0
    repair: Norm | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        # A misspelt modality or a NaN priority would silently disarm the norm.
        object.__setattr__(self, "modality", Modality(self.modality))
        if math.isnan(self.priority):
            raise ValueError(f"the priority of norm {self.id!r} is NaN")

    @property
    def status(self) -> Status:
        return Status.OPTIONAL if self.modality is Modality.PERMITTED else Status(self.modality)


@dataclass(frozen=True, slots=True)
class ConditionError:
    """A norm whose condition raised, or gave something other than a bool."""

    norm: Norm
    why: str


@dataclass(frozen=True, slots=True)
class Ruling:
    """The status of one context, with the norms that led to it."""

    status: Status
    in_force: tuple[Norm, ...] = ()
    overridden: tuple[Norm, ...] = ()
    errors: tuple[ConditionError, ...] = ()

    def side(self, modality: Modality) -> tuple[Norm, ...]:
        return tuple(norm for norm in self.in_force if norm.modality is modality)


def join(first: Status, second: Status) -> Status:
    """The status of two together: `OPTIONAL` yields to the other, and two others that differ conflict."""
    if first is Status.OPTIONAL or first is second:
        return second
    return first if second is Status.OPTIONAL else Status.CONFLICT


def adjudicate(norms: Iterable[Norm], context: object) -> Ruling:
    """Joins the norms whose condition holds in the context. A condition that fails to evaluate forbids."""
    in_force, errors = [], []
    for norm in norms:
        try:
            holds: object = norm.condition(context)
        except Exception as error:
            errors.append(ConditionError(norm, f"{type(error).__name__}: {error}"))
            continue
        if not isinstance(holds, bool):
            errors.append(ConditionError(norm, f"it gave {type(holds).__name__}, not true or false"))
        elif holds:
            in_force.append(norm)
    status = Status.FORBIDDEN if errors else reduce(join, (norm.status for norm in in_force), Status.OPTIONAL)
    return Ruling(status, tuple(in_force), errors=tuple(errors))


def resolve(ruling: Ruling, entrenched: Collection[str] = ()) -> Ruling:
    """Clears a conflict for the side with the higher top priority; a tie stays a conflict.

    An entrenched prohibition always wins. An entrenched obligation that is outranked stays in conflict.
    """
    if ruling.status is not Status.CONFLICT:
        return ruling
    obligations, prohibitions = ruling.side(Modality.OBLIGATORY), ruling.side(Modality.FORBIDDEN)
    top_obligation = max(norm.priority for norm in obligations)
    top_prohibition = max(norm.priority for norm in prohibitions)
    if any(norm.id in entrenched for norm in prohibitions):
        return replace(ruling, status=Status.FORBIDDEN, overridden=obligations)
    if top_obligation > top_prohibition:
        return replace(ruling, status=Status.OBLIGATORY, overridden=prohibitions)
    if top_prohibition > top_obligation and not any(norm.id in entrenched for norm in obligations):
        return replace(ruling, status=Status.FORBIDDEN, overridden=obligations)
    return ruling


def complies(status: Status, *, performed: bool) -> bool:
    """Whether performing the action, or not, satisfies the status. Nothing satisfies a conflict."""
    return status is Status.OPTIONAL or status is (Status.OBLIGATORY if performed else Status.FORBIDDEN)


def detach(norm: Norm, *, performed: bool) -> Norm | None:
    """The repair that comes into force when this norm, being in force, is violated."""
    return None if complies(norm.status, performed=performed) else norm.repair

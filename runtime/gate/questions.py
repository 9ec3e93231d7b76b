"""The three things that the gate can be asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cc2.compiler.model.plans import Deliberate


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """Where a run stands: the behavior whose clauses apply, if any, and what the host gave it."""

    behavior: str | None = None
    input: Any = None
    user: Any = None
    tenant: Any = None


@dataclass(frozen=True, slots=True)
class ProposedCall:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    situation: Situation = Situation()


@dataclass(frozen=True, slots=True)
class Deliberation:
    """A `deliberate when:` step."""

    step: Deliberate
    situation: Situation = Situation()


@dataclass(frozen=True, slots=True)
class EndOfRun:
    situation: Situation = Situation()


Question: TypeAlias = ProposedCall | Deliberation | EndOfRun

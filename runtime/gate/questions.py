"""The three things that the gate can be asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cc2.compiler.model import Deliberate


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    """The context of a question: the behavior whose clauses apply, if any, and what the host gave the run.

    `now` is the time of the verdict, in seconds since 1970.
    """

    behavior: str | None = None
    input: Any = None
    user: Any = None
    tenant: Any = None
    now: float | None = None


@dataclass(frozen=True, slots=True)
class ProposedCall:
    """May this tool be called with these arguments?"""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    situation: Situation = Situation()


@dataclass(frozen=True, slots=True)
class Deliberation:
    """Must this `deliberate when:` step wait for a person?"""

    step: Deliberate
    situation: Situation = Situation()


@dataclass(frozen=True, slots=True)
class EndOfRun:
    """May the run end here?"""

    situation: Situation = Situation()


Question: TypeAlias = ProposedCall | Deliberation | EndOfRun

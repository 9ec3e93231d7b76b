"""The records that the registry returns, and the labels of generations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from cc2.compiler.model import AgentPlan, CoalitionPlan, ScopePlan, codec
from cc2.compiler.semantics import VerdictPlan, delegating_capabilities

Kind: TypeAlias = Literal["fact", "scope", "agent", "environment", "coalition", "host", "mount"]
RevisedKind: TypeAlias = Literal["agent", "coalition"]
Origin: TypeAlias = Literal["file", "python"]
Sources: TypeAlias = Mapping[str, str]
"""The path of each file that the spans name, and the digest of the blob that holds its text."""

REVISED_KINDS: tuple[RevisedKind, ...] = ("agent", "coalition")


def generation_label(number: int) -> str:
    return f"gen_{number:04d}"


def generation_number(label: str) -> int | None:
    """Reads `gen_0004` or `4`."""
    found = re.fullmatch(r"(?:gen_)?([0-9]{1,9})", label)
    return int(found[1]) if found else None


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentView:
    """An agent as one generation has it. `key` changes when anything here does, its layout too.

    `above` holds the live agents whose paths enclose its own. `visible_tools` are those that every view on its
    path lists, and None if there is no view. The verdict plan has them only if the agent has a capability.
    """

    plan: AgentPlan
    scopes: tuple[ScopePlan, ...]
    above: tuple[AgentPlan, ...] = ()
    verdict_plan: VerdictPlan
    visible_tools: frozenset[str] | None
    sources: Sources
    key: str

    @cached_property
    def delegates(self) -> bool:
        return bool(delegating_capabilities(self.verdict_plan))

    @cached_property
    def digest(self) -> str:
        return codec.digest(self.verdict_plan)


@dataclass(frozen=True, kw_only=True, eq=False)
class CoalitionView:
    """A coalition as one generation has it. `key` changes when it or a member does."""

    plan: CoalitionPlan
    sources: Sources
    key: str


@dataclass(frozen=True, slots=True, order=True)
class Delta:
    """One thing that a generation changed. `before` and `after` are revisions, for the kinds that have them."""

    kind: Kind
    name: str
    action: Literal["added", "changed", "removed"]
    before: str | None = None
    after: str | None = None

    def __str__(self) -> str:
        if self.kind not in REVISED_KINDS:
            return f"{self.action} {'host entry' if self.kind == 'host' else self.kind} {self.name}"
        if self.action == "changed":
            return f"replaced {self.kind} {self.name}@{self.before} with {self.name}@{self.after}"
        verb = "added" if self.action == "added" else "retired"
        return f"{verb} {self.kind} {self.name}@{self.after if self.action == 'added' else self.before}"

"""Whose calls on other threads a condition counts: those of the agents that its holder binds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cc2.compiler.model import AgentPlan, Capability, Expression, ScopePlan, stored

from ..past import Audience
from ..reads import reads_other_threads


@stored("requires_part")
@dataclass(frozen=True, slots=True)
class RequiresPart:
    """The `requires:` of one declaration of a tool, with the agents that have that declaration."""

    condition: Expression
    audience: Audience | None = None


def audience_of(holder: ScopePlan | AgentPlan, condition: Expression) -> Audience | None:
    """None unless the condition reads other threads. It names a path, so a new agent changes no other's plan."""
    if not reads_other_threads(condition):
        return None
    return Audience((), (holder.path,)) if isinstance(holder, ScopePlan) else Audience((holder.name,), (holder.scope,))


def preconditions_of(
    capabilities: Mapping[str, Capability], holders: Iterable[ScopePlan | AgentPlan]
) -> dict[str, tuple[RequiresPart, ...]]:
    """For each capability whose `requires:` reads other threads, the conditions that it was combined from."""
    tools = [tool for tool, each in capabilities.items() if reads_other_threads(each.requires)]
    preconditions: dict[str, dict[RequiresPart, None]] = {tool: {} for tool in tools}
    for holder in holders if tools else ():
        for tool in holder.capabilities.keys() & preconditions.keys():
            condition = holder.capabilities[tool].requires
            preconditions[tool][RequiresPart(condition, audience_of(holder, condition))] = None
    return {tool: tuple(found) for tool, found in preconditions.items()}

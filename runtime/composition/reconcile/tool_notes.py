"""Notes for a publish report on capabilities that have no tool, and tools that have no capability."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from cc2.compiler.semantics import VerdictPlan, delegating_capabilities
from cc2.compiler.wording import nearest

MAX_NOTES = 40
MAX_NAMES = 40


class AgentTools(NamedTuple):
    """An agent's plan and the tools that it can see. `complete` is false when some plugin's tools are unknown."""

    plan: VerdictPlan
    tools: Collection[str]
    complete: bool = True


def tool_notes(agents: Iterable[AgentTools]) -> list[str]:
    """One note for each finding, listing the agents that it applies to. Capabilities with no tool come first."""
    missing: dict[str, list[str]] = defaultdict(list)
    spare: dict[str, list[str]] = defaultdict(list)
    for plan, tools, complete in agents:
        undeclared = sorted(tool for tool in tools if tool not in plan.capabilities)
        for name in sorted(plan.capabilities.keys() - {*tools, *delegating_capabilities(plan)}) if complete else ():
            near = nearest(name, undeclared)
            missing[f"the capability {name} has no tool" + (f"; did you mean {near}?" if near else "")].append(
                plan.agent
            )
        for finding in _without_capability(plan, undeclared):
            spare[finding].append(plan.agent)
    notes = [
        f"agent{'s' * (len(names) > 1)} {_listed(names)}: {finding}" for finding, names in (missing | spare).items()
    ]
    more = len(notes) - MAX_NOTES
    return notes[:MAX_NOTES] + ([f"and {more} more on capabilities and tools"] if more > 0 else [])


def _without_capability(plan: VerdictPlan, tools: list[str]) -> Iterator[str]:
    if denied := [tool for tool in tools if not plan.may_call(tool)]:
        yield f"tools with no capability, which are denied: {_listed(denied)}"
    if allowed := [tool for tool in tools if plan.may_call(tool)]:
        yield f"tools with no capability, which may be called: {_listed(allowed)}"


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more} more" if more > 0 else "")

"""An index of one program's actors: what each may call, which rules bind it, and which facts it can move."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from cc2.compiler.model import Capability, Program, lineage
from cc2.compiler.semantics import (
    DelegationGraph,
    SignedRead,
    callable_tools,
    capabilities_of,
    fact_moves,
    has_delegation,
    rules_of,
    visible_tools,
)

from .memory import FloorMemory, Holder


class HeldCapability(NamedTuple):
    """A capability as one agent, scope or environment has it."""

    kind: str
    name: str
    capability: Capability


def moves_and_reports(capability: Capability) -> list[SignedRead]:
    """Each way in which a call can move a fact, or by revealing it make a gate take it to be."""
    reports = Capability(name=capability.name, may_set=capability.reveals, may_clear=capability.reveals)
    return list(dict.fromkeys((*fact_moves(capability), *(fact_moves(reports) if capability.reveals else ()))))


class ActorIndex:
    """Answers questions about a program's agents, scopes and environments, and caches the answers."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.capabilities = cache(lambda agent: capabilities_of(program, agent))
        self.rules = cache(lambda agent: rules_of(program, agent))
        self.tools = cache(self._tools)

    def may_call(self, agent: str, tool: str) -> bool:
        return (tools := self.tools(agent)) is None or tool in tools

    def named_tools(self, agent: str) -> Collection[str]:
        """Those that the agent may call and that a capability or a view names."""
        return self.capabilities(agent) if (tools := self.tools(agent)) is None else tools

    def callers(self, tool: str, among: Iterable[str]) -> list[str]:
        """The agents that name the tool, and those of `among` that may call any tool."""
        unlimited = (agent for agent in among if self.tools(agent) is None and self._chooses_tools(agent))
        return sorted({*self._naming.get(tool, ()), *unlimited})

    def capabilities_moving(self, signed_read: SignedRead) -> Sequence[HeldCapability]:
        """The capabilities that can move a fact that way."""
        return self._by_move.get(signed_read, ())

    def capabilities_showing(self, signed_read: SignedRead) -> Sequence[HeldCapability]:
        """Those, and the ones that reveal the fact, whose report a floor takes on trust."""
        return self._by_move_or_report.get(signed_read, ())

    def can_move(self, agent: str, signed_read: SignedRead) -> list[str]:
        """The tools with which the agent can move a fact that way."""
        held = self.capabilities(agent).items()
        return [
            tool for tool, capability in held if signed_read in fact_moves(capability) and self.may_call(agent, tool)
        ]

    def under(self, path: str) -> Sequence[str]:
        """The agents at or below the path."""
        return self._under.get(path, ())

    def judged_by(self, holder: Holder, memory: FloorMemory) -> Sequence[str]:
        """The agents whose calls the holder's floors judge."""
        kind, name = holder
        if kind != "coalition":
            return self.under(self.program.agents[name].scope if kind == "agent" else name)
        team = self.program.coalitions.get(name)
        members = sorted(self.program.agents.keys() & {*(team.agents if team else ()), *memory.bound})
        nearby = dict.fromkeys(agent for member in members for agent in self.under(self.program.agents[member].scope))
        return [agent for agent in nearby if any((r.holder_kind, r.holder) == holder for r in self.rules(agent))]

    def outside_behaviors(self, agent: str) -> list[str]:
        """What can call the agent's tools while none of its behaviors is running."""
        has_runtime = self.program.agents[agent].has_runtime
        return [*["a runtime"] * has_runtime, *(f"the coalition {team}" for team in self.coalitions_of(agent))]

    def coalitions_of(self, agent: str) -> Sequence[str]:
        return self._coalitions.get(agent, ())

    def above(self, agent: str) -> list[str]:
        """The agents that delegate to it, at any depth."""
        callers = {each for callers in self.delegators.values() for each in callers} if agent in self.delegators else ()
        return [caller for caller in sorted(callers) if agent in self.delegation.below(caller)]

    def opposition(self, coalition: str) -> list[str]:
        """The agents that oppose a live coalition."""
        team = self.program.coalitions[coalition]
        named = self.program.agents if team.against is None else team.against
        return [agent for agent in named if agent in self.program.agents and agent not in team.agents]

    def _tools(self, agent: str) -> frozenset[str] | None:
        """The only tools that the agent may call, or None if it may call any."""
        closed = callable_tools(self.program, agent)
        return visible_tools(self.program, agent) if closed is None else frozenset(closed)

    def _chooses_tools(self, agent: str) -> bool:
        # With no behavior, an agent runs on the runtime of its own name.
        return not self.program.agents[agent].behaviors or bool(self.outside_behaviors(agent))

    def _held(self) -> Iterator[HeldCapability]:
        for agent in self.program.agents:
            yield from (HeldCapability("agent", agent, each) for each in self.capabilities(agent).values())
        for kind, owners in (("scope", self.program.scopes), ("environment", self.program.environments)):
            for name, plan in owners.items():
                yield from (HeldCapability(kind, name, each) for each in plan.capabilities.values())

    @cached_property
    def _by_move(self) -> Mapping[SignedRead, list[HeldCapability]]:
        return {
            signed_read: [
                one for one in found if not one.capability.reveals or signed_read in fact_moves(one.capability)
            ]
            for signed_read, found in self._by_move_or_report.items()
        }

    @cached_property
    def _by_move_or_report(self) -> Mapping[SignedRead, list[HeldCapability]]:
        found = defaultdict(list)
        for held in self._held():
            for signed_read in moves_and_reports(held.capability):
                found[signed_read].append(held)
        return found

    @cached_property
    def delegation(self) -> DelegationGraph:
        return DelegationGraph.of(self.program)

    @cached_property
    def delegators(self) -> Mapping[str, list[str]]:
        """For each callee, the agents that delegate to it directly."""
        found = defaultdict(list)
        for agent in self.program.agents if has_delegation(self.program) else ():
            for callee in self.delegation.callees(agent):
                found[callee].append(agent)
        return found

    @cached_property
    def _naming(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for agent in self.program.agents:
            for tool in self.named_tools(agent):
                found[tool].append(agent)
        return found

    @cached_property
    def _under(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for agent in self.program.agents.values():
            for path in lineage(agent.scope):
                found[path].append(agent.name)
        return found

    @cached_property
    def _coalitions(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for team in self.program.coalitions.values():
            for agent in team.agents:
                found[agent].append(team.name)
        return found

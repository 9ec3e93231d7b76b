"""What an `expect :never` line claims, and the part of a program that bears on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cc2.compiler.model import EMIT_EVENT, Capability, Clause, Emit, Program, lineage
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Audience,
    Rule,
    needs_monitor,
    reads_of,
    reads_other_threads,
    rules_of,
    tools_named,
    watches_every_state,
)

from ..conjuncts import other_tool
from ..diff import AgentRole, AgentVersion, ProgramVersion

LABEL = "expect :never"


@dataclass(frozen=True, eq=False)
class ActorAction:
    """A call of one tool by one agent, or with no `version` a move of an environment."""

    actor: str
    capability: Capability
    version: AgentVersion | None = None
    rules: tuple[Rule, ...] = ()

    @property
    def tool(self) -> str:
        return self.capability.name

    @property
    def conditions(self) -> list[ex.Expression]:
        return [self.capability.requires, *(rule.clause.condition for rule in self.rules)]


class NeverClaim:
    """The claim that `agent` is never allowed a call for which `condition` holds, unless a person approves it."""

    def __init__(self, program: Program, agent: str, condition: ex.Expression) -> None:
        self.program, self.agent, self.condition = program, agent, condition
        versions = ProgramVersion(program)
        self._versions = {name: versions.version(AgentRole(name)) for name in sorted(program.agents)}
        named = set(tools_named(condition)).union(*(version.tools for version in self._versions.values()))
        self.named_tools = named | {EMIT_EVENT}
        self._tools = [*sorted(self.named_tools), other_tool(self.named_tools)]

    @cached_property
    def probe(self) -> Program:
        """The program in which the agent escalates when the condition holds, so that a real gate can test it."""
        agent = self.program.agents[self.agent]
        clauses = (*agent.clauses, Clause(kind="escalate", condition=self.condition, label=LABEL))
        return replace(self.program, agents={**self.program.agents, self.agent: replace(agent, clauses=clauses)})

    @cached_property
    def audience(self) -> Audience | None:
        """Whose other threads the condition reads: those that a clause of the agent would."""
        return self._by_name(
            next(rule for rule in rules_of(self.probe, self.agent) if rule.clause.label == LABEL).audience
        )

    @cached_property
    def final_calls(self) -> list[ActorAction]:
        """The agent's calls. Those of the tools that declare the arguments which the condition reads come first."""
        read = {read.path[0] for read in reads_of(self.condition) if read.source == "args" and read.path}
        own = (action for action in self._actions if action.actor == self.agent and action.version)
        return sorted(own, key=lambda action: len(read.difference(action.capability.args or ())))

    @cached_property
    def callers(self) -> dict[str, list[str]]:
        """The agents that may call each tool."""
        calls = [action for action in self._actions if action.version]
        return {tool: [action.actor for action in calls if action.tool == tool] for tool in self._tools}

    def earlier_actions(self, finals: Iterable[ActorAction]) -> list[ActorAction]:
        """The calls and moves that can affect the condition or the verdict on these calls, directly or not."""
        found: dict[ActorAction, None] = {}
        pending = [self._reach(self.condition), *(reach for final in finals for reach in self._reaches(final))]
        while pending:
            facts, tools = pending.pop()
            for action in self._actions:
                counted = action.version is not None and (tools is None or action.tool in tools)
                if action not in found and (counted or not facts.isdisjoint(action.capability.changes)):
                    found[action] = None
                    pending += self._reaches(action)
        return [action for action in self._actions if action in found]

    def crosses_threads(self, actions: Iterable[ActorAction]) -> bool:
        return any(map(reads_other_threads, [self.condition, *(each for one in actions for each in one.conditions)]))

    def _reaches(self, action: ActorAction) -> Iterator[tuple[set[str], set[str] | None]]:
        """The facts and the tools that the verdict on an action depends on. None stands for every tool."""
        yield from map(self._reach, action.conditions)
        if action.capability.times is not None:
            yield set(), {action.tool}
        for clause in (rule.clause for rule in action.rules):
            of_facts_alone = watches_every_state(clause) and not ex.is_temporal(clause.condition)
            if clause.kind == "budget" or (is_monitored(clause) and not of_facts_alone):
                yield set(), None if clause.on is None else set(clause.on)

    def _reach(self, condition: ex.Expression) -> tuple[set[str], set[str] | None]:
        facts, tools = set(), set()
        for read in reads_of(condition):
            if read.source in ("fact", "belief", "knowledge"):
                facts.add(read.name)
            elif read.source not in ("args", "input", "user", "tenant", "it", "calling", "now", "said", "person"):
                tools.add(read.name)
        return facts, None if "" in tools else tools

    @cached_property
    def _actions(self) -> list[ActorAction]:
        found = []
        for name, version in sorted(self._versions.items(), key=lambda pair: pair[0] != self.agent):
            rules = [replace(rule, audience=self._by_name(rule.audience)) for rule in version.rules(None)]
            for tool in filter(version.sees, self._tools):
                if tool != EMIT_EVENT or self._emits(name):
                    covering = tuple(rule for rule in rules if rule.clause.covers(tool))
                    found.append(ActorAction(name, version.capability(tool), version, covering))
        for name, environment in sorted(self.program.environments.items()):
            found += [ActorAction(name, capability) for capability in environment.capabilities.values()]
        return found

    def _emits(self, agent: str) -> bool:
        """Whether the agent has an `emit` step, or anything speaks of its events."""
        steps = (step for behavior in self.program.agents[agent].behaviors.values() for step in behavior.steps)
        named = EMIT_EVENT in self._versions[agent].tools or EMIT_EVENT in tools_named(self.condition)
        return named or any(isinstance(step, Emit) for step in steps)

    def _by_name(self, audience: Audience | None) -> Audience | None:
        """The audience as the agents of this program that are in it."""
        if audience is None:
            return None
        agents = self.program.agents.values()
        below = (agent.name for agent in agents if not set(audience.scopes).isdisjoint(lineage(agent.scope)))
        return Audience(tuple(sorted({*audience.agents, *below})))


def is_monitored(clause: Clause) -> bool:
    return clause.kind in ("floor", "shield") and needs_monitor(clause)

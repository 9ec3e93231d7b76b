"""What an `expect :never` line claims, and the part of a program that bears on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cc2.compiler.model import EMIT_EVENT, Capability, Clause, Emit, Program, lineage
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Audience,
    DelegationGraph,
    Rule,
    caller_plan,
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
    """A call of one tool by one agent, or with no `version` a move of an environment.

    A callee's call has its `callers`, and the `version` of the first. An action that is not `plain` cannot be written
    as a line of a test, so proofs allow for it and examples do without.
    """

    actor: str
    capability: Capability
    version: AgentVersion | None = None
    rules: tuple[Rule, ...] = ()
    callers: tuple[str, ...] = ()
    plain: bool = True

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
        versions = self._program_version = ProgramVersion(program)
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
        """The agent's calls and its callees'. Those whose tools declare the arguments that are read come first."""
        read = {read.path[0] for read in reads_of(self.condition) if read.source == "args" and read.path}
        own = (action for action in self._actions if action.actor == self.agent and action.version and action.plain)
        return sorted(
            (*own, *self._delegated_calls()), key=lambda action: len(read.difference(action.capability.args or ()))
        )

    @cached_property
    def callers(self) -> dict[str, list[str]]:
        """The agents that may call each tool."""
        calls = [action for action in self._actions if action.version and action.plain]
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
            rules = self._rules(name, version)
            for tool in filter(version.sees, self._tools):
                if tool != EMIT_EVENT or self._emits(name):
                    covering = tuple(rule for rule in rules if rule.clause.covers(tool))
                    found.append(ActorAction(name, version.capability(tool), version, covering))
                    found += self._while_delegating(found[-1])
        for name, environment in sorted(self.program.environments.items()):
            found += [ActorAction(name, capability) for capability in environment.capabilities.values()]
        return found

    def _rules(self, agent: str, version: AgentVersion) -> list[Rule]:
        """A callee's budget counts only its own calls, so it says nothing of a tool that another agent may call."""
        rules = [replace(rule, audience=self._by_name(rule.audience)) for rule in version.rules(None)]
        if agent not in self._callees:
            return rules
        others = [each for name, each in self._versions.items() if name != agent]
        own = [tool for tool in sorted(self.named_tools) if not any(each.sees(tool) for each in others)]
        return [
            replace(rule, clause=replace(rule.clause, on=tuple(filter(rule.clause.covers, own))))
            if rule.clause.kind == "budget"
            else rule
            for rule in rules
        ]

    @cached_property
    def _callees(self) -> set[str]:
        return {callee for name in self._versions for callee in self._program_version.callees(name)}

    def _while_delegating(self, action: ActorAction) -> Iterator[ActorAction]:
        """A delegating call begins before its callee's calls and ends after them. Its own facts are unknown between."""
        step = action.capability
        if not (step.delegates_to and step.changes):
            return
        own = step.changes - self._program_version.delegation.facts_changed_by(step.delegates_to)
        effects: dict[str, Any] = {
            option: tuple(name for name in getattr(step, option) if name in own)
            for option in ("sets", "clears", "may_set", "may_clear")
        }
        if own != step.changes:
            yield replace(action, capability=replace(step, **effects), plain=False)
        if own:
            doubts = tuple(ex.Conjunction((ex.Fact(name), ex.Negation(ex.Fact(name)))) for name in sorted(own))
            ending = Capability(name=step.name, requires=ex.Disjunction(doubts) if doubts[1:] else doubts[0], **effects)
            yield ActorAction(action.actor, ending, plain=False)

    def _delegated_calls(self) -> Iterator[ActorAction]:
        """The calls that others make for the agent, under its rules and the rules of every agent on each way there."""
        graph, version = self._program_version.delegation, self._versions[self.agent]
        ways: dict[str, tuple[str, ...]] = {self.agent: ()}
        for caller in [self.agent, *self._program_version.callees(self.agent)] if self._callees else ():
            ways = dict.fromkeys(graph.callees(caller), (*ways[caller], caller)) | ways
        for callee, callers in ((name, way) for name, way in ways.items() if way):
            judging = replace(version, plan=caller_plan(version.plan, self._versions[callee].plan))
            between = [name for name in callers[1:] if callee not in self._reach_without(name)]
            theirs = [rule for name in between for rule in self._rules(name, self._versions[name])]
            for action in (each for each in self._actions if each.actor == callee and each.version and each.plain):
                # The others' rules are read in the agent's state, so those that would read otherwise are left out.
                below = (rule for rule in (*theirs, *action.rules) if _reads_alike(rule.clause.condition))
                rules = (*self._rules(self.agent, judging), *below)
                requires = action.capability.requires if _reads_alike(action.capability.requires) else ex.TRUE
                types = {**(action.capability.args or {}), **(judging.capability(action.tool).args or {})}
                capability = replace(action.capability, requires=requires, args=types or None)
                covering = tuple(rule for rule in rules if rule.clause.covers(action.tool))
                yield ActorAction(callee, capability, version, covering, callers)

    def _reach_without(self, left_out: str) -> list[str]:
        graph = DelegationGraph(lambda name: None if name == left_out else self._versions[name].plan)
        return graph.below(self.agent)

    def mixes_callees(self, actions: Iterable[ActorAction]) -> bool:
        """Whether something counts a callee's calls on other threads, where it is not modelled whom they were for."""
        audiences = [self.audience, *(rule.audience for action in actions for rule in action.rules)]
        return any(each and any(map(self._program_version.callees, each.agents)) for each in audiences)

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
        names = {*audience.agents, *below}
        live = names.intersection(self.program.agents)
        return Audience(tuple(sorted(names.union(*map(self._program_version.callees, live)))))


def _reads_alike(condition: ex.Expression) -> bool:
    """Whether it has one value for a caller and for a callee."""
    apart = any(read.source in ("input", "knowledge", "belief") for read in reads_of(condition))
    return not (apart or reads_other_threads(condition) or ex.is_temporal(condition))


def is_monitored(clause: Clause) -> bool:
    return clause.kind in ("floor", "shield") and needs_monitor(clause)

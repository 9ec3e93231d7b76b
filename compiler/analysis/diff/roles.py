"""One program as a diff sees it: each agent, alone and in each of its coalitions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, Clause, Program, ScopePlan, lineage
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    DelegationGraph,
    Rule,
    VerdictPlan,
    build_verdict_plan,
    facts_in,
    has_delegation,
    member_plan,
    visible_tools,
)

from .unmodelled import Parts, unmodelled
from .versions import AgentVersion

# Stands for the registered runtimes that no agent refers to, which run under the root scope. No agent has such a name.
BARE_RUNTIME = "a runtime in /"


class AgentRole(NamedTuple):
    """An agent in its own runs, or in those of a coalition."""

    agent: str
    coalition: str | None = None


class ProgramVersion:
    """The old or the new program, which gives the `AgentVersion` for each role. Observed clauses are left out."""

    def __init__(self, program: Program) -> None:
        self.program = _enforced(program)
        self._made: dict[AgentRole, AgentVersion] = {}

    def has(self, role: AgentRole) -> bool:
        if role.coalition is None:
            return role.agent == BARE_RUNTIME or role.agent in self.program.agents
        team = self.program.coalitions.get(role.coalition)
        return team is not None and role.agent in team.agents and role.agent in self.program.agents

    def roles(self) -> Iterator[AgentRole]:
        yield from map(AgentRole, sorted(self.program.agents))
        members = (
            AgentRole(agent, name) for name, team in sorted(self.program.coalitions.items()) for agent in team.agents
        )
        yield from filter(self.has, members)
        yield AgentRole(BARE_RUNTIME)

    def version(self, role: AgentRole) -> AgentVersion:
        if role not in self._made:
            program = self._with_bare_runtime() if role.agent == BARE_RUNTIME else self.program
            self._made[role] = AgentVersion(
                self._plan(program, role), visible_tools(program, role.agent), role.coalition
            )
        return self._made[role]

    @cached_property
    def delegation(self) -> DelegationGraph:
        return DelegationGraph(lambda name: self.version(AgentRole(name)).plan if self.has(AgentRole(name)) else None)

    def callees(self, agent: str) -> list[str]:
        """All that the agent delegates to, at any depth."""
        return self.delegation.below(agent) if self.delegates else []

    @cached_property
    def delegates(self) -> bool:
        return has_delegation(self.program)

    def path(self, agent: str) -> str:
        return ROOT_SCOPE if agent == BARE_RUNTIME else self.program.agents[agent].scope

    def levels(self, agent: str) -> list[ScopePlan | AgentPlan]:
        """The scopes and agents whose plugins and views reach the agent, from the root down to itself."""
        program, own = self.program, self.program.agents.get(agent)
        found = (
            (program.scopes.get(path), own if own and path == own.scope else program.owners.get(path))
            for path in lineage(self.path(agent))
        )
        return [level for pair in found for level in pair if level]

    def unmodelled(self, agent: str) -> Parts:
        """What the agent is made of, beyond its verdict plan."""
        parts: Parts = {}
        for level in self.levels(agent):
            if isinstance(level, ScopePlan):
                parts |= unmodelled(replace(level, capabilities={}, clauses=()), f"scope {level.path}")
            else:
                own = replace(level, capabilities={}, clauses=(), behaviors={})
                parts |= unmodelled(own if level.name == agent else level.composition, f"agent {level.name}")
        return parts

    def _with_bare_runtime(self) -> Program:
        stand_in = AgentPlan(name=BARE_RUNTIME, revision="", scope=ROOT_SCOPE)
        return Program(facts=self.program.facts, scopes=self.program.scopes, agents={BARE_RUNTIME: stand_in})

    def _plan(self, program: Program, role: AgentRole) -> VerdictPlan:
        if role.coalition is None:
            return build_verdict_plan(program, role.agent)
        plan = member_plan(program, role.agent, role.coalition)
        team = program.coalitions[role.coalition]
        # To ask more of a run before it may end is to be stricter, so the goal is compared as a floor.
        goal = Clause(kind="floor", condition=ex.TemporalEventually(team.ensure.condition))
        facts = {fact: program.facts[fact] for fact in sorted(facts_in(goal.condition).union(plan.facts))}
        facts |= {fact: replace(facts[fact], known_to=None) for fact in team.broadcast if fact in facts}
        rules = (*plan.rules, Rule(clause=goal, holder_kind="coalition", holder=team.name))
        return replace(plan, rules=rules, facts=facts)


def _enforced(program: Program) -> Program:
    """The program without its observed clauses, which stop nothing."""

    def agent(plan: AgentPlan) -> AgentPlan:
        if not plan.observed and not any(each.observed for each in plan.behaviors.values()):
            return plan
        behaviors = {name: replace(each, observed=()) for name, each in plan.behaviors.items()}
        return replace(plan, observed=(), behaviors=behaviors)

    return replace(
        program,
        scopes={path: replace(each, observed=()) if each.observed else each for path, each in program.scopes.items()},
        agents={name: agent(each) for name, each in program.agents.items()},
        former_owners={path: agent(each) for path, each in program.former_owners.items()},
        earlier_owners={path: tuple(map(agent, each)) for path, each in program.earlier_owners.items()},
    )

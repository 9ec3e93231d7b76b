"""An agent's verdict plan: all the rules and capabilities that apply to it, wherever they were declared.

They come from its scopes, its coalitions and the agents above it. The gate and the prover both work from this plan.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias, assert_never

from cc2.compiler.model import (
    EMIT_EVENT,
    UNORDERED,
    AgentPlan,
    Behavior,
    Call,
    Capability,
    Choose,
    Clause,
    Composition,
    Deliberate,
    Emit,
    Expression,
    FactPlan,
    Pipeline,
    Program,
    ScopePlan,
    Step,
    lineage,
    stored,
)

from ..past import Audience
from ..reads import facts_in
from .audiences import RequiresPart, audience_of, preconditions_of
from .inheritance import Tools, binds_whole, combined, inherited_clause

HolderKind: TypeAlias = Literal["scope", "agent", "behavior", "coalition"]


@stored("rule")
@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A clause together with the declaration that holds it. It has an `audience` if it reads other threads."""

    clause: Clause
    holder_kind: HolderKind
    holder: str
    audience: Audience | None = None

    @staticmethod
    def of(holder: ScopePlan | AgentPlan, clause: Clause) -> "Rule":
        audience = audience_of(holder, clause.condition)
        if isinstance(holder, ScopePlan):
            return Rule(clause=clause, holder_kind="scope", holder=holder.path, audience=audience)
        return Rule(clause=clause, holder_kind="agent", holder=holder.name, audience=audience)

    @property
    def sees_every_member(self) -> bool:
        """Whether it counts every member's calls in a coalition's run, so that members cannot split a limit.

        A scope's budget is each agent's own, while its other clauses may speak of what several agents do.
        """
        kind = self.clause.kind
        return kind == "floor" or (self.holder_kind == "scope" and kind in ("hard", "shield", "escalate"))


@stored("verdict_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class VerdictPlan:
    """All that governs one agent. A call can be judged from this and a thread's history, without the program.

    A behavior's own clauses stay in `behaviors`, and apply only while it runs. `facts` holds those that are mentioned.
    `tools` names the only tools that the agent may call, and is None when it may call any that it can see.
    `observed` holds the rules that are judged and stop nothing, which proofs and diffs do not read.
    `preconditions` has the parts of each `requires:` that reads other threads.
    """

    agent: str
    revision: str
    facts: Mapping[str, FactPlan] = field(default_factory=dict)
    capabilities: Mapping[str, Capability] = field(default_factory=dict)
    rules: tuple[Rule, ...] = field(default=(), metadata=UNORDERED)
    behaviors: Mapping[str, Behavior] = field(default_factory=dict)
    tools: tuple[str, ...] | None = None
    observed: tuple[Rule, ...] = field(default=(), metadata=UNORDERED)
    preconditions: Mapping[str, tuple[RequiresPart, ...]] = field(default_factory=dict)

    @property
    def all_clauses(self) -> list[Clause]:
        """Every clause that the gate may have to judge, those of behaviors and the observed ones included."""
        of_behaviors = (one for each in self.behaviors.values() for one in (*each.clauses, *each.observed))
        return [*(rule.clause for rule in (*self.rules, *self.observed)), *of_behaviors]

    def may_call(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools or tool == EMIT_EVENT


class _Access(NamedTuple):
    """What an agent may call. `above` holds each agent whose clauses pass down to it, with what that one may call."""

    tools: tuple[str, ...] | None
    capabilities: dict[str, Capability]
    above: list[tuple[AgentPlan, tuple[str, ...] | None]]

    def inherited(self, clause: Clause, upper: Tools) -> Clause | None:
        """The clause of an agent above, if it applies. One that delegates can cause a call of any tool."""
        own = inherited_clause(clause, upper, self.tools)
        delegates = own is None and any(each.delegates_to for each in self.capabilities.values())
        return inherited_clause(clause, upper, None) if delegates else own


def build_verdict_plan(program: Program, name: str, *, playing_for: str | None = None) -> VerdictPlan:
    """The plan of an agent. It holds the floors of each coalition that the agent belongs to, or once did.

    The floors of `playing_for` are left out, for a proof that judges them itself.
    """
    agent = program.agents[name]
    access, rules = _access(program, agent), rules_of(program, name, playing_for=playing_for)
    observed = tuple(_observed_rules(program, agent, access))
    clauses = (rule.clause for rule in (*rules, *observed))
    mentioned = mentioned_facts(access.capabilities.values(), clauses, agent.behaviors.values())
    return VerdictPlan(
        agent=name,
        revision=agent.revision,
        facts={fact: program.facts[fact] for fact in sorted(mentioned)},
        capabilities=access.capabilities,
        rules=rules,
        behaviors=agent.behaviors,
        tools=access.tools,
        observed=observed,
        preconditions=preconditions_of(access.capabilities, _holders(program, agent, access)),
    )


def member_plan(program: Program, name: str, coalition: str) -> VerdictPlan:
    """A member's plan in its coalition's run: its own, which has the coalition's floors, plus the other clauses."""
    plan = build_verdict_plan(program, name)
    clauses = [clause for clause in program.coalitions[coalition].clauses if clause.kind != "floor"]
    rules = (Rule(clause=clause, holder_kind="coalition", holder=coalition) for clause in clauses)
    facts = sorted(mentioned_facts((), clauses).union(plan.facts))
    return replace(plan, rules=(*plan.rules, *rules), facts={fact: program.facts[fact] for fact in facts})


def rules_of(program: Program, name: str, *, playing_for: str | None = None) -> tuple[Rule, ...]:
    """The rules of an agent's plan."""
    agent = program.agents[name]
    access = _access(program, agent)
    scopes = scopes_along(program, agent.scope)
    rules = [Rule.of(scope, one) for scope in scopes for one in scope.clauses]
    # An opponent is held back by the floors that it inherits from a member, so the proof may count on that.
    team = program.coalitions.get(playing_for or "")
    playing_for = playing_for if team and name in team.agents else None
    own = _own_rules(program, agent, playing_for)
    for upper, tools in access.above:
        ever = _ever_callable(program, upper.scope, tools)
        for rule in _own_rules(program, upper, playing_for):
            floor = rule.clause.kind == "floor"
            clause = access.inherited(rule.clause, ever if floor else tools)
            if clause and rule not in own and (floor or upper.scope in program.owners):
                rules.append(replace(rule, clause=clause))
    return (*rules, *own)


def _observed_rules(program: Program, agent: AgentPlan, access: _Access) -> Iterator[Rule]:
    """The observed clauses that would bind the agent if they were enforced."""
    for scope in scopes_along(program, agent.scope):
        yield from (Rule.of(scope, one) for one in scope.observed)
    for upper, tools in access.above:
        for written in upper.observed if upper.scope in program.owners else ():
            if clause := access.inherited(written, tools):
                yield Rule.of(upper, clause)
    yield from (Rule.of(agent, one) for one in agent.observed)


def _holders(program: Program, agent: AgentPlan, access: _Access) -> Iterator[ScopePlan | AgentPlan]:
    """All that may declare a capability of the agent."""
    yield from scopes_along(program, agent.scope)
    yield from (upper for upper, _ in access.above)
    yield agent


def capabilities_of(program: Program, name: str) -> dict[str, Capability]:
    """An agent's capabilities: its own, its scopes', and those that agents above it declare for its tools."""
    return _access(program, program.agents[name]).capabilities


def callable_tools(program: Program, name: str) -> tuple[str, ...] | None:
    """The only tools that an agent may call, or None if it may call any that it can see."""
    return _access(program, program.agents[name]).tools


def visible_tools(program: Program, name: str) -> frozenset[str] | None:
    """The tools that every view on an agent's path lists, those of agents above included. None if there is no view."""
    return _view(_levels(program, program.agents[name]))


def scopes_along(program: Program, path: str) -> list[ScopePlan]:
    """The declared scopes, from the root down to `path`."""
    return [program.scopes[each] for each in lineage(path) if each in program.scopes]


def agents_above(program: Program, agent: AgentPlan) -> list[AgentPlan]:
    """The owners of enclosing scopes, from the root down. A former owner counts only if it left floors behind."""
    found = []
    for path in lineage(agent.scope)[:-1]:
        if path in program.owners:
            found.append(program.owners[path])
        elif (former := program.former_owners.get(path)) and former.name != agent.name:
            found += [former] if any(rule.clause.kind == "floor" for rule in _own_rules(program, former)) else []
    return found


def _ever_callable(program: Program, path: str, now: Tools) -> Tools:
    """The tools that a path's owner may call, or once had a floor on.

    An agent cannot free a tool of its floors by giving the tool up to an agent below.
    """
    each = [now]
    for earlier in program.earlier_owners.get(path, ()):
        floors = (clause for clause in earlier.clauses if clause.kind == "floor" and not binds_whole(clause))
        each += [floor.on or _access(program, earlier).tools for floor in floors]
    return None if None in each else {tool for tools in each for tool in tools or ()}


def _own_rules(program: Program, agent: AgentPlan, playing_for: str | None = None) -> list[Rule]:
    """The agent's clauses, and the floors of its coalitions."""
    name = agent.name
    live = (team for team in program.coalitions.values() if team.name != playing_for)
    teams = [(team.name, team.clauses) for team in live if name in team.agents]
    teams += [(team.name, team.floors) for team in program.former_coalitions if name in team.agents]
    rules = [Rule.of(agent, clause) for clause in agent.clauses]
    for team, clauses in sorted(teams, key=lambda team: team[0]):
        rules += [Rule(clause=one, holder_kind="coalition", holder=team) for one in clauses if one.kind == "floor"]
    return rules


def _access(program: Program, agent: AgentPlan) -> _Access:
    """What the agent may call, worked out from the root down, since each agent depends on those above it."""
    above: list[tuple[AgentPlan, tuple[str, ...] | None]] = []
    passed_down: dict[str, Capability] = {}
    for each in (*agents_above(program, agent), agent):
        holders: list[ScopePlan | AgentPlan] = [*scopes_along(program, each.scope), each]
        declared = {tool: one for holder in holders for tool, one in holder.capabilities.items()}
        tools = _callable(_levels(program, each), declared or passed_down)
        capabilities = {tool: one for tool, one in passed_down.items() if tools is None or tool in tools}
        for tool, one in declared.items():
            capabilities[tool] = combined(passed_down[tool], one) if tool in passed_down else one
        passed_down |= capabilities
        above.append((each, tools))
    return _Access(tools, capabilities, above[:-1])


def _callable(levels: list[Composition], capabilities: Mapping[str, Capability]) -> tuple[str, ...] | None:
    if not capabilities:
        return None
    # Every view names each tool that it lets through, and a capability cannot call one that a view hides.
    if (view := _view(levels)) is not None:
        return tuple(sorted(view))
    return None if any(level.all_tools for level in levels) else tuple(sorted(capabilities))


def _levels(program: Program, agent: AgentPlan) -> list[Composition]:
    owners = (program.owners[path] for path in lineage(agent.scope)[:-1] if path in program.owners)
    holders: list[ScopePlan | AgentPlan] = [*scopes_along(program, agent.scope), *owners, agent]
    return [holder.composition for holder in holders]


def _view(levels: list[Composition]) -> frozenset[str] | None:
    views = [frozenset(level.tool_view) for level in levels if level.tool_view is not None]
    return frozenset.intersection(*views) if views else None


def mentioned_facts(
    capabilities: Iterable[Capability], clauses: Iterable[Clause], behaviors: Iterable[Behavior] = ()
) -> set[str]:
    facts: set[str] = set()
    expressions = [clause.condition for clause in clauses]
    for capability in capabilities:
        facts |= capability.changes.union(capability.reveals)
        expressions.append(capability.requires)
    for behavior in behaviors:
        expressions += [clause.condition for clause in (*behavior.clauses, *behavior.observed)]
        expressions += step_expressions(behavior.steps)
    return facts.union(*map(facts_in, expressions))


def step_calls(steps: Iterable[Step]) -> Iterator[Call]:
    """Every call that the steps can make, in reading order."""
    for step in steps:
        match step:
            case Call():
                yield step
            case Choose():
                yield from step_calls(step.options)
            case Pipeline():
                yield from (call for stage in step.stages for call in stage)
            case Deliberate() | Emit():
                pass
            case _:
                assert_never(step)


def step_expressions(steps: Iterable[Step]) -> Iterator[Expression]:
    for step in steps:
        match step:
            case Call():
                yield from step.arguments.values()
            case Emit():
                yield from step.fields.values()
            case Deliberate():
                yield step.condition
            case Choose():
                yield from step_expressions(step.options)
            case Pipeline():
                yield from step_expressions(call for stage in step.stages for call in stage)
            case _:
                assert_never(step)

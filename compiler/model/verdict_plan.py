"""All that governs one agent, gathered from its scopes and coalitions. The prover and the gate both read this."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .expressions import Expression, facts_in
from .plans import (
    EMIT_EVENT,
    UNORDERED,
    Behavior,
    Call,
    Capability,
    Choose,
    Clause,
    Deliberate,
    Emit,
    FactPlan,
    Pipeline,
    Program,
    ScopePlan,
    Step,
    lineage,
)

HolderKind: TypeAlias = Literal["scope", "agent", "behavior", "coalition"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A clause together with the declaration that it stands in."""

    clause: Clause
    holder_kind: HolderKind
    holder: str


@dataclass(frozen=True, slots=True, kw_only=True)
class VerdictPlan:
    """Self-contained: a call can be judged from this and a thread's history, with no program at hand.

    A behavior's own clauses stay in `behaviors`, and apply only while it runs. `facts` holds those that are mentioned.
    `tools` names the only tools that the agent may call, and is None when it may call any that it can see.
    """

    agent: str
    revision: str
    facts: Mapping[str, FactPlan] = field(default_factory=dict)
    capabilities: Mapping[str, Capability] = field(default_factory=dict)
    rules: tuple[Rule, ...] = field(default=(), metadata=UNORDERED)
    behaviors: Mapping[str, Behavior] = field(default_factory=dict)
    tools: tuple[str, ...] | None = None

    def may_call(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools or tool == EMIT_EVENT


def verdict_plan(program: Program, name: str, *, playing_for: str | None = None) -> VerdictPlan:
    """The plan of an agent. It holds the floors of each coalition that the agent belongs to.

    Those of `playing_for` are left out, for a proof that judges them itself.
    """
    agent = program.agents[name]
    capabilities = capabilities_of(program, name)
    rules = [
        Rule(clause=clause, holder_kind="scope", holder=scope.path)
        for scope in scopes_along(program, agent.scope)
        for clause in scope.clauses
    ]
    rules += [Rule(clause=clause, holder_kind="agent", holder=name) for clause in agent.clauses]
    for _, coalition in sorted(program.coalitions.items()):
        if name in coalition.agents and coalition.name != playing_for:
            floors = (clause for clause in coalition.clauses if clause.kind == "floor")
            rules += [Rule(clause=floor, holder_kind="coalition", holder=coalition.name) for floor in floors]
    mentioned = mentioned_facts(capabilities.values(), (rule.clause for rule in rules), agent.behaviors.values())
    return VerdictPlan(
        agent=name,
        revision=agent.revision,
        facts={fact: program.facts[fact] for fact in sorted(mentioned)},
        capabilities=capabilities,
        rules=tuple(rules),
        behaviors=agent.behaviors,
        tools=callable_tools(program, name),
    )


def callable_tools(program: Program, name: str) -> tuple[str, ...] | None:
    """The only tools that an agent may call, or None if it may call any that it can see."""
    agent, capabilities = program.agents[name], capabilities_of(program, name)
    if not capabilities:
        return None
    levels = [*(scope.composition for scope in scopes_along(program, agent.scope)), agent.composition]
    if views := [frozenset(level.tool_view) for level in levels if level.tool_view is not None]:
        return tuple(sorted(frozenset.intersection(*views)))
    return None if any(level.all_tools for level in levels) else tuple(sorted(capabilities))


def scopes_along(program: Program, path: str) -> list[ScopePlan]:
    """Those that are declared, from the root down to `path`."""
    return [program.scopes[each] for each in lineage(path) if each in program.scopes]


def capabilities_of(program: Program, name: str) -> dict[str, Capability]:
    """Those of an agent's scopes, and its own."""
    agent = program.agents[name]
    inherited = {tool: one for scope in scopes_along(program, agent.scope) for tool, one in scope.capabilities.items()}
    return {**inherited, **agent.capabilities}


def mentioned_facts(
    capabilities: Iterable[Capability], clauses: Iterable[Clause], behaviors: Iterable[Behavior] = ()
) -> set[str]:
    facts: set[str] = set()
    expressions = [clause.condition for clause in clauses]
    for capability in capabilities:
        facts |= capability.changes
        expressions.append(capability.requires)
    for behavior in behaviors:
        expressions += [clause.condition for clause in behavior.clauses]
        expressions += step_expressions(behavior.steps)
    return facts.union(*map(facts_in, expressions))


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

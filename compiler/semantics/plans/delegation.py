"""What `delegates_to:` means for plans: whom an agent can set to work, and how its rules judge their calls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from cc2.compiler.model import AgentPlan, Capability, Clause, Program, ScopePlan
from cc2.compiler.model import expressions as ex

from ..reads import facts_in, reads_of
from .verdict_plan import Rule, VerdictPlan, build_verdict_plan


def delegating_capabilities(plan: VerdictPlan) -> dict[str, str]:
    """The callee of each delegating capability that the agent may call, by tool."""
    held = plan.capabilities.items()
    return {tool: each.delegates_to for tool, each in held if each.delegates_to and plan.may_call(tool)}


def named_callees(*holders: AgentPlan | ScopePlan) -> set[str]:
    """The agents that these declarations name in `delegates_to:`."""
    return {each.delegates_to for holder in holders for each in holder.capabilities.values() if each.delegates_to}


def has_delegation(program: Program) -> bool:
    return bool(named_callees(*program.agents.values(), *program.scopes.values()))


def behaviors_for(callee: AgentPlan, tool: str) -> list[str]:
    """The behaviors that a delegating capability could start: its name is the event. None means the agent's runtime."""
    triggered = [name for name, behavior in callee.behaviors.items() if tool in behavior.triggers_on]
    if tool in callee.behaviors and (not triggered or tool in triggered):
        return [tool]
    return triggered or ([] if callee.has_runtime else list(callee.behaviors))


class DelegationGraph:
    """Who delegates to whom. `plan` gives an agent's verdict plan, or None if there is no such agent."""

    def __init__(self, plan: Callable[[str], VerdictPlan | None]) -> None:
        self._find = cache(plan)

    @classmethod
    def of(cls, program: Program) -> "DelegationGraph":
        build = partial(build_verdict_plan, program)
        return cls(lambda name: build(name) if name in program.agents else None)

    def plan(self, agent: str) -> VerdictPlan:
        plan = self._find(agent)
        assert plan is not None
        return plan

    def callees(self, agent: str) -> list[str]:
        """Those that the agent delegates to itself."""
        return sorted(filter(self._find, set(delegating_capabilities(self.plan(agent)).values())))

    def reach(self, *agents: str) -> list[str]:
        """These agents, and all that they delegate to at any depth, nearest first."""
        found = list(dict.fromkeys(filter(self._find, agents)))
        seen = set(found)
        for agent in found:
            found += (new := [callee for callee in self.callees(agent) if callee not in seen])
            seen.update(new)
        return found

    def below(self, agent: str) -> list[str]:
        """All that the agent delegates to, at any depth."""
        return self.reach(*self.callees(agent))

    def capabilities_under(self, callee: str) -> Iterator[tuple[str, Capability]]:
        """Each capability that may be called while the callee works, with its agent."""
        for agent in self.reach(callee):
            plan = self.plan(agent)
            yield from ((agent, each) for tool, each in plan.capabilities.items() if plan.may_call(tool))

    def facts_changed_by(self, callee: str) -> frozenset[str]:
        """The facts that only the callee's own calls change, whatever the delegating capability declares of them."""
        return frozenset[str]().union(*(each.changes for _, each in self.capabilities_under(callee)))


def caller_plan(caller: VerdictPlan, callee: VerdictPlan) -> VerdictPlan:
    """The plan by which a caller judges a callee's calls: its own clauses, over the callee's effects and costs."""
    tools = [tool for tool in {**caller.capabilities, **callee.capabilities} if callee.may_call(tool)]
    return replace(
        caller,
        facts={**caller.facts, **callee.facts},
        capabilities={tool: _as_judged(caller, callee, tool) for tool in tools},
        rules=(*caller.rules, *_against_undeclared_effects(caller, callee, tools)),
        tools=callee.tools,
        preconditions={},
    )


def _as_judged(caller: VerdictPlan, callee: VerdictPlan, tool: str) -> Capability:
    """The caller's `args:` hold too, since its clauses may be as strict as they are only for those types."""
    own, theirs = (plan.capabilities.get(tool) or Capability(name=tool) for plan in (caller, callee))
    types = {**(own.args or {}), **dict.fromkeys(theirs.secret_arguments, "secret")}
    return replace(theirs, requires=ex.TRUE, times=None, args=types or None, span=own.span or theirs.span)  # type: ignore[arg-type]


def _against_undeclared_effects(caller: VerdictPlan, callee: VerdictPlan, tools: list[str]) -> Iterator[Rule]:
    """A denial of each tool that the caller knows to change a fact which its clauses read, and the callee does not."""
    shared = [caller.capabilities[tool] for tool in tools if tool in caller.capabilities]
    watched = set[str]().union(*(facts_in(clause.condition) for clause in caller.all_clauses)) if shared else set()
    for own in shared:
        theirs = callee.capabilities.get(own.name) or Capability(name=own.name)
        if lacking := sorted((own.changes - theirs.changes) & watched):
            message = (
                f"{caller.agent} declares that {own.name} changes {', '.join(lacking)}, "
                f"so {callee.agent} must declare that too"
            )
            clause = Clause(kind="hard", condition=ex.Truth(False), on=(own.name,), message=message, span=own.span)
            yield Rule(clause=clause, holder_kind="agent", holder=caller.agent)


def reads_cost(plan: VerdictPlan, team_clauses: tuple[Clause, ...], tool: str) -> bool:
    """Whether a coalition's proof depends on what a member's step costs."""
    clauses = (*team_clauses, *(rule.clause for rule in plan.rules))
    if any(clause.cost is not None and clause.covers(tool) for clause in clauses):
        return True
    conditions = (*(clause.condition for clause in clauses), *(each.requires for each in plan.capabilities.values()))
    return any(read.source == "spent" for condition in conditions for read in reads_of(condition))

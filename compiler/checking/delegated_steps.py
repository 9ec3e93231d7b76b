"""Checks that a delegating capability declares all that its callee can do, as far as a coalition's proof reads it.

A proof takes the capability for one step with its declared effects and cost, and never looks at the callee.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from cc2.arith.resource import exact, inexact

from ..diagnostics import Diagnostic
from ..model import Capability, Choose, CoalitionPlan, Program, Step
from ..semantics import (
    Amount,
    DelegationGraph,
    behaviors_for,
    delegating_capabilities,
    facts_in,
    reads_cost,
    show_atom,
    step_calls,
)

_WAYS = (("sets", "may_set", "set"), ("clears", "may_clear", "clear"))


def uncovered_steps(program: Program, graph: DelegationGraph, callees_first: Sequence[str]) -> Iterator[Diagnostic]:
    """`callees_first` has every agent, each after those that it delegates to."""
    work = _CalleeWork(program, graph, callees_first if program.coalitions else ())
    for team in program.coalitions.values():
        others = (name for name in program.agents if name not in team.agents)
        opponents = {name for name in others if team.against is None or name in team.against}
        members = [name for name in team.agents if name in program.agents]
        read = cache(lambda team=team, others=opponents: _facts_read(program, graph, team, others))
        for agent in (*members, *sorted(opponents)):
            plan = graph.plan(agent)
            for tool, callee in delegating_capabilities(plan).items():
                step = plan.capabilities[tool]
                # What an opposing callee does is among the opposition's moves already.
                doers = [each for each in work.capabilities(step) if agent in members or each[0] not in opponents]
                yield from _effects(team, step, doers, read()) if doers else ()
                if agent in members:
                    yield from _reveals(team, step, doers)
                if agent in members and reads_cost(plan, team.clauses, tool) and exact(step.cost) < work.cost(step):
                    most = inexact(work.cost(step))
                    what = f"{tool} declares a cost of {step.cost}, and {callee} can spend {most} in it"
                    hint = f"write `cost: {most}`, or limit {callee} with `times:` or a `budget cost:`"
                    yield _uncovered(team, step, what, hint)


def _uncovered(team: CoalitionPlan, step: Capability, what: str, hint: str) -> Diagnostic:
    message = f"{what}, which the proof of {team.name} depends on"
    return Diagnostic("error", "delegation_not_covered", message, step.span, hint)


def _effects(
    team: CoalitionPlan, step: Capability, doers: Sequence[tuple[str, Capability]], read: Collection[str]
) -> Iterator[Diagnostic]:
    for fact in sorted({fact for _, each in doers for fact in each.changes if fact in read}):
        ways = {
            may: (sure, verb, found)
            for sure, may, verb in _WAYS
            if (found := [(agent, each) for agent, each in doers if fact in getattr(each, sure) + getattr(each, may)])
        }
        for may, (sure, verb, found) in ways.items():
            agent, doer = found[0]
            is_sure = len(ways) == 1 and any(fact in getattr(each, sure) for _, each in found)
            if fact in getattr(step, may) or (fact in getattr(step, sure) and is_sure):
                continue
            options = ", ".join(f"{option}: {show_atom(fact)}" for option in ([sure] if is_sure else ways))
            if fact in step.certain:
                what = f"{step.name} declares that it always changes {fact}, and {step.delegates_to} may not"
                yield _uncovered(team, step, what, f"write `{options}` instead")
            else:
                what = f"{step.name} does not declare that {agent}'s {doer.name} can {verb} {fact} in it"
                yield _uncovered(team, step, what, f"add `{options}` to it")
            break


def _reveals(team: CoalitionPlan, step: Capability, doers: Sequence[tuple[str, Capability]]) -> Iterator[Diagnostic]:
    for fact in step.reveals:
        hint = f"remove it from `reveals:`, or add `reveals: {show_atom(fact)}` to "
        if not any(fact in each.reveals for _, each in doers):
            what = f"{step.name} reveals {fact}, and no capability of {step.delegates_to} does"
            yield _uncovered(team, step, what, f"{hint}one")
        elif unseen := next((each for _, each in doers if fact in each.changes and fact not in each.reveals), None):
            what = f"{step.name} reveals {fact}, and {unseen.name} can change it unseen"
            yield _uncovered(team, step, what, hint + unseen.name)


def _facts_read(program: Program, graph: DelegationGraph, team: CoalitionPlan, opponents: Collection[str]) -> set[str]:
    """Those of the coalition's and its members' conditions, and of the conditions on each move that changes one."""

    def in_conditions(capabilities: Iterable[Capability], agent: str | None) -> set[str]:
        clauses = (rule.clause for rule in graph.plan(agent).rules) if agent else ()
        conditions = (*(each.requires for each in capabilities), *(clause.condition for clause in clauses))
        return set[str]().union(*map(facts_in, conditions))

    read = facts_in(team.ensure.condition).union(*(facts_in(clause.condition) for clause in team.clauses))
    for member in program.agents.keys() & team.agents:
        read |= in_conditions(graph.plan(member).capabilities.values(), member)
    worlds = (plan for name, plan in program.environments.items() if team.against is None or name in team.against)
    moves: list[tuple[Capability, str | None]] = [
        *((each, agent) for agent in opponents for each in graph.plan(agent).capabilities.values()),
        *((each, None) for plan in worlds for each in plan.capabilities.values()),
    ]
    while relevant := [(each, agent) for each, agent in moves if not read.isdisjoint(each.changes)]:
        moves = [move for move in moves if read.isdisjoint(move[0].changes)]
        read = read.union(*(in_conditions([each], agent) for each, agent in relevant))
    return read


class _CalleeWork:
    """What one call of each delegating capability can come to."""

    def __init__(self, program: Program, graph: DelegationGraph, callees_first: Sequence[str]) -> None:
        self._program, self._graph = program, graph
        self._costs: dict[tuple[str, str], Amount] = {}
        for agent in callees_first:
            for tool, callee in delegating_capabilities(graph.plan(agent)).items():
                self._costs[tool, callee] = self._most_spent(graph.plan(agent).capabilities[tool])

    def capabilities(self, step: Capability) -> list[tuple[str, Capability]]:
        """Each that can be called inside it, at any depth, with its agent."""
        pending, found = [step], dict[tuple[str, str], Capability]()
        for outer in pending:
            for each, _ in self._calls(outer):
                if (key := (outer.delegates_to or "", each.name)) not in found:
                    found[key] = each
                    pending += [each] if each.delegates_to else []
        return [(agent, each) for (agent, _), each in found.items()]

    def cost(self, step: Capability) -> Amount:
        return self._costs.get((step.name, step.delegates_to or ""), 0)

    def _most_spent(self, step: Capability) -> Amount:
        """Where nothing limits a capability, one call of it. A run stops the callee at the declared cost."""
        clauses = (rule.clause for rule in self._graph.plan(step.delegates_to or "").rules)
        budgets = [clause for clause in clauses if clause.kind == "budget" and clause.on is None]
        prices = [(exact(each.cost) + self.cost(each), most) for each, most in self._calls(step)]
        total: Amount = sum(price * (1 if most is None else most) for price, most in prices)
        limits: list[Amount] = [exact(budget.cost) for budget in budgets if budget.cost is not None]
        dearest = max((price for price, _ in prices), default=0)
        limits += [budget.calls * dearest for budget in budgets if budget.calls is not None]
        is_bounded = all(most is not None or not price for price, most in prices)
        return min([*limits, total] if is_bounded or not limits else limits)

    def _calls(self, step: Capability) -> list[tuple[Capability, int | None]]:
        """The callee's capabilities that it can call, each with the most calls, or None if there is no limit."""
        callee = self._program.agents[step.delegates_to or ""]
        plan = self._graph.plan(callee.name)
        callable_ = [each for tool, each in plan.capabilities.items() if plan.may_call(tool)]
        if not (behaviors := behaviors_for(callee, step.name)):
            return [(each, each.times) for each in callable_]
        counts = sum(map(_most_calls, callee.behaviors[behaviors[0]].steps), Counter[str]())
        return [(each, counts[each.name]) for each in callable_ if counts[each.name]]


def _most_calls(step: Step) -> Counter[str]:
    most = Counter[str]()
    for option in step.options if isinstance(step, Choose) else [step]:
        most |= Counter(call.tool for call in step_calls([option]))
    return most

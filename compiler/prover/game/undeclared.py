"""Models the calls that an opposing agent can make to tools that it does not declare, where they affect a proof."""

from dataclasses import replace

from cc2.compiler.analysis import other_tool
from cc2.compiler.model import EMIT_EVENT, AgentPlan, Capability, Clause, Program, ScopePlan
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import VerdictPlan, facts_in, invariant_of, reads_of, visible_tools, watches_every_state


def opposing_plan(program: Program, plan: VerdictPlan) -> VerdictPlan:
    """The plan of an opponent, with the effects that others declare for tools that its view names and it does not.

    Its own gate is not told of those effects, so none of its conditions on the facts concerned can be relied on.
    """
    named = visible_tools(program, plan.agent) if plan.agent in program.agents else None
    moves = [as_declared(program, tool) for tool in sorted(set(named or ()).difference(plan.capabilities))]
    if not (unseen := {fact for move in moves for fact in move.changes}):
        return plan
    capabilities = {
        tool: one if unseen.isdisjoint(facts_in(one.requires)) else replace(one, requires=ex.TRUE)
        for tool, one in plan.capabilities.items()
    }
    return replace(
        plan,
        facts={fact: program.facts[fact] for fact in sorted(unseen.union(plan.facts))},
        capabilities=capabilities | {move.name: move for move in moves if move.changes},
        rules=tuple(rule for rule in plan.rules if unseen.isdisjoint(facts_in(rule.clause.condition))),
    )


def as_declared(program: Program, tool: str) -> Capability:
    """What agents and scopes say that the tool does. An effect is certain only if they all declare it so."""
    holders: list[AgentPlan | ScopePlan] = [*program.agents.values(), *program.scopes.values()]
    found = [holder.capabilities[tool] for holder in holders if tool in holder.capabilities]
    rises = {fact for one in found for fact in (*one.sets, *one.may_set)}
    falls = {fact for one in found for fact in (*one.clears, *one.may_clear)}
    sets = {fact for fact in rises if all(fact in one.sets for one in found)}
    clears = {fact for fact in falls if all(fact in one.clears for one in found)}
    return Capability(
        name=tool,
        sets=tuple(sorted(sets)),
        clears=tuple(sorted(clears)),
        may_set=tuple(sorted(rises - sets)),
        may_clear=tuple(sorted(falls - clears)),
    )


def undeclared_moves(plan: VerdictPlan) -> dict[str, Capability]:
    """The undeclared tools as capabilities with no effect. The agent's own rules still count and order their calls."""
    if not plan.capabilities:
        return {}
    clauses = [rule.clause for rule in plan.rules if rule.clause.kind in ("hard", "shield", "floor")]
    conditions = [*(clause.condition for clause in clauses), *(one.requires for one in plan.capabilities.values())]
    found = {read for condition in conditions for read in reads_of(condition)}
    tools = {read.name for read in found if read.source == "calls"}
    if any(map(_sees_order_of_calls, clauses)):
        tools |= {read.name for read in found if read.source == "calling"}
        tools |= {tool for clause in clauses for tool in clause.on or ()}
        # No rule can tell the remaining tools apart, so one stands for them all.
        named = tools.union(plan.capabilities)
        others = [other_tool(named)] if plan.tools is None else [*plan.tools, EMIT_EVENT]
        tools.update([tool for tool in others if tool not in named][:1])
    return {tool: Capability(name=tool) for tool in sorted(tools.difference(plan.capabilities)) if plan.may_call(tool)}


def _sees_order_of_calls(clause: Clause) -> bool:
    if clause.kind == "hard" or invariant_of(clause.condition) is not None:
        return False
    return not watches_every_state(clause) or any(
        isinstance(part, ex.TemporalNext) for part in ex.walk(clause.condition)
    )

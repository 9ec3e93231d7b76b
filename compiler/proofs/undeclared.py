"""The tools that an opposing agent may call without declaring them, where such a call can unlock one of its moves."""

from ..meaning.demands import other_tool
from ..meaning.invariants import invariant_of
from ..model import expressions as ex
from ..model.monitors import watches_every_state
from ..model.plans import EMIT_EVENT, Capability, Clause
from ..model.verdict_plan import VerdictPlan


def undeclared_moves(plan: VerdictPlan) -> dict[str, Capability]:
    """Each as a capability with no options. It changes no fact, but its agent's rules count it and see its order."""
    if not plan.capabilities:
        return {}
    clauses = [rule.clause for rule in plan.rules if rule.clause.kind in ("hard", "shield", "floor")]
    conditions = [*(clause.condition for clause in clauses), *(one.requires for one in plan.capabilities.values())]
    parts = [part for condition in conditions for part in ex.walk(condition)]
    tools = {part.tool for part in parts if isinstance(part, ex.Calls)}
    if any(map(_sees_order_of_calls, clauses)):
        tools |= {part.tool for part in parts if isinstance(part, ex.Calling)}
        tools |= {tool for clause in clauses for tool in clause.on or ()}
        # No rule can tell the remaining tools apart, so one stands for them all.
        named = tools.union(plan.capabilities)
        others = [other_tool(named)] if plan.tools is None else [*plan.tools, EMIT_EVENT]
        tools.update([tool for tool in others if tool not in named][:1])
    return {tool: Capability(name=tool) for tool in sorted(tools.difference(plan.capabilities)) if plan.may_call(tool)}


def _sees_order_of_calls(clause: Clause) -> bool:
    if clause.kind == "hard" or invariant_of(clause.condition) is not None:
        return False
    return not watches_every_state(clause) or any(isinstance(part, ex.Next) for part in ex.walk(clause.condition))

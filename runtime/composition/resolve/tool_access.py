"""Which of the tools that an agent can see it is offered, and why it is refused the others."""

from collections.abc import Collection, Iterable

from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, Program
from cc2.compiler.semantics.inheritance import binds_whole
from cc2.compiler.semantics.printing import show_atom
from cc2.compiler.semantics.verdict_plan import VerdictPlan, callable_tools

from .declarations import ScopeDeclarations

_PREFERENCES = ("prefer", "soft")


def undeclared_tools(level: ScopeDeclarations, plan: VerdictPlan | None, visible: Iterable[str]) -> dict[str, str]:
    """The tools that neither a capability nor a view names, each with what to write."""
    allowed = plan.tools if plan else _tools_at_root(level)
    who = plan.agent if plan else "a runtime in the root scope"
    return {
        tool: f"{who} has no capability for the tool {tool}: "
        f"declare `capability {show_atom(tool)}`, name it in `view tools: […]`, or write `view tools: :all`"
        for tool in visible
        if allowed is not None and tool not in allowed
    }


def uninheritable_tools(upper: VerdictPlan, own_tools: Collection[str]) -> dict[str, str]:
    """The tools of an agent's own plugins that its clauses without `on:` would not cover for the agents below it."""
    clauses = (rule.clause for rule in upper.rules if rule.holder_kind != "scope")
    if not any(one.on is None and one.kind not in _PREFERENCES and not binds_whole(one) for one in clauses):
        return {}
    return {
        tool: f"the tool {tool} comes from a plugin of {upper.agent}, which may not call it, so its rules would not "
        f"cover the call: declare `capability {show_atom(tool)}` in {upper.agent}, or move the plugin to a scope"
        for tool in own_tools
        if not upper.may_call(tool)
    }


def _tools_at_root(level: ScopeDeclarations) -> tuple[str, ...] | None:
    """Those of a registered runtime that is run by its own name."""
    if level.path != ROOT_SCOPE or level.scope is None:
        return None
    stand_in = AgentPlan(name="", revision="", scope=ROOT_SCOPE)
    return callable_tools(Program(scopes={ROOT_SCOPE: level.scope}, agents={"": stand_in}), "")

"""Finds the tools that an agent can see but may not call, with a message for each."""

from collections.abc import Collection, Iterable

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, Program
from cc2.compiler.semantics import VerdictPlan, binds_whole, callable_tools, show_atom

from .declarations import ScopeDeclarations

_PREFERENCES = ("prefer", "soft")


def undeclared_tools(
    declarations: ScopeDeclarations, plan: VerdictPlan | None, visible: Iterable[str]
) -> dict[str, str]:
    """The visible tools that neither a capability nor a view names."""
    allowed = plan.tools if plan else _tools_at_root(declarations)
    who = plan.agent if plan else "a runtime in the root scope"
    return {
        tool: f"{who} has no capability for the tool {tool}: "
        f"declare `capability {show_atom(tool)}`, name it in `view tools: […]`, or write `view tools: :all`"
        for tool in visible
        if allowed is not None and tool not in allowed
    }


def uninheritable_tools(upper: VerdictPlan, own_tools: Collection[str]) -> dict[str, str]:
    """The tools of an agent's own plugins that the agents below it may not call.

    Its clauses without `on:` cover only the tools that it may call itself, so a call from below would escape them.
    """
    clauses = (rule.clause for rule in upper.rules if rule.holder_kind != "scope")
    if not any(one.on is None and one.kind not in _PREFERENCES and not binds_whole(one) for one in clauses):
        return {}
    return {
        tool: f"the tool {tool} comes from a plugin of {upper.agent}, which may not call it, so its rules would not "
        f"cover the call: declare `capability {show_atom(tool)}` in {upper.agent}, or move the plugin to a scope"
        for tool in own_tools
        if not upper.may_call(tool)
    }


def _tools_at_root(declarations: ScopeDeclarations) -> tuple[str, ...] | None:
    """The tools that a registered runtime may call when it is run by its own name. None means all."""
    if declarations.path != ROOT_SCOPE or declarations.scope is None:
        return None
    stand_in = AgentPlan(name="", revision="", scope=ROOT_SCOPE)
    return callable_tools(Program(scopes={ROOT_SCOPE: declarations.scope}, agents={"": stand_in}), "")

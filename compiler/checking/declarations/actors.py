"""Lowers `scope`, `agent`, `defmodule` and `environment` blocks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, CoalitionPlan, EnvironmentPlan, ScopePlan, codec, default_scope
from cc2.compiler.semantics import show_atom
from cc2.compiler.syntax import tree

from .. import reading
from ..checker import Checker
from ..outline import DeclaredTools, declared_tools, name_of
from ..placement import TypeContext
from ..reading import Statement
from .behaviors import behaviors
from .capabilities import capabilities
from .clauses import governing
from .composition import composition

_REVISION_DIGITS = 12
_MODULES = ("BoxAndBox.Agent", "BoxAndBox.Governed")

Revised = TypeVar("Revised", AgentPlan, CoalitionPlan)


def scope(checker: Checker, line: Statement) -> ScopePlan | None:
    path = reading.scope_path(checker, line.arguments[0])
    if path is None:
        return None
    lines = list(reading.statements(checker, line.body, "scope"))
    toolbox = checker.scope_tools(path)
    enclosing = [declared for declared in checker.scopes_along(path) if declared.path != path]
    governed = governing(checker, lines, toolbox, toolbox)
    return ScopePlan(
        path=path,
        composition=composition(checker, lines),
        capabilities=capabilities(checker, lines, TypeContext(where="`requires:`", toolbox=toolbox), enclosing),
        clauses=governed.clauses,
        observed=governed.observed,
        span=checker.span(line.node),
    )


def agent(checker: Checker, line: Statement, beside: Sequence[Statement] = ()) -> AgentPlan:
    """Lowers an agent. `beside` are the behaviors that stand next to it in a module."""
    name = reading.address(checker, line.arguments[0]) or "?"
    labels = {key: reading.name(checker, node) for key, node in line.options.items() if key in ("runtime", "profile")}
    path = _own_scope(checker, line) or default_scope(name)
    lines = [*reading.statements(checker, line.body, "agent"), *beside]
    declared = declared_tools(name, line.node)._replace(path=path)
    toolbox = checker.agent_tools(declared)
    _warn_of_hidden_capabilities(checker, lines, [*checker.scopes_along(path), declared])
    judged = checker.with_delegated(toolbox)
    context = TypeContext(where="`requires:`", toolbox=judged)
    governed = governing(checker, lines, judged, judged)
    plan = AgentPlan(
        name=name,
        revision="",
        scope=path,
        runtime=labels.get("runtime"),
        profile=labels.get("profile"),
        composition=composition(checker, lines),
        capabilities=capabilities(checker, lines, context, checker.scopes_along(path)),
        clauses=governed.clauses,
        observed=governed.observed,
        behaviors=behaviors(checker, lines, toolbox),
        span=checker.span(line.node),
    )
    return with_revision(checker, line, plan)


def _warn_of_hidden_capabilities(checker: Checker, lines: Sequence[Statement], along: Sequence[DeclaredTools]) -> None:
    for line in lines:
        if line.keyword == "capability" and (name := name_of(line.arguments[0])):
            for scope in along:
                if scope.view is not None and name not in scope.view:
                    message = f'the view of "{scope.path}" hides the tool that this capability runs'
                    checker.warn("hidden_tool", message, line.arguments[0], f"add `{show_atom(name)}` to `view tools:`")


def with_revision(checker: Checker, line: Statement, plan: Revised) -> Revised:
    written = line.options.get("revision")
    return replace(plan, revision=(reading.name(checker, written) or "") if written else derived_revision(plan))


def derived_revision(plan: AgentPlan | CoalitionPlan) -> str:
    """The revision of a plan that was given none, and so holds an empty one."""
    return codec.digest(plan)[:_REVISION_DIGITS]


def _own_scope(checker: Checker, line: Statement) -> str | None:
    written = line.options.get("scope")
    path = reading.scope_path(checker, written) if written else None
    if written and path == ROOT_SCOPE:
        checker.error("bad_value", "an agent cannot own the root scope", written, "leave `scope:` out, or name a child")
    return path


def module(checker: Checker, line: Statement) -> AgentPlan | None:
    if not _module_name(line.arguments[0])[:1].isupper():
        checker.error("bad_value", "a module's name is a capitalised word", line.arguments[0], "write `defmodule Name`")
    lines = list(reading.statements(checker, line.body, "defmodule"))
    agents = [each for each in lines if each.keyword == "agent"]
    if not agents:
        checker.error("bad_form", "this module has no agent", line.arguments[0], "add `agent :name do … end` to it")
        return None
    for extra in agents[1:]:
        hint = "give each agent a module of its own"
        checker.error("duplicate", "a module holds one agent", extra.node.head, hint, first=agents[0].node.head)
    plan = agent(checker, agents[0], [each for each in lines if each.keyword == "behavior"])
    for use in lines:
        if use.keyword == "use":
            _use(checker, use, plan.name)
    return replace(plan, span=checker.span(line.node))


def _use(checker: Checker, line: Statement, agent_name: str) -> None:
    used, named = _module_name(line.arguments[0]), line.options.get("name")
    if used not in _MODULES:
        checker.error("unknown_name", "unknown module", line.arguments[0], checker.choice_hint(used, _MODULES))
    elif named and name_of(named) != agent_name:
        atom = show_atom(agent_name)
        checker.error("conflict", f"the agent of this module is `{atom}`", named, f"write `name: {atom}`")


def _module_name(node: tree.Node) -> str:
    if isinstance(node, tree.NameNode):
        return node.name
    if isinstance(node, tree.AccessNode) and isinstance(node.base, tree.NameNode):
        return ".".join((node.base.name, *node.keys))
    return ""


def environment(checker: Checker, line: Statement) -> EnvironmentPlan:
    lines = reading.statements(checker, line.body, "environment")
    return EnvironmentPlan(
        name=reading.address(checker, line.arguments[0]) or "?",
        capabilities=capabilities(checker, lines, TypeContext(where="an environment", data=False)),
        span=checker.span(line.node),
    )

"""Mounts one resolved scope: sets up its plugins, and builds the view that its runs get."""

from __future__ import annotations

import asyncio
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from cc2.compiler.semantics import VerdictPlan
from cc2.runtime.calls import Hooks, MountedTool
from cc2.runtime.observability import Telemetry

from ..api import POLICY, SECRETS, Capabilities, ProvidedCapability, SecretProvider, SecretReader
from ..resolve import (
    PluginEntry,
    ResolvedScope,
    ScopeProblem,
    WiredPlugin,
    argument_problems,
    offered_name_problems,
    undeclared_tools,
    uninheritable_tools,
)
from .catalog import CatalogView
from .instances import InstanceCache, PluginInstance
from .view import MountedView


@dataclass(slots=True, kw_only=True, eq=False)
class MountedScope:
    """A resolved scope with its plugins set up. It keeps them open, and its parent, while it has references.

    If it or an ancestor has problems, it has no view and no instances of its own.
    """

    resolved: ResolvedScope
    parent: MountedScope | None
    plan: VerdictPlan | None
    instances: dict[str, PluginInstance] = field(default_factory=dict)
    problems: tuple[ScopeProblem, ...] = ()
    view: MountedView | None = None
    ref_count: int = 1

    @property
    def chain(self) -> list[MountedScope]:
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def visible_instances(self) -> Mapping[str, PluginInstance]:
        """The instances of this scope and its ancestors, in mount order."""
        return ChainMap(*(scope.instances for scope in reversed(self.chain)))

    @property
    def reads_secrets(self) -> bool:
        return any(instance.context.secrets_read for instance in self.instances.values())


class ScopeMounter:
    """Mounts and releases single scopes, sharing plugin instances among them."""

    def __init__(self, telemetry: Telemetry, secrets: SecretProvider) -> None:
        self._telemetry = telemetry
        self._secrets = SecretReader(secrets, telemetry.redactor)
        self._instances = InstanceCache(telemetry)
        self._closing: set[asyncio.Task[None]] = set()

    async def mount(
        self,
        resolved: ResolvedScope,
        parent: MountedScope | None,
        plan: VerdictPlan | None,
        catalog_view: CatalogView,
        before: MountedScope | None,
    ) -> MountedScope:
        """Returns the mounted scope with one reference. It reuses the view of `before` if that is the same."""
        scope = MountedScope(resolved=resolved, parent=parent, plan=plan)
        if parent is not None:
            parent.ref_count += 1
        try:
            scope.problems = (parent.problems if parent else ()) + resolved.problems
            if not scope.problems:
                scope.problems = await self._set_up_plugins(scope, catalog_view)
            if not scope.problems:
                self._add_view(scope, before)
        except BaseException:
            await self.release(scope)
            raise
        if scope.problems and scope.instances:
            mounted, scope.instances = scope.instances, {}
            await asyncio.shield(self._instances.release(reversed(mounted.values())))
        return scope

    async def release(self, *scopes: MountedScope) -> None:
        """Drops one reference to each scope. Closing continues even if the caller is cancelled."""
        if all(scope.ref_count > 1 for scope in scopes) and len(set(scopes)) == len(scopes):
            for scope in scopes:
                scope.ref_count -= 1
            return
        task = asyncio.create_task(self._release_chains(scopes))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        await asyncio.shield(task)

    async def drain(self) -> None:
        """Waits until everything that is closing has closed."""
        while self._closing:
            await asyncio.wait(self._closing)

    async def has_fresh_secrets(self, scope: MountedScope) -> bool:
        for wired in scope.resolved.plugins:
            instance = scope.instances[wired.entry.id]
            if not await instance.has_fresh_secrets(self._secrets_of(scope, wired.secrets_from)):
                return False
        return True

    async def _release_chains(self, scopes: tuple[MountedScope, ...]) -> None:
        for scope in scopes:
            for ancestor in reversed(scope.chain):
                ancestor.ref_count -= 1
                if ancestor.ref_count:
                    break
                await self._instances.release(reversed(ancestor.instances.values()))

    async def _set_up_plugins(self, scope: MountedScope, catalog_view: CatalogView) -> tuple[ScopeProblem, ...]:
        for wired in scope.resolved.plugins:
            outcome = await self._obtain(scope, wired, catalog_view)
            if isinstance(outcome, ScopeProblem):
                return (outcome,)
            scope.instances[wired.entry.id] = outcome
        return ()

    async def _obtain(
        self, scope: MountedScope, wired: WiredPlugin, catalog_view: CatalogView
    ) -> PluginInstance | ScopeProblem:
        recipe = catalog_view.recipe(wired.entry)
        if isinstance(recipe, ScopeProblem):
            return recipe
        visible_instances = scope.visible_instances
        providers = {capability: visible_instances[entry.id] for capability, entry in wired.providers.items()}
        return await self._instances.obtain(wired.entry, recipe, providers, self._secrets_of(scope, wired.secrets_from))

    def _secrets_of(self, scope: MountedScope, source: PluginEntry | None) -> SecretReader:
        if source is None:
            return self._secrets
        provider: Any = scope.visible_instances[source.id].context.provided[SECRETS]
        return SecretReader(provider, self._telemetry.redactor)

    def _add_view(self, scope: MountedScope, before: MountedScope | None) -> None:
        """Sets the scope's view, or its problems if its tools do not fit together."""
        visible, problems = _visible_tools(scope)
        denied = _denied_tools(scope, visible)
        tools = {name: tool for name, tool in sorted(visible.items()) if name not in denied}
        if scope.plan is not None:
            parameters = {name: tool.parameters for name, tool in tools.items()}
            problems += argument_problems(scope.plan, parameters, scope.resolved.path)
            problems += offered_name_problems(scope.plan, tools, scope.resolved.path)
        if problems:
            scope.problems = tuple(problems)
        elif before and before.view and before.view.denied_tools == denied and _same_composition(before, scope):
            scope.view = before.view
        else:
            scope.view = self._new_view(scope, tools, denied)

    def _new_view(self, scope: MountedScope, tools: dict[str, MountedTool], denied: dict[str, str]) -> MountedView:
        instances, index = dict(scope.visible_instances), scope.resolved.provider_index
        hooks = (hook for instance in instances.values() for hook in instance.context.hooks.registered)
        policies: list[Any] = [
            instances[each.entry.id].context.provided[POLICY] for each in index.candidates.get(POLICY, ())
        ]
        secrets = index.secrets_for().candidate
        return MountedView(
            path=scope.resolved.path,
            capabilities=_capabilities(scope.resolved, instances),
            tools=MappingProxyType(tools),
            hooks=Hooks(hooks, self._telemetry),
            policies=tuple(policies),
            secrets=self._secrets_of(scope, secrets.entry if secrets else None),
            entries=tuple(instances),
            digest=scope.resolved.digest,
            denied_tools=denied,
        )


def _same_composition(before: MountedScope, after: MountedScope) -> bool:
    return (
        before.resolved.digest == after.resolved.digest
        and before.resolved.provider_index.view == after.resolved.provider_index.view
        and dict(before.visible_instances) == dict(after.visible_instances)
    )


def _visible_tools(scope: MountedScope) -> tuple[dict[str, MountedTool], list[ScopeProblem]]:
    """The tools that the scope's view shows, and a problem for each name that is used twice."""
    resolved, title, problems = scope.resolved, scope.resolved.declarations.title, []
    tools: dict[str, MountedTool] = {}
    for instance in scope.visible_instances.values():
        for name, tool in instance.context.tools.registered.items():
            if resolved.shows_tool(name) and (first := tools.setdefault(name, tool)) is not tool:
                message = f"{title} sees two tools named {name}, of {first.owner} and {tool.owner}"
                hint = "rename one, or move the outer plugin to a scope that this one is not in"
                problems.append(
                    ScopeProblem(
                        code="duplicate_tool", message=message, path=resolved.path, entry=tool.owner, hint=hint
                    )
                )
    return tools, problems


def _denied_tools(scope: MountedScope, visible: Mapping[str, MountedTool]) -> dict[str, str]:
    """The visible tools that the scope's agent may not call, each with the reason."""
    denied_tools = undeclared_tools(scope.resolved.declarations, scope.plan, visible)
    for upper in scope.chain[:-1]:
        if upper.plan is not None:
            own = (upper.instances[wired.entry.id] for wired in upper.resolved.plugins if wired.entry.agent)
            tools = [name for instance in own for name in instance.context.tools.registered if name in visible]
            denied_tools |= uninheritable_tools(upper.plan, tools)
    return denied_tools


def _capabilities(resolved: ResolvedScope, instances: Mapping[str, PluginInstance]) -> Capabilities:
    provided, unavailable = {}, {}
    for name, (_, explanation, candidate) in resolved.choices.items():
        if candidate is None:
            unavailable[name] = explanation
        else:
            value = instances[candidate.entry.id].context.provided[name]
            provided[name] = ProvidedCapability(candidate.entry.name, candidate.version, value)
    return Capabilities(resolved.path, provided, unavailable)

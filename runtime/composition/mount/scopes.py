"""Mounts one resolved scope: sets up its plugins, and builds the view that its runs get."""

from __future__ import annotations

import asyncio
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from cc2.compiler.semantics.verdict_plan import VerdictPlan
from cc2.runtime.calls.extensions.hooks import Hooks
from cc2.runtime.calls.extensions.tools import MountedTool
from cc2.runtime.observability.telemetry import Telemetry

from ..api.capabilities import POLICY, SECRETS, Capabilities, ProvidedCapability
from ..api.secrets import SecretProvider, SecretReader
from ..resolve.declarations import PluginEntry, ScopeProblem
from ..resolve.resolver import ResolvedScope, WiredPlugin
from ..resolve.tool_access import undeclared_tools, uninheritable_tools
from ..resolve.tool_arguments import argument_problems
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
            scope.problems = (parent.problems if parent else ()) + resolved.problems or await self._set_up_plugins(
                scope, catalog_view
            )
            if not scope.problems:
                self._build_view(scope, before)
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

    def _build_view(self, scope: MountedScope, before: MountedScope | None) -> None:
        resolved, visible_instances = scope.resolved, dict(scope.visible_instances)
        tools: dict[str, MountedTool] = {}
        scope.problems = tuple(_gather_tools(resolved, visible_instances, tools))
        denied_tools = _denied_tools(scope, tools)
        tools = {name: tool for name, tool in tools.items() if name not in denied_tools}
        if scope.plan is not None:
            parameters = {name: tool.parameters for name, tool in tools.items()}
            scope.problems += tuple(argument_problems(scope.plan, parameters, resolved.path))
        if scope.problems:
            return
        alike = (
            before
            and _same_composition(before.resolved, resolved)
            and dict(before.visible_instances) == visible_instances
        )
        if before and alike and before.view and before.view.denied_tools == denied_tools:
            scope.view = before.view
            return
        policies: list[Any] = [
            visible_instances[candidate.entry.id].context.provided[POLICY]
            for candidate in resolved.provider_index.candidates.get(POLICY, ())
        ]
        secrets = (
            resolved.provider_index.secrets_for().candidate if SECRETS in resolved.provider_index.candidates else None
        )
        scope.view = MountedView(
            path=resolved.path,
            capabilities=_capabilities(resolved, visible_instances),
            tools=MappingProxyType(dict(sorted(tools.items()))),
            hooks=Hooks(
                (hook for each in visible_instances.values() for hook in each.context.hooks.registered), self._telemetry
            ),
            policies=tuple(policies),
            secrets=self._secrets_of(scope, secrets.entry if secrets else None),
            entries=tuple(visible_instances),
            digest=resolved.digest,
            denied_tools=denied_tools,
        )


def _same_composition(before: ResolvedScope, after: ResolvedScope) -> bool:
    return before.digest == after.digest and before.provider_index.view == after.provider_index.view


def _gather_tools(
    resolved: ResolvedScope, visible_instances: Mapping[str, PluginInstance], tools: dict[str, MountedTool]
) -> Iterator[ScopeProblem]:
    """Fills `tools` with the visible tools, and yields a problem for each name that is used twice."""
    for instance in visible_instances.values():
        for name, tool in instance.context.tools.registered.items():
            if resolved.shows_tool(name) and (first := tools.setdefault(name, tool)) is not tool:
                title = resolved.declarations.title
                yield ScopeProblem(
                    code="duplicate_tool",
                    message=f"{title} sees two tools named {name}, of {first.owner} and {tool.owner}",
                    path=resolved.path,
                    entry=tool.owner,
                    hint="rename one, or move the outer plugin to a scope that this one is not in",
                )


def _denied_tools(scope: MountedScope, visible: Mapping[str, MountedTool]) -> dict[str, str]:
    """The visible tools that the scope's agent may not call, each with the reason."""
    denied_tools = undeclared_tools(scope.resolved.declarations, scope.plan, visible)
    for upper in scope.chain[:-1]:
        if upper.plan is not None:
            own = (upper.instances[wired.entry.id] for wired in upper.resolved.plugins if wired.entry.agent)
            tools = [name for instance in own for name in instance.context.tools.registered if name in visible]
            denied_tools |= uninheritable_tools(upper.plan, tools)
    return denied_tools


def _capabilities(resolved: ResolvedScope, visible_instances: Mapping[str, PluginInstance]) -> Capabilities:
    provided, denied_tools = {}, {}
    for name, (_, explanation, candidate) in resolved.choices.items():
        if candidate is None:
            denied_tools[name] = explanation
        else:
            provided[name] = ProvidedCapability(
                candidate.entry.name, candidate.version, visible_instances[candidate.entry.id].context.provided[name]
            )
    return Capabilities(resolved.path, provided, denied_tools)

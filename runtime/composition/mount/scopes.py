"""A stage is one resolved scope, mounted. It holds its own plugins open, and its parent."""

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
    """It has a view unless it or an ancestor has problems, and then it holds no plugin of its own."""

    resolved: ResolvedScope
    parent: MountedScope | None
    plan: VerdictPlan | None
    instances: dict[str, PluginInstance] = field(default_factory=dict)
    problems: tuple[ScopeProblem, ...] = ()
    view: MountedView | None = None
    holds: int = 1

    @property
    def chain(self) -> list[MountedScope]:
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def reach(self) -> Mapping[str, PluginInstance]:
        """Every instance from the root down, in mount order."""
        return ChainMap(*(stage.instances for stage in reversed(self.chain)))

    @property
    def reads_secrets(self) -> bool:
        return any(instance.context.secrets_read for instance in self.instances.values())


class ScopeMounter:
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
        supply: CatalogView,
        before: MountedScope | None,
    ) -> MountedScope:
        """A stage with one hold on it. It takes over the view of the stage `before` when that is no different."""
        stage = MountedScope(resolved=resolved, parent=parent, plan=plan)
        if parent is not None:
            parent.holds += 1
        try:
            stage.problems = (parent.problems if parent else ()) + resolved.problems or await self._fill(stage, supply)
            if not stage.problems:
                self._show(stage, before)
        except BaseException:
            await self.release(stage)
            raise
        if stage.problems and stage.instances:
            mounted, stage.instances = stage.instances, {}
            await asyncio.shield(self._instances.release(reversed(mounted.values())))
        return stage

    async def release(self, *stages: MountedScope) -> None:
        """Drops one hold on each. What closes goes on closing if the caller is cancelled."""
        if all(stage.holds > 1 for stage in stages) and len(set(stages)) == len(stages):
            for stage in stages:
                stage.holds -= 1
            return
        task = asyncio.create_task(self._let_go(stages))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        await asyncio.shield(task)

    async def drain(self) -> None:
        while self._closing:
            await asyncio.wait(self._closing)

    async def has_fresh_secrets(self, stage: MountedScope) -> bool:
        for node in stage.resolved.nodes:
            instance = stage.instances[node.entry.id]
            if not await instance.has_fresh_secrets(self._secrets_of(stage, node.secrets_from)):
                return False
        return True

    async def _let_go(self, stages: tuple[MountedScope, ...]) -> None:
        for stage in stages:
            for link in reversed(stage.chain):
                link.holds -= 1
                if link.holds:
                    break
                await self._instances.release(reversed(link.instances.values()))

    async def _fill(self, stage: MountedScope, supply: CatalogView) -> tuple[ScopeProblem, ...]:
        for node in stage.resolved.nodes:
            outcome = await self._obtain(stage, node, supply)
            if isinstance(outcome, ScopeProblem):
                return (outcome,)
            stage.instances[node.entry.id] = outcome
        return ()

    async def _obtain(
        self, stage: MountedScope, node: WiredPlugin, supply: CatalogView
    ) -> PluginInstance | ScopeProblem:
        recipe = supply.recipe(node.entry)
        if isinstance(recipe, ScopeProblem):
            return recipe
        reach = stage.reach
        providers = {capability: reach[entry.id] for capability, entry in node.providers.items()}
        return await self._instances.obtain(node.entry, recipe, providers, self._secrets_of(stage, node.secrets_from))

    def _secrets_of(self, stage: MountedScope, source: PluginEntry | None) -> SecretReader:
        if source is None:
            return self._secrets
        provider: Any = stage.reach[source.id].context.provided[SECRETS]
        return SecretReader(provider, self._telemetry.redactor)

    def _show(self, stage: MountedScope, before: MountedScope | None) -> None:
        resolved, reach = stage.resolved, dict(stage.reach)
        tools: dict[str, MountedTool] = {}
        stage.problems = tuple(_gather_tools(resolved, reach, tools))
        withheld = _withheld(stage, tools)
        tools = {name: tool for name, tool in tools.items() if name not in withheld}
        if stage.plan is not None:
            parameters = {name: tool.parameters for name, tool in tools.items()}
            stage.problems += tuple(argument_problems(stage.plan, parameters, resolved.path))
        if stage.problems:
            return
        alike = before and _looks_the_same(before.resolved, resolved) and dict(before.reach) == reach
        if before and alike and before.view and before.view.withheld == withheld:
            stage.view = before.view
            return
        policies: list[Any] = [
            reach[offer.entry.id].context.provided[POLICY] for offer in resolved.market.offers.get(POLICY, ())
        ]
        secrets = resolved.market.secrets_for().offer if SECRETS in resolved.market.offers else None
        stage.view = MountedView(
            path=resolved.path,
            capabilities=_capabilities(resolved, reach),
            tools=MappingProxyType(dict(sorted(tools.items()))),
            hooks=Hooks((hook for each in reach.values() for hook in each.context.hooks.registered), self._telemetry),
            policies=tuple(policies),
            secrets=self._secrets_of(stage, secrets.entry if secrets else None),
            entries=tuple(reach),
            digest=resolved.digest,
            withheld=withheld,
        )


def _looks_the_same(before: ResolvedScope, after: ResolvedScope) -> bool:
    return before.digest == after.digest and before.market.view == after.market.view


def _gather_tools(
    resolved: ResolvedScope, reach: Mapping[str, PluginInstance], tools: dict[str, MountedTool]
) -> Iterator[ScopeProblem]:
    for instance in reach.values():
        for name, tool in instance.context.tools.registered.items():
            if resolved.shows_tool(name) and (first := tools.setdefault(name, tool)) is not tool:
                yield ScopeProblem(
                    code="duplicate_tool",
                    message=f"{resolved.level.title} sees two tools named {name}, of {first.owner} and {tool.owner}",
                    path=resolved.path,
                    entry=tool.owner,
                    hint="rename one, or move the outer plugin to a scope that this one is not in",
                )


def _withheld(stage: MountedScope, visible: Mapping[str, MountedTool]) -> dict[str, str]:
    withheld = undeclared_tools(stage.resolved.level, stage.plan, visible)
    for upper in stage.chain[:-1]:
        if upper.plan is not None:
            own = (upper.instances[node.entry.id] for node in upper.resolved.nodes if node.entry.agent)
            tools = [name for instance in own for name in instance.context.tools.registered if name in visible]
            withheld |= uninheritable_tools(upper.plan, tools)
    return withheld


def _capabilities(resolved: ResolvedScope, reach: Mapping[str, PluginInstance]) -> Capabilities:
    provided, withheld = {}, {}
    for name, (_, explanation, offer) in resolved.choices.items():
        if offer is None:
            withheld[name] = explanation
        else:
            provided[name] = ProvidedCapability(
                offer.entry.name, offer.version, reach[offer.entry.id].context.provided[name]
            )
    return Capabilities(resolved.path, provided, withheld)

"""From one scope's declarations and its parent's resolution to providers, requirements and a mount order. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from typing import NamedTuple

from cc2.compiler.source import Span
from cc2.compiler.wording import nearest

from ..api.capabilities import POLICY, SECRETS
from ..api.manifest import BUILT_IN_RUNTIMES, PluginInfo
from ..api.versions import show_range
from .declarations import AppInfo, PluginEntry, ScopeDeclarations, ScopeProblem
from .providers import ProviderCandidate, ProviderChoice, ProviderIndex


class CapabilityRequirement(NamedTuple):
    """A `requires` or `optional` of a scope, which holds for every agent at or below it."""

    capability: str
    range: str
    optional: bool
    declared_by: str
    span: Span | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class WiredPlugin:
    """An entry with its providers chosen. `info` is None when nothing is known of its plugin."""

    entry: PluginEntry
    info: PluginInfo | None
    providers: Mapping[str, PluginEntry]
    secrets_from: PluginEntry | None


@dataclass(frozen=True, kw_only=True, eq=False)
class ResolvedScope:
    """`nodes` and `problems` are this scope's own, the nodes in mount order. The rest includes what is inherited."""

    level: ScopeDeclarations
    parent: ResolvedScope | None
    market: ProviderIndex
    tool_view: frozenset[str] | None
    nodes: tuple[WiredPlugin, ...]
    demands: tuple[tuple[CapabilityRequirement, ProviderChoice], ...]
    choices: Mapping[str, ProviderChoice]
    problems: tuple[ScopeProblem, ...]
    digest: str

    @property
    def path(self) -> str:
        return self.level.path

    @property
    def chain(self) -> list[ResolvedScope]:
        """From the root down to this scope."""
        return [*self.parent.chain, self] if self.parent else [self]

    def shows_tool(self, name: str) -> bool:
        return self.tool_view is None or name in self.tool_view


def resolve(level: ScopeDeclarations, parent: ResolvedScope | None, knowledge: AppInfo) -> ResolvedScope:
    problems: list[ScopeProblem] = []
    infos: dict[PluginEntry, PluginInfo | None] = {}
    for entry in level.entries():
        described = knowledge.describe(entry)
        if isinstance(described, ScopeProblem):
            problems.append(described)
        infos[entry] = described if isinstance(described, PluginInfo) else None
    market = _market(level, parent, infos, knowledge)
    nodes = _in_mount_order([_wire(entry, info, market, problems) for entry, info in infos.items()], problems)
    demands = [*(demand for demand, _ in (parent.demands if parent else ())), *_own_demands(level)]
    choices = _choices(market, demands)
    answered = tuple((demand, _answer(demand, choices, market)) for demand in demands)
    if level.agent:
        problems += _agent_problems(level, answered, market, knowledge)
    tool_views = (plan.composition.tool_view for plan in level.declarations)
    tool_view = _narrowed(parent.tool_view if parent else None, tool_views)
    return ResolvedScope(
        level=level,
        parent=parent,
        market=market,
        tool_view=tool_view,
        nodes=nodes,
        demands=answered,
        choices=choices,
        problems=tuple(problems),
        digest=_digest(parent, nodes, choices, tool_view),
    )


def unknown_plugin(entry: PluginEntry, known: Iterable[str]) -> ScopeProblem:
    near = nearest(entry.use.type, known)
    return ScopeProblem(
        code="unknown_plugin",
        message=f"{entry.id} needs the plugin type {entry.use.type}, which is not registered",
        path=entry.path,
        entry=entry.id,
        span=entry.use.span,
        hint=f"did you mean {near}?"
        if near
        else f'call harness.register_plugin_type("{entry.use.type}", ...) in the app',
    )


def _narrowed(view: frozenset[str] | None, own: Iterable[tuple[str, ...] | None]) -> frozenset[str] | None:
    for names in own:
        if names is not None:
            view = frozenset(names) if view is None else view.intersection(names)
    return view


def _market(
    level: ScopeDeclarations,
    parent: ResolvedScope | None,
    infos: Mapping[PluginEntry, PluginInfo | None],
    knowledge: AppInfo,
) -> ProviderIndex:
    outer = (
        parent.market if parent else ProviderIndex(offers={}, view=None, preferences={}, complete=knowledge.knows_host)
    )
    offers, preferences = dict(outer.offers), dict(outer.preferences)
    for entry, info in infos.items():
        for capability, version in info.provides.items() if info else ():
            offers[capability] = (*offers.get(capability, ()), ProviderCandidate(entry, version))
    for plan in level.declarations:
        preferences.update(plan.composition.providers)
    return ProviderIndex(
        offers=offers,
        view=_narrowed(outer.view, (plan.composition.capability_view for plan in level.declarations)),
        preferences=preferences,
        complete=outer.complete and None not in infos.values(),
    )


def _wire(
    entry: PluginEntry, info: PluginInfo | None, market: ProviderIndex, problems: list[ScopeProblem]
) -> WiredPlugin:
    providers: dict[str, PluginEntry] = {}
    for capability, wanted in ({**info.requires, **info.optional} if info else {}).items():
        choice = market.choose(capability, wanted, consumer=entry)
        if choice.offer:
            providers[capability] = choice.offer.entry
        demand = CapabilityRequirement(
            capability, wanted, info is not None and capability in info.optional, entry.path, entry.use.span
        )
        if _fails(demand, choice):
            problems.append(replace(_unmet(f"plugin {entry.id}", entry.path, demand, choice), entry=entry.id))
    secrets = market.secrets_for(entry) if SECRETS in market.offers else None
    if secrets and secrets.status == "ambiguous":
        demand = CapabilityRequirement(SECRETS, "", True, entry.path, entry.use.span)
        problems.append(_unmet(f"plugin {entry.id}", entry.path, demand, secrets))
    source = secrets.offer.entry if secrets and secrets.offer else None
    return WiredPlugin(entry=entry, info=info, providers=providers, secrets_from=source)


def _in_mount_order(nodes: list[WiredPlugin], problems: list[ScopeProblem]) -> tuple[WiredPlugin, ...]:
    if len(nodes) < 2:
        return tuple(nodes)
    own = {node.entry: node for node in nodes}
    needs = {node.entry: [entry for entry in node.providers.values() if entry in own] for node in nodes}
    for node in nodes:
        # A plugin that the secret provider itself needs cannot wait for it, and reads the harness's provider.
        if node.secrets_from is not None and node.secrets_from in own:
            if _reaches(needs, node.secrets_from, node.entry):
                own[node.entry] = replace(node, secrets_from=None)
            else:
                needs[node.entry].append(node.secrets_from)
    try:
        return tuple(own[entry] for entry in TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle: list[PluginEntry] = error.args[1][::-1]
        message = "these plugins need each other in a cycle: " + " -> ".join(entry.id for entry in cycle)
        first = cycle[0]
        problems.append(
            ScopeProblem(code="plugin_cycle", message=message, path=first.path, entry=first.id, span=first.use.span)
        )
        return tuple(nodes)


def _reaches(needs: Mapping[PluginEntry, list[PluginEntry]], start: PluginEntry, goal: PluginEntry) -> bool:
    seen, pending = {start}, [start]
    while pending:
        fresh = set(needs[pending.pop()]) - seen
        seen |= fresh
        pending += fresh
    return goal in seen


def _own_demands(level: ScopeDeclarations) -> Iterator[CapabilityRequirement]:
    for plan in level.declarations:
        for optional, ranges in ((False, plan.composition.requires), (True, plan.composition.optional)):
            yield from (
                CapabilityRequirement(name, wanted, optional, level.path, plan.span) for name, wanted in ranges.items()
            )


def _choices(market: ProviderIndex, demands: list[CapabilityRequirement]) -> dict[str, ProviderChoice]:
    """What a run gets for each capability: one provider, which meets every range that is required of it."""
    choices = {}
    for capability in sorted({*market.offers, *(demand.capability for demand in demands)}):
        asked = [demand for demand in demands if demand.capability == capability]
        binding = [demand for demand in asked if not demand.optional] or asked
        ranges = ",".join(demand.range for demand in binding if demand.range)
        choices[capability] = market.choose(capability, ranges)
    if SECRETS in market.offers and choices[SECRETS].status == "ambiguous":
        choices[SECRETS] = market.secrets_for()
    return choices


def _answer(
    demand: CapabilityRequirement, choices: Mapping[str, ProviderChoice], market: ProviderIndex
) -> ProviderChoice:
    choice = choices[demand.capability]
    if demand.capability == POLICY and choice.status == "ambiguous":
        return ProviderChoice("ok", "every policy provider is asked", market.offers[POLICY][-1])
    return choice


def _fails(demand: CapabilityRequirement, choice: ProviderChoice) -> bool:
    return choice.status == "ambiguous" or (not demand.optional and choice.status not in ("ok", "unchecked"))


def _unmet(subject: str, path: str, demand: CapabilityRequirement, choice: ProviderChoice) -> ScopeProblem:
    inherited = f" (declared by {demand.declared_by})" if demand.declared_by != path else ""
    wanted = f"{demand.capability} {show_range(demand.range)}".removesuffix(" *")
    hints = {
        "ambiguous": f"pick one with `provider {demand.capability}: :name`, or `providers=` in an AgentSpec",
        "hidden": f"add {demand.capability} to the view's capabilities, here and in each scope above",
        "missing": "add a plugin that provides it, or call harness.provide(...) in the app",
    }
    verb = "may use" if demand.optional else "requires"
    return ScopeProblem(
        code="ambiguous_provider" if choice.status == "ambiguous" else "unmet_requirement",
        message=f"{subject} {verb} {wanted}{inherited}, but {choice.explanation}",
        path=path,
        span=demand.span,
        hint=hints.get(choice.status),
    )


def _agent_problems(
    level: ScopeDeclarations,
    answered: Iterable[tuple[CapabilityRequirement, ProviderChoice]],
    market: ProviderIndex,
    knowledge: AppInfo,
) -> Iterator[ScopeProblem]:
    agent = level.agent
    assert agent is not None
    asked = set()
    for demand, choice in answered:
        if _fails(demand, choice):
            asked.add(demand.capability)
            yield _unmet(level.title, level.path, demand, choice)
    for capability in sorted(market.preferences.keys() - asked):
        choice = market.choose(capability)
        if choice.status == "missing" and capability in market.offers:
            message = f"{level.title} prefers a provider of {capability}, but {choice.explanation}"
            yield ScopeProblem(code="unknown_provider", message=message, path=level.path, span=agent.span)
    if SECRETS in market.offers and (choice := market.secrets_for()).status == "ambiguous":
        yield _unmet(level.title, level.path, CapabilityRequirement(SECRETS, "", True, level.path, agent.span), choice)
    if agent.runtime and agent.runtime not in BUILT_IN_RUNTIMES and knowledge.lacks_runtime(agent.runtime):
        yield ScopeProblem(
            code="unknown_runtime",
            message=f"{level.title} needs the runtime {agent.runtime}, which is not registered",
            path=level.path,
            span=agent.span,
            hint="call harness.register_agent(...) in the app, with a runtime of that name",
        )


def _digest(
    parent: ResolvedScope | None,
    nodes: Iterable[WiredPlugin],
    choices: Mapping[str, ProviderChoice],
    tool_view: frozenset[str] | None,
) -> str:
    wiring = sorted(
        (
            node.entry.id,
            node.entry.declared,
            node.info.version if node.info else "",
            sorted((capability, entry.id) for capability, entry in node.providers.items()),
        )
        for node in nodes
    )
    chosen = [(name, choice.offer.entry.id) for name, choice in choices.items() if choice.offer]
    tools = None if tool_view is None else sorted(tool_view)
    return sha256(ascii((parent and parent.digest, wiring, chosen, tools)).encode()).hexdigest()

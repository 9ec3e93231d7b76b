"""Resolves one scope: chooses providers, checks requirements and orders the plugins. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from typing import NamedTuple

from cc2.compiler.source import Span
from cc2.compiler.wording import nearest

from ..api import BUILT_IN_RUNTIMES, POLICY, SECRETS, PluginInfo, show_range
from .declarations import AppInfo, PluginEntry, ScopeDeclarations, ScopeProblem
from .providers import ProviderCandidate, ProviderChoice, ProviderIndex


class CapabilityRequirement(NamedTuple):
    """A `requires` or `optional` line. That of a scope applies to every agent at or below it."""

    capability: str
    range: str
    optional: bool
    declared_by: str
    span: Span | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class WiredPlugin:
    """A plugin entry with its providers chosen. `info` is None when its plugin is unknown."""

    entry: PluginEntry
    info: PluginInfo | None
    providers: Mapping[str, PluginEntry]
    secrets_from: PluginEntry | None


@dataclass(frozen=True, kw_only=True, eq=False)
class ResolvedScope:
    """A scope with every provider chosen, ready to be mounted or explained.

    `plugins`, in mount order, and `problems` are the scope's own. The other fields include what it inherits.
    """

    declarations: ScopeDeclarations
    parent: ResolvedScope | None
    provider_index: ProviderIndex
    tool_view: frozenset[str] | None
    plugins: tuple[WiredPlugin, ...]
    requirements: tuple[tuple[CapabilityRequirement, ProviderChoice], ...]
    choices: Mapping[str, ProviderChoice]
    problems: tuple[ScopeProblem, ...]
    digest: str

    @property
    def path(self) -> str:
        return self.declarations.path

    @property
    def chain(self) -> list[ResolvedScope]:
        """The scopes from the root down to this one."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def all_entries(self) -> list[PluginEntry]:
        """The plugin entries of this scope and its ancestors, in mount order."""
        return [wired.entry for scope in self.chain for wired in scope.plugins]

    @property
    def all_problems(self) -> list[ScopeProblem]:
        """The problems of this scope and its ancestors, any of which keeps it from being mounted."""
        return [problem for scope in self.chain for problem in scope.problems]

    def shows_tool(self, name: str) -> bool:
        return self.tool_view is None or name in self.tool_view


def resolve(declarations: ScopeDeclarations, parent: ResolvedScope | None, app: AppInfo) -> ResolvedScope:
    """Resolves a scope below its already resolved parent. Faults are returned in `problems`, not raised."""
    problems: list[ScopeProblem] = []
    infos: dict[PluginEntry, PluginInfo | None] = {}
    for entry in declarations.entries():
        described = app.describe(entry)
        if isinstance(described, ScopeProblem):
            problems.append(described)
        infos[entry] = described if isinstance(described, PluginInfo) else None
    index = _provider_index(declarations, parent, infos, app)
    plugins = _in_mount_order([_wire(entry, info, index, problems) for entry, info in infos.items()], problems)
    inherited = [requirement for requirement, _ in parent.requirements] if parent else []
    requirements = [*inherited, *_own_requirements(declarations)]
    choices = _choices(index, requirements)
    met_by = tuple((requirement, _choice_for(requirement, choices, index)) for requirement in requirements)
    if declarations.agent:
        problems += _agent_problems(declarations, met_by, index, app)
    tool_views = (plan.composition.tool_view for plan in declarations.plans)
    tool_view = _narrowed(parent.tool_view if parent else None, tool_views)
    return ResolvedScope(
        declarations=declarations,
        parent=parent,
        provider_index=index,
        tool_view=tool_view,
        plugins=plugins,
        requirements=met_by,
        choices=choices,
        problems=tuple(problems),
        digest=_digest(parent, plugins, choices, tool_view),
    )


def unknown_plugin(entry: PluginEntry, known: Iterable[str]) -> ScopeProblem:
    near = nearest(entry.use.type, known)
    hint = f"did you mean {near}?" if near else f'call harness.register_plugin_type("{entry.use.type}", ...) in the app'
    return entry.problem(
        "unknown_plugin", f"{entry.id} needs the plugin type {entry.use.type}, which is not registered", hint
    )


def _narrowed(view: frozenset[str] | None, own: Iterable[tuple[str, ...] | None]) -> frozenset[str] | None:
    for names in own:
        if names is not None:
            view = frozenset(names) if view is None else view.intersection(names)
    return view


def _provider_index(
    declarations: ScopeDeclarations,
    parent: ResolvedScope | None,
    infos: Mapping[PluginEntry, PluginInfo | None],
    app: AppInfo,
) -> ProviderIndex:
    empty = ProviderIndex(candidates={}, view=None, preferences={}, complete=app.knows_host)
    outer = parent.provider_index if parent else empty
    candidates, preferences = dict(outer.candidates), dict(outer.preferences)
    for entry, info in infos.items():
        for capability, version in info.provides.items() if info else ():
            candidates[capability] = (*candidates.get(capability, ()), ProviderCandidate(entry, version))
    for plan in declarations.plans:
        preferences.update(plan.composition.providers)
    return ProviderIndex(
        candidates=candidates,
        view=_narrowed(outer.view, (plan.composition.capability_view for plan in declarations.plans)),
        preferences=preferences,
        complete=outer.complete and None not in infos.values(),
    )


def _wire(
    entry: PluginEntry, info: PluginInfo | None, index: ProviderIndex, problems: list[ScopeProblem]
) -> WiredPlugin:
    providers: dict[str, PluginEntry] = {}
    for capability, wanted in ({**info.requires, **info.optional} if info else {}).items():
        choice = index.choose(capability, wanted, consumer=entry)
        if choice.candidate:
            providers[capability] = choice.candidate.entry
        requirement = CapabilityRequirement(
            capability, wanted, info is not None and capability in info.optional, entry.path, entry.use.span
        )
        if _fails(requirement, choice):
            problems.append(replace(_unmet(f"plugin {entry.id}", entry.path, requirement, choice), entry=entry.id))
    secrets = index.secrets_for(entry)
    if secrets.status == "ambiguous":
        requirement = CapabilityRequirement(SECRETS, "", True, entry.path, entry.use.span)
        problems.append(_unmet(f"plugin {entry.id}", entry.path, requirement, secrets))
    source = secrets.candidate.entry if secrets.candidate else None
    return WiredPlugin(entry=entry, info=info, providers=providers, secrets_from=source)


def _in_mount_order(plugins: list[WiredPlugin], problems: list[ScopeProblem]) -> tuple[WiredPlugin, ...]:
    """Sorts a scope's plugins so that providers come before their consumers. A cycle is added to `problems`."""
    own = {wired.entry: wired for wired in plugins}
    needs = {wired.entry: [entry for entry in wired.providers.values() if entry in own] for wired in plugins}
    for wired in plugins:
        # A plugin that the secret provider depends on mounts before it, so it uses the harness's provider.
        if wired.secrets_from is not None and wired.secrets_from in own:
            if _reaches(needs, wired.secrets_from, wired.entry):
                own[wired.entry] = replace(wired, secrets_from=None)
            else:
                needs[wired.entry].append(wired.secrets_from)
    try:
        return tuple(own[entry] for entry in TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle: list[PluginEntry] = error.args[1][::-1]
        message = "these plugins need each other in a cycle: " + " -> ".join(entry.id for entry in cycle)
        problems.append(cycle[0].problem("plugin_cycle", message))
        return tuple(plugins)


def _reaches(needs: Mapping[PluginEntry, list[PluginEntry]], start: PluginEntry, goal: PluginEntry) -> bool:
    seen, pending = {start}, [start]
    while pending:
        fresh = set(needs[pending.pop()]) - seen
        seen |= fresh
        pending += fresh
    return goal in seen


def _own_requirements(declarations: ScopeDeclarations) -> Iterator[CapabilityRequirement]:
    for plan in declarations.plans:
        for optional, ranges in ((False, plan.composition.requires), (True, plan.composition.optional)):
            yield from (
                CapabilityRequirement(name, wanted, optional, declarations.path, plan.span)
                for name, wanted in ranges.items()
            )


def _choices(index: ProviderIndex, requirements: list[CapabilityRequirement]) -> dict[str, ProviderChoice]:
    """Chooses for each capability the provider that a run gets, which must be in every required range."""
    choices = {}
    for capability in sorted({*index.candidates, *(requirement.capability for requirement in requirements)}):
        asked = [requirement for requirement in requirements if requirement.capability == capability]
        binding = [requirement for requirement in asked if not requirement.optional] or asked
        ranges = ",".join(requirement.range for requirement in binding if requirement.range)
        choices[capability] = index.choose(capability, ranges)
    if SECRETS in index.candidates and choices[SECRETS].status == "ambiguous":
        choices[SECRETS] = index.secrets_for()
    return choices


def _choice_for(
    requirement: CapabilityRequirement, choices: Mapping[str, ProviderChoice], index: ProviderIndex
) -> ProviderChoice:
    choice = choices[requirement.capability]
    if requirement.capability == POLICY and choice.status == "ambiguous":
        return ProviderChoice("ok", "every policy provider is asked", index.candidates[POLICY][-1])
    return choice


def _fails(requirement: CapabilityRequirement, choice: ProviderChoice) -> bool:
    """Ambiguity fails even an optional requirement. An unchecked choice is checked when it is mounted."""
    return choice.status == "ambiguous" or (not requirement.optional and choice.status not in ("ok", "unchecked"))


def _unmet(subject: str, path: str, requirement: CapabilityRequirement, choice: ProviderChoice) -> ScopeProblem:
    inherited = f" (declared by {requirement.declared_by})" if requirement.declared_by != path else ""
    wanted = f"{requirement.capability} {show_range(requirement.range)}".removesuffix(" *")
    hints = {
        "ambiguous": f"pick one with `provider {requirement.capability}: :name`, or `providers=` in an AgentSpec",
        "hidden": f"add {requirement.capability} to the view's capabilities, here and in each scope above",
        "missing": "add a plugin that provides it, or call harness.provide(...) in the app",
    }
    verb = "may use" if requirement.optional else "requires"
    return ScopeProblem(
        code="ambiguous_provider" if choice.status == "ambiguous" else "unmet_requirement",
        message=f"{subject} {verb} {wanted}{inherited}, but {choice.explanation}",
        path=path,
        span=requirement.span,
        hint=hints.get(choice.status),
    )


def _agent_problems(
    declarations: ScopeDeclarations,
    met_by: Iterable[tuple[CapabilityRequirement, ProviderChoice]],
    index: ProviderIndex,
    app: AppInfo,
) -> Iterator[ScopeProblem]:
    agent = declarations.agent
    assert agent is not None
    asked = set()
    for requirement, choice in met_by:
        if _fails(requirement, choice):
            asked.add(requirement.capability)
            yield _unmet(declarations.title, declarations.path, requirement, choice)
    for capability in sorted(index.preferences.keys() - asked):
        choice = index.choose(capability)
        if choice.status == "missing" and capability in index.candidates:
            message = f"{declarations.title} prefers a provider of {capability}, but {choice.explanation}"
            yield ScopeProblem(code="unknown_provider", message=message, path=declarations.path, span=agent.span)
    if (choice := index.secrets_for()).status == "ambiguous":
        requirement = CapabilityRequirement(SECRETS, "", True, declarations.path, agent.span)
        yield _unmet(declarations.title, declarations.path, requirement, choice)
    if agent.runtime and agent.runtime not in BUILT_IN_RUNTIMES and app.lacks_runtime(agent.runtime):
        yield ScopeProblem(
            code="unknown_runtime",
            message=f"{declarations.title} needs the runtime {agent.runtime}, which is not registered",
            path=declarations.path,
            span=agent.span,
            hint="call harness.register_agent(...) in the app, with a runtime of that name",
        )


def _digest(
    parent: ResolvedScope | None,
    plugins: Iterable[WiredPlugin],
    choices: Mapping[str, ProviderChoice],
    tool_view: frozenset[str] | None,
) -> str:
    wiring = sorted(
        (
            wired.entry.id,
            wired.entry.declared,
            wired.info.version if wired.info else "",
            sorted((capability, entry.id) for capability, entry in wired.providers.items()),
        )
        for wired in plugins
    )
    chosen = [(name, choice.candidate.entry.id) for name, choice in choices.items() if choice.candidate]
    tools = None if tool_view is None else sorted(tool_view)
    return sha256(ascii((parent and parent.digest, wiring, chosen, tools)).encode()).hexdigest()

"""Checks a change that is published without an app against the manifests of the live workers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import codec
from cc2.runtime.registry import Registry
from cc2.runtime.registry.changes import Candidate
from cc2.runtime.store.repositories import workers

from ..api import Manifest, PluginInfo
from ..resolve import GenerationResolver, Overlay, PluginEntry, ScopeProblem, argument_problems, unknown_plugin


class _WorkerAppInfo:
    """The `AppInfo` of another process's worker, read from its manifest."""

    knows_host = True

    def __init__(self, manifest: Manifest, resolver: GenerationResolver) -> None:
        self._manifest = manifest
        self._before = resolver.stored_app

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem | None:
        if entry.host_entry:
            return entry.host_entry.info
        if info := self._manifest.plugin_types.get(entry.use.type):
            return info
        # An AgentSpec may bring its own plugin, which no manifest lists.
        if entry.use.type in self._manifest.loadable or (entry.agent and entry.agent.span is None):
            return self._before.describe(entry)
        return unknown_plugin(entry, self._manifest.plugin_types)

    def lacks_runtime(self, name: str) -> bool:
        return name not in self._manifest.runtimes


def live_worker_check(registry: Registry) -> Callable[[Candidate], list[Diagnostic]]:
    """Makes the check. Workers may run different apps, so a scope passes if any one of them could mount it."""

    def check(candidate: Candidate) -> list[Diagnostic]:
        with registry.store.read() as tx:
            announced = {repr(data): data for data in workers.manifests(tx).values() if data is not None}
            before = GenerationResolver(registry, tx, candidate.base)
            resolvers = [
                GenerationResolver(
                    registry,
                    tx,
                    candidate.base,
                    overlay=overlay_of(candidate),
                    app=_WorkerAppInfo(each, before),
                    host=each.host,
                )
                for each in (codec.decode(Manifest, data) for data in announced.values())
            ]
            return list(dict.fromkeys(_problems(candidate, resolvers))) if resolvers else []

    return check


def overlay_of(candidate: Candidate) -> Overlay:
    agents = {name: view.plan for name, view in candidate.agents.items()}
    return Overlay(candidate.scopes, {**dict.fromkeys(candidate.retired), **agents})


def changed_paths(candidate: Candidate) -> list[str]:
    declared = [path for path, scope in candidate.scopes.items() if scope is not None]
    return [*declared, *(view.plan.scope for view in candidate.agents.values())]


def predicted_problems(candidate: Candidate, resolver: GenerationResolver, path: str) -> list[ScopeProblem]:
    """The problems of a scope that can be found without mounting it.

    Tools' arguments are checked only if the same plugin has been mounted before with the same config.
    """
    resolved = resolver.resolved(path)
    problems = resolved.all_problems
    if (agent := resolved.declarations.agent) and (view := candidate.agents.get(agent.name)):
        known = (resolver.stored_app.tools(entry) or {} for entry in resolved.all_entries)
        visible = {name: names for each in known for name, names in each.items() if resolved.shows_tool(name)}
        tools = {name: names for name, names in visible.items() if view.verdict_plan.may_call(name)}
        problems += argument_problems(view.verdict_plan, tools, path)
    return problems


def _problems(candidate: Candidate, resolvers: list[GenerationResolver]) -> Iterator[Diagnostic]:
    for path in changed_paths(candidate):
        fewest = min((predicted_problems(candidate, resolver, path) for resolver in resolvers), key=len)
        yield from (replace(problem.diagnostic, notes=("checked against the live workers",)) for problem in fewest)

"""Checks a change that is published without an app against what the live workers have."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import codec
from cc2.runtime.registry.changes.change import Candidate
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.repositories import workers

from ..api.manifest import Manifest, PluginInfo
from ..resolve.declarations import PluginEntry, ScopeProblem
from ..resolve.generation import GenerationResolver, Overlay
from ..resolve.resolver import unknown_plugin
from ..resolve.tool_arguments import argument_problems


class _WorkerAppInfo:
    knows_host = True

    def __init__(self, manifest: Manifest, outline: GenerationResolver) -> None:
        self._manifest = manifest
        self._before = outline.recollection

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem | None:
        if entry.hosted:
            return entry.hosted.info
        if info := self._manifest.plugin_types.get(entry.use.type):
            return info
        # An AgentSpec may bring its own plugin, which no manifest lists.
        if entry.use.type in self._manifest.loadable or (entry.agent and entry.agent.span is None):
            return self._before.describe(entry)
        return unknown_plugin(entry, self._manifest.plugin_types)

    def lacks_runtime(self, name: str) -> bool:
        return name not in self._manifest.runtimes


def live_worker_check(registry: Registry) -> Callable[[Candidate], list[Diagnostic]]:
    """Workers may run different apps, so a scope passes when any one of them could mount it."""

    def check(candidate: Candidate) -> list[Diagnostic]:
        with registry.store.read() as tx:
            announced = {repr(data): data for data in workers.manifests(tx).values() if data is not None}
            before = GenerationResolver(registry, tx, candidate.base)
            outlines = [
                GenerationResolver(
                    registry,
                    tx,
                    candidate.base,
                    overlay=overlay_of(candidate),
                    knowledge=_WorkerAppInfo(each, before),
                    host=each.host,
                )
                for each in (codec.decode(Manifest, data) for data in announced.values())
            ]
            return list(dict.fromkeys(_problems(candidate, outlines))) if outlines else []

    return check


def overlay_of(candidate: Candidate) -> Overlay:
    agents = {name: view.plan for name, view in candidate.agents.items()}
    return Overlay(candidate.scopes, {**dict.fromkeys(candidate.retired), **agents})


def changed_paths(candidate: Candidate) -> list[str]:
    declared = [path for path, scope in candidate.scopes.items() if scope is not None]
    return [*declared, *(view.plan.scope for view in candidate.agents.values())]


def predicted_problems(candidate: Candidate, outline: GenerationResolver, path: str) -> list[ScopeProblem]:
    """Without mounting: tools count only where the same plugin with the same config has been mounted before."""
    resolved = outline.resolved(path)
    problems = outline.problems([path])
    if (agent := resolved.level.agent) and (view := candidate.agents.get(agent.name)):
        known = (outline.recollection.tools(node.entry) or {} for link in resolved.chain for node in link.nodes)
        visible = {name: names for each in known for name, names in each.items() if resolved.shows_tool(name)}
        tools = {name: names for name, names in visible.items() if view.verdict_plan.may_call(name)}
        problems += argument_problems(view.verdict_plan, tools, path)
    return problems


def _problems(candidate: Candidate, outlines: list[GenerationResolver]) -> Iterator[Diagnostic]:
    for path in changed_paths(candidate):
        fewest = min((predicted_problems(candidate, outline, path) for outline in outlines), key=len)
        yield from (replace(problem.diagnostic, notes=("checked against the live workers",)) for problem in fewest)

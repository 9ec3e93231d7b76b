"""Checks a change that is published without an app against what the live workers have."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import codec

from ..registry.changes import Candidate
from ..registry.registry import Registry
from ..store import workers
from .levels import Entry, Problem
from .manifest import Manifest, PluginInfo
from .outline import Outline, Overlay
from .resolver import unknown_plugin
from .signatures import argument_problems


class _Announced:
    knows_host = True

    def __init__(self, manifest: Manifest, outline: Outline) -> None:
        self._manifest = manifest
        self._before = outline.recollection

    def describe(self, entry: Entry) -> PluginInfo | Problem | None:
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


def checker(registry: Registry) -> Callable[[Candidate], list[Diagnostic]]:
    """Workers may run different apps, so a scope passes when any one of them could mount it."""

    def check(candidate: Candidate) -> list[Diagnostic]:
        with registry.store.read() as tx:
            announced = {repr(data): data for data in workers.manifests(tx).values() if data is not None}
            before = Outline(registry, tx, candidate.base)
            outlines = [
                Outline(
                    registry,
                    tx,
                    candidate.base,
                    overlay=overlay_of(candidate),
                    knowledge=_Announced(each, before),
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


def foreseen_problems(candidate: Candidate, outline: Outline, path: str) -> list[Problem]:
    """Without mounting: tools count only where the same plugin with the same config has been mounted before."""
    resolved = outline.resolved(path)
    problems = outline.problems([path])
    if (agent := resolved.level.agent) and (view := candidate.agents.get(agent.name)):
        known = (outline.recollection.tools(node.entry) or {} for link in resolved.chain for node in link.nodes)
        visible = {name: names for each in known for name, names in each.items() if resolved.shows_tool(name)}
        tools = {name: names for name, names in visible.items() if view.verdict_plan.may_call(name)}
        problems += argument_problems(view.verdict_plan, tools, path)
    return problems


def _problems(candidate: Candidate, outlines: list[Outline]) -> Iterator[Diagnostic]:
    for path in changed_paths(candidate):
        fewest = min((foreseen_problems(candidate, outline, path) for outline in outlines), key=len)
        yield from (replace(problem.diagnostic, notes=("checked against the live workers",)) for problem in fewest)

"""The scopes of one generation, read from the store and resolved as they are asked for. Nothing is mounted."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from cc2.compiler.model import codec
from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, Program, ScopePlan, lineage
from cc2.compiler.semantics.verdict_plan import VerdictPlan, verdict_plan
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.repositories import workers
from cc2.runtime.store.transactions import Transaction

from ..api.manifest import APP_SEEN, REBUILT, HostEntry, Manifest, MountRecord, PluginInfo, Signatures
from .declarations import AppInfo, PluginEntry, ScopeDeclarations, ScopeProblem
from .impact import PluginBuild
from .resolver import ResolvedScope, resolve


class StoredAppInfo:
    """What the store remembers of the app at a generation: the publisher's records, or else the latest manifest."""

    def __init__(self, registry: Registry, tx: Transaction, generation: int) -> None:
        self._registry = registry
        self._tx = tx
        self._generation = generation
        self._records: dict[str, MountRecord | None] = {}

    @cached_property
    def host(self) -> dict[str, HostEntry]:
        stored = self._registry.host(self._tx, self._generation)
        return {name: codec.decode(HostEntry, data) for name, data in stored.items() if name != REBUILT}

    @cached_property
    def knows_host(self) -> bool:
        if self._registry.mount(self._tx, APP_SEEN, self._generation) is not None:
            return True
        return self._manifest is not None and self._manifest.host == self.host

    def lacks_runtime(self, name: str) -> bool:
        return False

    def describe(self, entry: PluginEntry) -> PluginInfo | None:
        if entry.hosted:
            return entry.hosted.info
        if (record := self.record(entry.id)) and record.declared == entry.declared:
            return record.info
        return self._manifest.plugin_types.get(entry.use.type) if self._manifest else None

    def tools(self, entry: PluginEntry) -> Signatures | None:
        if (record := self.record(entry.id)) and record.declared == entry.declared:
            return record.tools
        return self._manifest.tools.get(entry.declared) if self._manifest and not entry.hosted else None

    def record(self, entry_id: str) -> MountRecord | None:
        if entry_id not in self._records:
            data = self._registry.mount(self._tx, entry_id, self._generation)
            self._records[entry_id] = None if data is None else codec.decode(MountRecord, data)
        return self._records[entry_id]

    @cached_property
    def _manifest(self) -> Manifest | None:
        data = workers.latest_manifest(self._tx)
        return None if data is None else codec.decode(Manifest, data)


class Overlay(NamedTuple):
    """Scopes by path and agents by name that are not published yet. None removes."""

    scopes: Mapping[str, ScopePlan | None]
    agents: Mapping[str, AgentPlan | None]


_UNCHANGED = Overlay({}, {})


class GenerationResolver:
    """`knowledge` and `host` speak for one worker. Without them, the outline goes by what the store remembers."""

    def __init__(
        self,
        registry: Registry,
        tx: Transaction,
        generation: int,
        *,
        overlay: Overlay = _UNCHANGED,
        knowledge: AppInfo | None = None,
        host: Mapping[str, HostEntry] | None = None,
    ) -> None:
        self.generation = generation
        self.recollection = StoredAppInfo(registry, tx, generation)
        self._registry = registry
        self._tx = tx
        self._knowledge = knowledge or self.recollection
        self._host = host
        self._resolved: dict[str, ResolvedScope] = {}
        self._whole: tuple[Program, dict[str, AgentPlan]] | None = None
        self._scopes, self._leaving = overlay
        self._owners = {plan.scope: plan for plan in overlay.agents.values() if plan}

    def paths(self) -> list[str]:
        """Every declared scope, parents first. It reads the whole generation, and later look-ups use that."""
        if self._whole is None:
            program = self._registry.program(self._tx, self.generation)
            self._whole = program, {agent.scope: agent for agent in program.agents.values()}
        declared = {ROOT_SCOPE, *self._whole[0].scopes, *self._whole[1], *self._scopes, *self._owners}
        return [path for path in sorted(declared, key=lineage) if not self.level(path).is_empty]

    def level(self, path: str) -> ScopeDeclarations:
        host = (self.recollection.host if self._host is None else self._host) if path == ROOT_SCOPE else {}
        return ScopeDeclarations(path=path, scope=self._scope(path), agent=self._owner(path), host=host)

    def resolved(self, path: str) -> ResolvedScope:
        """That of the nearest declared scope at or above the path."""
        if path not in self._resolved:
            parent = None if path == ROOT_SCOPE else self.resolved(lineage(path)[-2])
            level = self.level(path)
            self._resolved[path] = parent if parent and level.is_empty else resolve(level, parent, self._knowledge)
        return self._resolved[path]

    def links(self, paths: Iterable[str]) -> list[ResolvedScope]:
        """The scopes at and above the paths, each once, parents first."""
        return list(dict.fromkeys(link for path in paths for link in self.resolved(path).chain))

    def problems(self, paths: Iterable[str]) -> list[ScopeProblem]:
        return [problem for link in self.links(paths) for problem in link.problems]

    def builds(self, paths: Iterable[str]) -> dict[str, PluginBuild]:
        builds = {}
        for node in (node for link in self.links(paths) for node in link.nodes):
            record = self.recollection.record(node.entry.id)
            builds[node.entry.id] = PluginBuild(
                (node.entry.declared, record.rebuilt_in if record else 0),
                node.info.version if node.info else None,
                {capability: entry.id for capability, entry in node.providers.items()},
            )
        return builds

    def verdict_plan(self, agent: str) -> VerdictPlan | None:
        """That of the published agent, whatever the overlay holds."""
        if self._whole:
            return verdict_plan(self._whole[0], agent) if agent in self._whole[0].agents else None
        view = self._registry.agent(self._tx, agent, self.generation)
        return view.verdict_plan if view else None

    def _scope(self, path: str) -> ScopePlan | None:
        if path in self._scopes:
            return self._scopes[path]
        return self._whole[0].scopes.get(path) if self._whole else self._registry.scope(self._tx, path, self.generation)

    def _owner(self, path: str) -> AgentPlan | None:
        if path in self._owners:
            return self._owners[path]
        if self._whole:
            plan = self._whole[1].get(path)
        else:
            name = self._registry.scope_owner(self._tx, path, self.generation)
            view = None if name is None else self._registry.agent(self._tx, name, self.generation)
            plan = view.plan if view else None
        return None if plan is None or plan.name in self._leaving else plan

"""Resolves the scopes of a stored generation on demand, without mounting anything."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, Program, ScopePlan, codec, lineage
from cc2.compiler.semantics import VerdictPlan, build_verdict_plan
from cc2.runtime.registry import Registry
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import workers

from ..api import APP_SEEN, REBUILT, HostEntry, Manifest, MountRecord, PluginInfo, Signatures
from .declarations import AppInfo, PluginEntry, ScopeDeclarations
from .impact import PluginBuild
from .resolver import ResolvedScope, resolve


class StoredAppInfo:
    """What the store knows of the app at a generation: mount records, or else the latest worker manifest."""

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
        if entry.host_entry:
            return entry.host_entry.info
        if (record := self.record(entry.id)) and record.declared == entry.declared:
            return record.info
        return self._manifest.plugin_types.get(entry.use.type) if self._manifest else None

    def tools(self, entry: PluginEntry) -> Signatures | None:
        if (record := self.record(entry.id)) and record.declared == entry.declared:
            return record.tools
        return self._manifest.tools.get(entry.declared) if self._manifest and not entry.host_entry else None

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
    """Unpublished scopes, by path, and agents, by name, to lay over a generation. None means removed."""

    scopes: Mapping[str, ScopePlan | None]
    agents: Mapping[str, AgentPlan | None]


_UNCHANGED = Overlay({}, {})


class GenerationResolver:
    """Reads and resolves the scopes of one generation as they are asked for, within one transaction.

    Pass `app` and `host` to resolve against one worker's plugins. By default it uses what the store knows of the app.
    """

    def __init__(
        self,
        registry: Registry,
        tx: Transaction,
        generation: int,
        *,
        overlay: Overlay = _UNCHANGED,
        app: AppInfo | None = None,
        host: Mapping[str, HostEntry] | None = None,
    ) -> None:
        self.generation = generation
        self.stored_app = StoredAppInfo(registry, tx, generation)
        self._registry = registry
        self._tx = tx
        self._app = app or self.stored_app
        self._host = host
        self._resolved: dict[str, ResolvedScope] = {}
        self._program: Program | None = None
        self._stored_owners: dict[str, AgentPlan] = {}
        self._overlaid_scopes, self._overlaid_agents = overlay
        self._overlaid_owners = {plan.scope: plan for plan in overlay.agents.values() if plan}

    def paths(self) -> list[str]:
        """Every declared scope, parents first. This reads the whole generation, which later look-ups reuse."""
        if self._program is None:
            self._program = self._registry.program(self._tx, self.generation)
            self._stored_owners = {agent.scope: agent for agent in self._program.agents.values()}
        declared = {
            ROOT_SCOPE,
            *self._program.scopes,
            *self._stored_owners,
            *self._overlaid_scopes,
            *self._overlaid_owners,
        }
        return [path for path in sorted(declared, key=lineage) if not self.declarations(path).is_empty]

    def declarations(self, path: str) -> ScopeDeclarations:
        host = (self.stored_app.host if self._host is None else self._host) if path == ROOT_SCOPE else {}
        return ScopeDeclarations(path=path, scope=self._scope(path), agent=self._owner(path), host=host)

    def resolved(self, path: str) -> ResolvedScope:
        """The nearest declared scope at or above the path, resolved."""
        if path not in self._resolved:
            parent = None if path == ROOT_SCOPE else self.resolved(lineage(path)[-2])
            declarations = self.declarations(path)
            self._resolved[path] = (
                parent if parent and declarations.is_empty else resolve(declarations, parent, self._app)
            )
        return self._resolved[path]

    def with_ancestors(self, paths: Iterable[str]) -> list[ResolvedScope]:
        """The resolved scopes at and above the paths, each once, parents first."""
        return list(dict.fromkeys(ancestor for path in paths for ancestor in self.resolved(path).chain))

    def builds(self, paths: Iterable[str]) -> dict[str, PluginBuild]:
        """How each plugin entry at or above the paths is built, in mount order."""
        builds = {}
        for wired in (wired for ancestor in self.with_ancestors(paths) for wired in ancestor.plugins):
            record = self.stored_app.record(wired.entry.id)
            builds[wired.entry.id] = PluginBuild(
                (wired.entry.declared, record.rebuilt_in if record else 0),
                wired.info.version if wired.info else None,
                {capability: entry.id for capability, entry in wired.providers.items()},
            )
        return builds

    def verdict_plan(self, agent: str) -> VerdictPlan | None:
        """The verdict plan of the published agent. The overlay is ignored."""
        if self._program is not None:
            return build_verdict_plan(self._program, agent) if agent in self._program.agents else None
        view = self._registry.agent(self._tx, agent, self.generation)
        return view.verdict_plan if view else None

    def _scope(self, path: str) -> ScopePlan | None:
        if path in self._overlaid_scopes:
            return self._overlaid_scopes[path]
        if self._program is not None:
            return self._program.scopes.get(path)
        return self._registry.scope(self._tx, path, self.generation)

    def _owner(self, path: str) -> AgentPlan | None:
        if path in self._overlaid_owners:
            return self._overlaid_owners[path]
        if self._program is not None:
            plan = self._stored_owners.get(path)
        else:
            name = self._registry.scope_owner(self._tx, path, self.generation)
            view = None if name is None else self._registry.agent(self._tx, name, self.generation)
            plan = view.plan if view else None
        return None if plan is None or plan.name in self._overlaid_agents else plan

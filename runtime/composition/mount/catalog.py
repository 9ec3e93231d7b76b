"""All that one worker has in Python: plugin types, runtimes, root plugins, and what was withheld from the store."""

from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from cc2.compiler.model.expressions import Expression, Withheld
from cc2.errors import Cc2Error
from cc2.runtime.observability.redaction import Redactor

from ..api.config import references
from ..api.errors import InvalidSpec
from ..api.manifest import HostEntry, PluginInfo
from ..api.plugins import Plugin, as_plugin
from ..api.spec import UnstoredParts
from ..resolve.declarations import PluginEntry, ScopeProblem
from ..resolve.resolver import unknown_plugin
from .root_plugins import RootPlugin

ENTRY_POINT_GROUP = "cc2.plugins"

_NOTHING_HELD = UnstoredParts()


class Catalog:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.types: dict[str, Plugin] = {}
        self.runtimes: dict[str, dict[str, Any]] = {}
        self.edits = 0
        # Agent, then revision. Only revisions that hold something are here.
        self.holdings: dict[str, dict[str, UnstoredParts]] = {}

    def add_runtime(self, runtime: Any) -> None:
        """An earlier version under the same name stays, for the runs that are pinned to it."""
        name = getattr(runtime, "name", None)
        if not isinstance(name, str) or not name or not callable(getattr(runtime, "invoke", None)):
            raise InvalidSpec(f"a {type(runtime).__name__} is not an agent runtime: it needs `name` and `invoke`")
        versions = self.runtimes.setdefault(name, {})
        version = str(getattr(runtime, "version", ""))
        versions.pop(version, None)
        versions[version] = runtime

    def runtime(self, name: str, version: str | None = None) -> Any:
        """The one registered last under the name, or the one of that version. None when there is none."""
        versions = self.runtimes.get(name)
        if not versions:
            return None
        return next(reversed(versions.values())) if version is None else versions.get(version)

    @cached_property
    def loadable(self) -> Mapping[str, EntryPoint]:
        return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}

    def plugin_type(self, name: str) -> Plugin | None:
        if name not in self.types and name in self.loadable:
            self.types[name] = as_plugin(self.loadable[name].load(), f"the entry point {self.loadable[name].value}")
        return self.types.get(name)

    def held(self, agent: str, revision: str) -> UnstoredParts:
        return self.holdings.get(agent, {}).get(revision, _NOTHING_HELD)


class PluginRecipe(NamedTuple):
    plugin: Plugin
    config: Mapping[str, Expression]
    withheld: Mapping[str, object]


class CatalogView:
    """The catalog as one publish or mount sees it: with that moment's root plugins and replaced types."""

    knows_host = True

    def __init__(self, catalog: Catalog, host: Mapping[str, RootPlugin], types: Mapping[str, Plugin]) -> None:
        self.catalog = catalog
        self.host = host
        self.types = types

    @cached_property
    def host_entries(self) -> dict[str, HostEntry]:
        return {name: hosted.description for name, hosted in self.host.items()}

    def lacks_runtime(self, name: str) -> bool:
        return self.catalog.runtime(name) is None

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem:
        recipe = self.recipe(entry)
        return recipe if isinstance(recipe, ScopeProblem) else recipe.plugin.info

    def recipe(self, entry: PluginEntry) -> PluginRecipe | ScopeProblem:
        if entry.hosted:
            hosted = self.host[entry.id]
            return PluginRecipe(hosted.plugin, hosted.config, hosted.withheld)
        held = self.catalog.held(entry.agent.name, entry.agent.revision) if entry.agent else _NOTHING_HELD
        kind = entry.use.type
        try:
            plugin = held.plugins.get(entry.name) or self.types.get(kind) or self.catalog.plugin_type(kind)
        except Exception as error:
            cause = str(error) if isinstance(error, Cc2Error) else self.catalog.redactor.error(error)
            return _problem(entry, "unknown_plugin", f"the plugin type {kind} cannot be loaded: {cause}")
        if plugin is None:
            return unknown_plugin(entry, {*self.catalog.types, *self.catalog.loadable})
        withheld = {}
        for key, reference in references(entry.use.config):
            if isinstance(reference, Withheld):
                holder = self._holder(entry, held, reference.digest)
                if holder is None:
                    message = f"{entry.id} needs its config value {key}, which was given in Python and is not stored"
                    hint = 'install the AgentSpec in this process too, or name the value with secret("NAME")'
                    return _problem(entry, "withheld_config", message, hint)
                withheld[reference.digest] = holder.values[reference.digest]
        return PluginRecipe(plugin, entry.use.config, withheld)

    def _holder(self, entry: PluginEntry, own: UnstoredParts, name: str) -> UnstoredParts | None:
        """After a restart, an old revision takes today's value from the same place, as it does with a secret."""
        others = self.catalog.holdings.get(entry.agent.name, {}).values() if entry.agent else ()
        return own if name in own.values else next((held for held in reversed([*others]) if name in held.values), None)


def _problem(entry: PluginEntry, code: str, message: str, hint: str | None = None) -> ScopeProblem:
    return ScopeProblem(code=code, message=message, path=entry.path, entry=entry.id, span=entry.use.span, hint=hint)

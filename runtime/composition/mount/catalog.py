"""The Python objects that a worker has registered, and how a plugin entry finds its code and config among them."""

from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from cc2.compiler.model import Expression, Withheld
from cc2.errors import Cc2Error, InvalidSpec
from cc2.runtime.forks import PROCESS_LOCK
from cc2.runtime.observability import Redactor

from ..api import HostEntry, Plugin, PluginInfo, UnstoredParts, as_plugin, references
from ..resolve import PluginEntry, ScopeProblem, unknown_plugin
from .root_plugins import RootPlugin

ENTRY_POINT_GROUP = "cc2.plugins"

_NO_PARTS = UnstoredParts()


class Catalog:
    """A worker's plugin types, root plugins and runtimes, and the unstored parts of its agents' revisions."""

    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.types: dict[str, Plugin] = {}
        self.runtimes: dict[str, dict[str, Any]] = {}
        # The root plugins that have been published.
        self.host: Mapping[str, RootPlugin] = {}
        # Counts this worker's publishes. One may replace a plugin or a secret in a way that the store does not show.
        self.publishes = 0
        # Counts changes, so that others can tell whether what they derived from the catalog is stale.
        self.edits = 0
        # By agent, then revision. Revisions that are stored whole are left out.
        self.unstored: dict[str, dict[str, UnstoredParts]] = {}

    def add_runtime(self, runtime: Any) -> None:
        """Registers a runtime. Its earlier versions stay, for the runs that are pinned to them."""
        name = getattr(runtime, "name", None)
        if not isinstance(name, str) or not name or not callable(getattr(runtime, "invoke", None)):
            raise InvalidSpec(f"a {type(runtime).__name__} is not an agent runtime: it needs `name` and `invoke`")
        version = str(getattr(runtime, "version", ""))
        # Replaced and not changed, since other threads read it.
        with PROCESS_LOCK:
            earlier = {each: older for each, older in self.runtimes.get(name, {}).items() if each != version}
            self.runtimes = {**self.runtimes, name: {**earlier, version: runtime}}

    def runtime(self, name: str, version: str | None = None) -> Any:
        """The runtime of that name and version, by default the one registered last, or None."""
        versions = self.runtimes.get(name)
        if not versions:
            return None
        return next(reversed(versions.values())) if version is None else versions.get(version)

    @cached_property
    def loadable(self) -> Mapping[str, EntryPoint]:
        """The plugin types that installed packages offer as entry points."""
        return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}

    def plugin_type(self, name: str) -> Plugin | None:
        if name not in self.types and name in self.loadable:
            self.types[name] = as_plugin(self.loadable[name].load(), f"the entry point {self.loadable[name].value}")
        return self.types.get(name)

    def parts(self, agent: str, revision: str) -> UnstoredParts:
        return self.unstored.get(agent, {}).get(revision, _NO_PARTS)


class PluginRecipe(NamedTuple):
    """Everything needed to set up a plugin entry: the plugin, its config and the values withheld from that."""

    plugin: Plugin
    config: Mapping[str, Expression]
    withheld: Mapping[str, object]


class CatalogView:
    """The catalog as one publish or mount sees it, with that moment's root plugins and replaced types.

    It is the resolver's `AppInfo` inside a worker.
    """

    knows_host = True

    def __init__(self, catalog: Catalog, host: Mapping[str, RootPlugin], types: Mapping[str, Plugin]) -> None:
        self.catalog = catalog
        self.host = host
        self.types = types

    @cached_property
    def host_entries(self) -> dict[str, HostEntry]:
        return {name: root_plugin.description for name, root_plugin in self.host.items()}

    def lacks_runtime(self, name: str) -> bool:
        return self.catalog.runtime(name) is None

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem:
        recipe = self.recipe(entry)
        return recipe if isinstance(recipe, ScopeProblem) else recipe.plugin.info

    def recipe(self, entry: PluginEntry) -> PluginRecipe | ScopeProblem:
        if entry.host_entry:
            root_plugin = self.host[entry.id]
            return PluginRecipe(root_plugin.plugin, root_plugin.config, root_plugin.withheld)
        parts = self.catalog.parts(entry.agent.name, entry.agent.revision) if entry.agent else _NO_PARTS
        kind = entry.use.type
        try:
            plugin = parts.plugins.get(entry.name) or self.types.get(kind) or self.catalog.plugin_type(kind)
        except Exception as error:
            cause = str(error) if isinstance(error, Cc2Error) else self.catalog.redactor.error(error)
            return entry.problem("unknown_plugin", f"the plugin type {kind} cannot be loaded: {cause}")
        if plugin is None:
            return unknown_plugin(entry, {*self.catalog.types, *self.catalog.loadable})
        withheld = {}
        for key, reference in references(entry.use.config):
            if isinstance(reference, Withheld):
                source = self._parts_with(entry, parts, reference.digest)
                if source is None:
                    message = f"{entry.id} needs its config value {key}, which was given in Python and is not stored"
                    hint = 'install the AgentSpec in this process too, or name the value with secret("NAME")'
                    return entry.problem("withheld_config", message, hint)
                withheld[reference.digest] = source.values[reference.digest]
        return PluginRecipe(plugin, entry.use.config, withheld)

    def _parts_with(self, entry: PluginEntry, own: UnstoredParts, name: str) -> UnstoredParts | None:
        """Finds a withheld value, in the entry's own revision or else in the latest revision that has it.

        So after a restart an old revision gets the current value from the same position, as it does for a secret.
        """
        others = self.catalog.unstored.get(entry.agent.name, {}).values() if entry.agent else ()
        return (
            own if name in own.values else next((parts for parts in reversed([*others]) if name in parts.values), None)
        )

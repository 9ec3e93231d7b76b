"""AgentSpec, which declares an agent in Python, and its conversion to the plan that a .cc2 agent compiles to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from cc2.compiler.checking import Checker, SymbolTable, reading
from cc2.compiler.model import ROOT_SCOPE, AgentPlan, Composition, PluginUse, default_scope
from cc2.compiler.syntax import LiteralNode, SyntaxFile
from cc2.errors import InvalidSpec
from cc2.runtime.calls import copy_containers
from cc2.runtime.observability import Redactor

from .config import ConfigEncoder
from .manifest import agent_entry_id
from .plugins import Plugin
from .versions import by_name, checked_names, checked_ranges

ALL_TOOLS = "all"
# Prefixes of the metadata keys that cc2 sets itself. The manual documents each key under both.
RESERVED_PREFIXES = ("cc2.", "chassis.")


class AgentPlugin(NamedTuple):
    """A plugin that an agent owns, given as a type name or as the plugin itself, with its config."""

    plugin: str | Plugin
    config: Mapping[str, Any]

    @property
    def type(self) -> str:
        return self.plugin if isinstance(self.plugin, str) else self.plugin.name


@dataclass(frozen=True, slots=True)
class UnstoredParts:
    """The parts of a revision that only this process has: withheld config values and plugin objects."""

    values: Mapping[str, object] = field(default_factory=dict, repr=False)
    plugins: Mapping[str, Plugin] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class AgentSpec:
    """One revision of an agent. A view of None shows everything, and an empty one nothing.

    `tools="all"` is `view tools: :all`: the agent may call tools for which it inherits no capability.
    `plugins` maps a type to its config, or a name of your own to a plugin or to `(type or plugin, config)`.
    A list of types or plugins will do where none has config. `providers` picks a plugin, by name, for a capability.
    """

    name: str
    revision: str
    runtime_ref: str | None = None
    scope: str | None = None
    capabilities: Iterable[str] | None = None
    tools: Iterable[str] | None = None
    requires: Mapping[str, str] = field(default_factory=dict)
    optional: Mapping[str, str] = field(default_factory=dict)
    providers: Mapping[str, str] = field(default_factory=dict)
    plugins: Any = field(default_factory=dict)
    profile: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for label in ("name", "revision", "runtime_ref", "scope", "profile"):
            value = getattr(self, label)
            if (value is not None or label in ("name", "revision")) and not (isinstance(value, str) and value.strip()):
                raise InvalidSpec(f"an AgentSpec's {label} must be a string that is not empty, not {value!r}")
        what = f"agent {self.name}:"
        frozen = {
            "capabilities": _view(self.capabilities, f"{what} capabilities"),
            "tools": ALL_TOOLS if self.tools == ALL_TOOLS else _view(self.tools, f"{what} tools"),
            "requires": MappingProxyType(checked_ranges(self.requires, f"{what} requires")),
            "optional": MappingProxyType(checked_ranges(self.optional, f"{what} optional")),
            "providers": MappingProxyType(by_name(_keyed(self.providers, f"{what} providers"), "", what)),
            "plugins": MappingProxyType(
                {
                    name: use.config if use.plugin == name else use
                    for name, use in _agent_plugins(self.plugins, what).items()
                }
            ),
            "metadata": _keyed(self.metadata, f"{what} metadata"),
        }
        for label, value in frozen.items():
            object.__setattr__(self, label, value)
        if both := sorted(self.requires.keys() & self.optional.keys()):
            raise InvalidSpec(f"{what} {', '.join(both)} cannot be both required and optional")
        if reserved := [key for key in self.metadata if key.startswith(RESERVED_PREFIXES)]:
            raise InvalidSpec(f"{what} the metadata key {reserved[0]} is reserved for cc2")
        _check_names(self)

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.revision}"

    @cached_property
    def agent_plugins(self) -> Mapping[str, AgentPlugin]:
        return _agent_plugins(self.plugins, f"agent {self.name}:")

    def to_dict(self) -> dict[str, Any]:
        """Config and metadata appear by key, never by value."""
        return {
            "name": self.name,
            "revision": self.revision,
            "scope": self.scope or default_scope(self.name),
            "runtime_ref": self.runtime_ref,
            "profile": self.profile,
            "capabilities": None if self.capabilities is None else list(self.capabilities),
            "tools": self.tools if self.tools in (None, ALL_TOOLS) else list(self.tools or ()),
            "requires": dict(self.requires),
            "optional": dict(self.optional),
            "providers": dict(self.providers),
            "plugins": {
                name: {"type": use.type, "config_keys": sorted(use.config)} for name, use in self.agent_plugins.items()
            },
            "metadata_keys": sorted(self.metadata),
        }

    def __repr__(self) -> str:
        return f"AgentSpec({self.identity})"


def plan_of(spec: AgentSpec, redactor: Redactor) -> tuple[AgentPlan, UnstoredParts]:
    """Splits a spec into the plan to store and the parts that stay in this process."""
    encoder = ConfigEncoder(redactor)
    plugins = {
        name: PluginUse(type=use.type, config=encoder.constants(agent_entry_id(spec.name, name), use.config))
        for name, use in spec.agent_plugins.items()
    }
    composition = Composition(
        capability_view=None if spec.capabilities is None else tuple(spec.capabilities),
        tool_view=None if spec.tools is None or spec.tools == ALL_TOOLS else tuple(spec.tools),
        all_tools=spec.tools == ALL_TOOLS,
        requires=dict(spec.requires),
        optional=dict(spec.optional),
        providers=dict(spec.providers),
        plugins=plugins,
        metadata=encoder.constants(f"metadata of {spec.name}", spec.metadata),
    )
    plan = AgentPlan(
        name=str(spec.name),
        revision=str(spec.revision),
        scope=str(spec.scope or default_scope(spec.name)),
        runtime=spec.runtime_ref,
        profile=spec.profile,
        composition=composition,
    )
    given = {name: use.plugin for name, use in spec.agent_plugins.items() if isinstance(use.plugin, Plugin)}
    return plan, UnstoredParts(encoder.withheld, given)


def _check_names(spec: AgentSpec) -> None:
    """Checks names with the compiler's own readers, so that specs and .cc2 files follow the same rules."""
    uses = spec.agent_plugins
    names = [spec.revision, spec.runtime_ref, spec.profile, *(spec.capabilities or ()), *(spec.tools or ())]
    names += [*uses, *(use.type for use in uses.values()), *spec.providers.values()]
    checker = Checker(SyntaxFile("AgentSpec", ""), SymbolTable(()))
    for read, written in ((reading.address, [spec.name]), (reading.scope_path, [spec.scope]), (reading.name, names)):
        for name in written:
            if name is not None and read(checker, LiteralNode(name, 0, 0)) is None:
                raise InvalidSpec(f"agent {spec.name[:80]!r}: {name[:80]!r}: {checker.diagnostics[0].message}")
    if spec.scope == ROOT_SCOPE:
        raise InvalidSpec(f"agent {spec.name}: an agent cannot own the root scope")


def _view(names: Iterable[str] | None, what: str) -> tuple[str, ...] | None:
    return None if names is None else checked_names(names, what)


def _keyed(values: object, what: str) -> Mapping[str, Any]:
    if not isinstance(values, Mapping):
        raise InvalidSpec(f"{what} must be a mapping, not a {type(values).__name__}")
    try:
        return MappingProxyType({key: copy_containers(values[key]) for key in checked_names(values, f"{what} keys")})
    except RecursionError:
        raise InvalidSpec(f"{what} is nested too deeply, or contains itself") from None


def _agent_plugins(given: Any, what: str) -> dict[str, AgentPlugin]:
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        pairs = [(item, None) for item in listed]
    else:
        pairs = list(given.items())
    agent_plugins: dict[str, AgentPlugin] = {}
    for key, value in pairs:
        (name,) = checked_names([key.name if isinstance(key, Plugin) else key], f"{what} plugins")
        if name in agent_plugins:
            raise InvalidSpec(f"{what} the plugin {name} is listed twice; give each a name of its own")
        config: object
        match value:
            case Plugin():
                chosen, config = value, {}
            case (str() | Plugin() as chosen, config):
                pass
            case _:
                chosen, config = key, {} if value is None else value
        agent_plugins[name] = AgentPlugin(chosen, _keyed(config, f"{what} the config of plugin {name}"))
    return agent_plugins

"""What the store is told of code that lives in a worker: names, versions and signatures, never values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from cc2.compiler.model.codec import stored

# Each tool's argument names, or None where its schema does not settle them.
Signatures: TypeAlias = Mapping[str, tuple[str, ...] | None]


@stored("plugin_info")
@dataclass(frozen=True, slots=True, kw_only=True)
class PluginInfo:
    """`provides` maps a capability to its version; `requires` and `optional` map one to a range."""

    name: str
    version: str
    provides: Mapping[str, str] = field(default_factory=dict)
    requires: Mapping[str, str] = field(default_factory=dict)
    optional: Mapping[str, str] = field(default_factory=dict)


@stored("host_entry")
@dataclass(frozen=True, slots=True, kw_only=True)
class HostEntry:
    """A root plugin that the app gives in Python. `settings` is a digest of how it is set up, less any secret."""

    info: PluginInfo
    config_keys: tuple[str, ...] = ()
    settings: str = ""


@stored("mount_record")
@dataclass(frozen=True, slots=True, kw_only=True)
class MountRecord:
    """What the publishing worker learnt by mounting an entry. It holds while the entry's `declared` digest is the same.

    `rebuilt_in` is the last generation that rebuilt it for a reason that is not stored, such as a secret's new value.
    """

    declared: str
    info: PluginInfo
    tools: Signatures = field(default_factory=dict)
    rebuilt_in: int = 0


@stored("manifest")
@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """All that one worker has. `loadable` names plugin types in installed packages that it has not needed yet.

    `tools` covers the entries that have no mount record. It is keyed by `declared`, as tools may depend on config.
    """

    plugin_types: Mapping[str, PluginInfo] = field(default_factory=dict)
    loadable: tuple[str, ...] = ()
    runtimes: Mapping[str, str] = field(default_factory=dict)
    host: Mapping[str, HostEntry] = field(default_factory=dict)
    tools: Mapping[str, Signatures] = field(default_factory=dict)


BUILT_IN_RUNTIMES = frozenset(("chat",))

# The host binding that changes when a publish rebuilds plugins and nothing else in the store would show it.
REBUILT = "(rebuilt plugins)"
# The mount record that says an app has published, so that a provider which is not listed is known to be missing.
APP_SEEN = "(app)"

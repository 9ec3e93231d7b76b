"""Stored descriptions of an app's Python code: names, versions and signatures, never values.

The codec writes these records, so their class and field names are part of the stored format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from cc2.compiler.model import stored

# Each tool's argument names, or None if its schema does not fix them.
Signatures: TypeAlias = Mapping[str, tuple[str, ...] | None]


@stored("plugin_info")
@dataclass(frozen=True, slots=True, kw_only=True)
class PluginInfo:
    """What a plugin declares. `provides` maps capabilities to versions, `requires` and `optional` to ranges."""

    name: str
    version: str
    provides: Mapping[str, str] = field(default_factory=dict)
    requires: Mapping[str, str] = field(default_factory=dict)
    optional: Mapping[str, str] = field(default_factory=dict)


@stored("host_entry")
@dataclass(frozen=True, slots=True, kw_only=True)
class HostEntry:
    """The description of a root plugin. `settings` is a digest of its setup, without any secret."""

    info: PluginInfo
    config_keys: tuple[str, ...] = ()
    settings: str = ""


@stored("mount_record")
@dataclass(frozen=True, slots=True, kw_only=True)
class MountRecord:
    """What the publishing worker learned by mounting a plugin entry.

    It is valid while the entry's `declared` digest is unchanged. `rebuilt_in` is the last generation that rebuilt the
    entry for a reason that is not stored, such as a secret's new value. `checks_calls` says that it has a before-hook
    or provides a policy, and `need_approval` names its tools with `approval_required`. The first format has neither.
    """

    declared: str
    info: PluginInfo
    tools: Signatures = field(default_factory=dict)
    rebuilt_in: int = 0
    checks_calls: bool | None = None
    need_approval: tuple[str, ...] = ()


@stored("manifest")
@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """Everything that one worker has registered.

    `loadable` names the plugin types of installed packages that it has not loaded yet. `tools` covers the entries that
    have no mount record, and is keyed by their `declared` digest, since tools may depend on config.
    """

    plugin_types: Mapping[str, PluginInfo] = field(default_factory=dict)
    loadable: tuple[str, ...] = ()
    runtimes: Mapping[str, str] = field(default_factory=dict)
    host: Mapping[str, HostEntry] = field(default_factory=dict)
    tools: Mapping[str, Signatures] = field(default_factory=dict)


BUILT_IN_RUNTIMES = frozenset(("chat",))

# The name of a marker among the stored root plugins. A publish that only rebuilds plugins changes it, to have a change
# to commit, and so that other workers read their secrets again.
REBUILT = "(rebuilt plugins)"
# The name of a marker among the mount records. Once an app has published, a provider that is not stored is missing,
# and not merely unknown.
APP_SEEN = "(app)"


def agent_entry_id(agent: str, name: str) -> str:
    return f"agent:{agent}:{name}"

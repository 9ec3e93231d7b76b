"""What users write: plugins, agent specs, capability keys and secrets. Start with `plugins` and `spec`."""

from .capabilities import DATABASE, MODEL, POLICY, SECRETS, Capabilities, CapabilityKey, ProvidedCapability
from .config import ConfigEncoder, fingerprint, python_value, references
from .context import PluginContext, PluginLifetime
from .errors import CapabilityUnavailable, MountFailed, RevisionConflict, SecretUnavailable
from .manifest import (
    APP_SEEN,
    BUILT_IN_RUNTIMES,
    REBUILT,
    HostEntry,
    Manifest,
    MountRecord,
    PluginInfo,
    Signatures,
    agent_entry_id,
)
from .plugins import Plugin, as_plugin, plugin
from .secrets import SecretProvider, SecretReader, secret
from .spec import RESERVED_PREFIXES, AgentSpec, UnstoredParts, plan_of
from .versions import satisfies, show_range

__all__ = [
    "APP_SEEN",
    "BUILT_IN_RUNTIMES",
    "DATABASE",
    "MODEL",
    "POLICY",
    "REBUILT",
    "RESERVED_PREFIXES",
    "SECRETS",
    "AgentSpec",
    "Capabilities",
    "CapabilityKey",
    "CapabilityUnavailable",
    "ConfigEncoder",
    "HostEntry",
    "Manifest",
    "MountFailed",
    "MountRecord",
    "Plugin",
    "PluginContext",
    "PluginInfo",
    "PluginLifetime",
    "ProvidedCapability",
    "RevisionConflict",
    "SecretProvider",
    "SecretReader",
    "SecretUnavailable",
    "Signatures",
    "UnstoredParts",
    "agent_entry_id",
    "as_plugin",
    "fingerprint",
    "plan_of",
    "plugin",
    "python_value",
    "references",
    "satisfies",
    "secret",
    "show_range",
]

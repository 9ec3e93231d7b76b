"""Composition decides which plugins, capabilities, tools and hooks each agent gets, and keeps them running.

Each subpackage imports only those above it:

- `api`: what users write, such as `@plugin` and `AgentSpec`.
- `resolve`: chooses each scope's providers and mount order, without running any plugin.
- `inspect`: explanations and diffs of resolved scopes.
- `mount`: sets up plugins in a worker, and leases views of them to runs.
- `reconcile`: collects changes made in Python, mounts them for a publish, and registers the worker.

Start with `resolve/resolver.py`, and then `reconcile/composer.py`.
"""

from .api import (
    APP_SEEN,
    DATABASE,
    MODEL,
    POLICY,
    REBUILT,
    SECRETS,
    AgentSpec,
    CapabilityKey,
    CapabilityUnavailable,
    ConfigEncoder,
    MountFailed,
    Plugin,
    PluginContext,
    RevisionConflict,
    SecretProvider,
    SecretUnavailable,
    agent_entry_id,
    as_plugin,
    plugin,
    references,
    secret,
)
from .inspect import (
    AgentDiff,
    AgentExplanation,
    CoalitionExplanation,
    FieldChange,
    GenerationDiff,
    Inspector,
    LocatedRevision,
    ScopeReport,
    ScopeTree,
    agent_changes,
    scope_changes,
    scope_report,
)
from .mount import (
    Catalog,
    CatalogView,
    MountedView,
    RunSnapshot,
    ViewLease,
    root_plugins,
    run_snapshot,
    snapshot_digest,
)
from .resolve import GenerationResolver, Impact, Overlay, PluginChecks, plugin_checks

__all__ = [
    "APP_SEEN",
    "DATABASE",
    "MODEL",
    "POLICY",
    "REBUILT",
    "SECRETS",
    "AgentDiff",
    "AgentExplanation",
    "AgentSpec",
    "CapabilityKey",
    "CapabilityUnavailable",
    "Catalog",
    "CatalogView",
    "CoalitionExplanation",
    "ConfigEncoder",
    "FieldChange",
    "GenerationDiff",
    "GenerationResolver",
    "Impact",
    "Inspector",
    "LocatedRevision",
    "MountFailed",
    "MountedView",
    "Overlay",
    "Plugin",
    "PluginChecks",
    "PluginContext",
    "RevisionConflict",
    "RunSnapshot",
    "ScopeReport",
    "ScopeTree",
    "SecretProvider",
    "SecretUnavailable",
    "ViewLease",
    "agent_changes",
    "agent_entry_id",
    "as_plugin",
    "plugin",
    "plugin_checks",
    "references",
    "root_plugins",
    "run_snapshot",
    "scope_changes",
    "scope_report",
    "secret",
    "snapshot_digest",
]

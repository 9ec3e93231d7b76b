"""Sets up resolved plugins in a worker, and closes them when nothing uses them. Start with `mounter`.

The `Mounter` has a `MountedTree` of `MountedScope`s. Each scope has `PluginInstance`s, and a `MountedView` for runs.
Scopes and instances are reference counted, since generations and runs share them.
"""

from . import root_plugins
from .catalog import Catalog, CatalogView
from .instances import PluginInstance
from .mounter import Mounter
from .root_plugins import RootPlugin
from .scopes import MountedScope
from .snapshots import RunSnapshot, run_snapshot, snapshot_digest
from .tree import ScopeOwner, TreeDiff, TreeUpdate
from .view import MountedView, ViewLease

__all__ = [
    "Catalog",
    "CatalogView",
    "MountedScope",
    "MountedView",
    "Mounter",
    "PluginInstance",
    "RootPlugin",
    "RunSnapshot",
    "ScopeOwner",
    "TreeDiff",
    "TreeUpdate",
    "ViewLease",
    "root_plugins",
    "run_snapshot",
    "snapshot_digest",
]

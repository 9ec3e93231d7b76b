"""Sets up resolved plugins in a worker, and closes them when nothing uses them. Start with `mounter`.

The `Mounter` has a `MountedTree` of `MountedScope`s. Each scope has `PluginInstance`s, and a `MountedView` for runs.
Scopes and instances are reference counted, since generations and runs share them.
"""

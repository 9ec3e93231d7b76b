"""Composition decides which plugins, capabilities, tools and hooks each agent gets, and keeps them running.

Each subpackage imports only those above it:

- `api`: what users write, such as `@plugin` and `AgentSpec`.
- `resolve`: chooses each scope's providers and mount order, without running any plugin.
- `inspect`: explanations and diffs of resolved scopes.
- `mount`: sets up plugins in a worker, and leases views of them to runs.
- `reconcile`: collects changes made in Python, mounts them for a publish, and registers the worker.

Start with `resolve/resolver.py`, and then `reconcile/composer.py`.
"""

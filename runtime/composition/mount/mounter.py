"""Keeps a worker's plugins in step with the store, and leases views of any generation to runs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from cc2.compiler.model import ROOT_SCOPE, lineage
from cc2.compiler.semantics import VerdictPlan
from cc2.runtime.observability import Telemetry
from cc2.runtime.registry import Registry, generation_label, history
from cc2.runtime.store import Transaction

from ..api import REBUILT, MountFailed, SecretProvider
from ..resolve import GenerationResolver, ResolvedScope
from .catalog import Catalog, CatalogView
from .instances import MOUNT_FAILED
from .scopes import MountedScope, ScopeMounter
from .tree import MountedTree, ScopeOwner, TreeDiff, TreeUpdate
from .view import ViewLease

MAX_SHOWN_PROBLEMS = 5


@dataclass(slots=True, eq=False)
class _LeasedScope:
    """A mounted scope that runs are using. All their leases share one reference to it."""

    scope: MountedScope
    leases: int = 0


class Mounter:
    """Owns a worker's mounted tree on one event loop.

    The tree follows the store's current generation. For a run that is pinned to an older one, only the scopes on its
    agent's path are mounted, for as long as it has its lease.
    """

    def __init__(self, registry: Registry, catalog: Catalog, telemetry: Telemetry, secrets: SecretProvider) -> None:
        self.registry = registry
        self.catalog = catalog
        self.telemetry = telemetry
        self.scope_mounter = ScopeMounter(telemetry, secrets)
        self.tree = MountedTree()
        # How many of the worker's own publishes the tree reflects. It lacks those just made on other event loops.
        self.publishes_mounted = catalog.publishes
        self.stopped = False
        # Counts the updates that mounted what another process published. That process may not have known the tools,
        # so the worker must report its manifest again.
        self.foreign_mounts = 0
        self._lock = asyncio.Lock()
        self._leased: set[_LeasedScope] = set()
        # Those of them that further runs may share, by generation and agent.
        self._shared: dict[tuple[int, str | None], _LeasedScope] = {}
        self._to_release: list[MountedScope] = []

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        """Allows one update at a time. The scopes that it replaces are released after the lock is."""
        to_release: list[MountedScope] = []
        try:
            async with self._lock:
                self._to_release = to_release
                yield
        finally:
            await self.scope_mounter.release(*to_release)

    def apply(self, update: TreeUpdate, generation: int) -> None:
        """Makes a mounted update the current tree. Call it within `exclusively`."""
        if update.scopes:
            self._shared = {key: leased for key, leased in self._shared.items() if key[0] != generation}
        self._to_release += self.tree.apply(update, generation)

    async def acquire(self, generation: int, agent: str | None) -> ViewLease:
        """Leases the view of an agent in a generation, or that of the root scope for None. Mounts it if need be."""
        if self.publishes_mounted != self.catalog.publishes:
            async with self.exclusively():
                if not self.stopped:
                    await self.catch_up()
        lease = self._lease_if_mounted(generation, agent)
        if lease is None and self.busy:
            lease = await self._lease_if_unchanged(generation, agent)
        if lease is None:
            async with self.exclusively():
                if not self.stopped and (self.tree.generation is None or generation > self.tree.generation):
                    await self.catch_up()
                lease = self._lease_if_mounted(generation, agent) or await self._mount_and_lease(generation, agent)
        return lease

    async def catch_up(self, dirty: frozenset[str] = frozenset()) -> None:
        """Mounts the store's current generation as far as this worker can. Call it within `exclusively`."""
        publishes = self.catalog.publishes
        generation, diff = await self.pending_diff()
        diff.dirty |= dirty if publishes == self.publishes_mounted else {ROOT_SCOPE}
        update = TreeUpdate(self.tree, diff, CatalogView(self.catalog, self.catalog.host, {}))
        try:
            await update.mount(self.scope_mounter)
            self.log_new_problems(update)
            self.foreign_mounts += any(scope.instances for scope in update.scopes.values())
            self.apply(update, generation)
            self.publishes_mounted = publishes
        finally:
            await update.discard(self.scope_mounter)

    async def pending_diff(self) -> tuple[int, TreeDiff]:
        """The store's current generation, and how it differs from the mounted one."""
        generation, diff, rebuilt = await self.registry.store.aread(self._read_diff)
        if rebuilt:
            diff.dirty |= await self.stale_secret_readers()
        return generation, diff

    async def stale_secret_readers(self) -> set[str]:
        """The scopes with a plugin that read a secret whose value has since changed."""
        scopes = self.tree.scopes
        return {
            path for path in self.tree.secret_readers if not await self.scope_mounter.has_fresh_secrets(scopes[path])
        }

    def failed_mounts(self) -> frozenset[str]:
        """The scopes that might mount if they were tried again, such as those whose database was down."""
        scopes = self.tree.scopes
        return frozenset(
            problem.path
            for path in self.tree.broken
            for problem in scopes[path].problems
            if problem.code == MOUNT_FAILED
        )

    def problem_summary(self) -> str | None:
        """Why some agents of the mounted generation cannot run in this worker, or None."""
        scopes = self.tree.scopes
        found = list(dict.fromkeys(each.message for path in sorted(self.tree.broken) for each in scopes[path].problems))
        more = [f"and {len(found) - MAX_SHOWN_PROBLEMS} more"] if len(found) > MAX_SHOWN_PROBLEMS else []
        return "; ".join([*found[:MAX_SHOWN_PROBLEMS], *more]) or None

    def log_new_problems(self, update: TreeUpdate) -> None:
        for path, scope in update.scopes.items():
            before = self.tree.scopes.get(path)
            for problem in scope.problems:
                if problem.path == path and not (before and problem in before.problems):
                    self.telemetry.event("scope.unmounted", path=path, message=problem.message)

    async def stop(self) -> None:
        """Closes everything, even what is still leased."""
        async with self.exclusively():
            self.stopped = True
            self._to_release += [*reversed(self.tree.scopes.values()), *(leased.scope for leased in self._leased)]
            self.tree, self._leased, self._shared = MountedTree(), set(), {}
        await self.scope_mounter.drain()

    def _lease_if_mounted(self, generation: int, agent: str | None) -> ViewLease | None:
        leased = self._shared.get((generation, agent))
        if leased is not None:
            return self._lease(leased, generation, agent)
        if generation != self.tree.generation or agent not in self.tree.paths:
            return None
        scope = self.tree.scopes[self.tree.paths[agent]]
        if scope.view is None:
            raise _refusal(generation, agent, scope)
        scope.ref_count += 1
        return self._lease(_LeasedScope(scope), generation, agent)

    async def _lease_if_unchanged(self, generation: int, agent: str | None) -> ViewLease | None:
        """Leases a scope that is the same in both generations, without waiting for another's slow mount."""
        mounted, scope = self.tree.generation, self.tree.scopes.get(self.tree.paths.get(agent, ""))
        if mounted is None or scope is None or scope.view is None:
            return None
        unchanged = await self.registry.store.aread(self._is_unchanged, scope, mounted, generation)
        if lease := self._lease_if_mounted(generation, agent):
            return lease
        if not unchanged or self.tree.scopes.get(scope.resolved.path) is not scope:
            return None
        scope.ref_count += 1
        return self._lease(_LeasedScope(scope), generation, agent)

    def _is_unchanged(self, tx: Transaction, scope: MountedScope, mounted: int, generation: int) -> bool:
        if any(delta.kind == "host" for delta in history.deltas_between(tx, mounted, generation)):
            return False
        before, after = (GenerationResolver(self.registry, tx, number) for number in (mounted, generation))
        return all(before.declarations(path) == after.declarations(path) for path in lineage(scope.resolved.path))

    async def _mount_and_lease(self, generation: int, agent: str | None) -> ViewLease:
        if self.stopped:
            raise MountFailed("the harness has stopped")
        catalog_view = CatalogView(self.catalog, self.catalog.host, {})
        resolved, plans = await self.registry.store.aread(self._read_chain, generation, agent, catalog_view)
        scopes: list[MountedScope] = []
        try:
            for ancestor in resolved.chain:
                plan = plans.get(ancestor.path)
                parent, before = scopes[-1] if scopes else None, self.tree.scopes.get(ancestor.path)
                scopes.append(await self.scope_mounter.mount(ancestor, parent, plan, catalog_view, before))
            if scopes[-1].view is None:
                raise _refusal(generation, agent, scopes[-1])
            return self._lease(_LeasedScope(scopes.pop()), generation, agent)
        finally:
            self._to_release += reversed(scopes)

    def _lease(self, leased: _LeasedScope, generation: int, agent: str | None) -> ViewLease:
        assert leased.scope.view is not None
        self._leased.add(leased)
        self._shared[generation, agent] = leased
        leased.leases += 1
        return ViewLease(generation, agent, leased.scope.view, partial(self._release, leased))

    async def _release(self, leased: _LeasedScope, lease: ViewLease) -> None:
        leased.leases -= 1
        if not leased.leases and leased in self._leased:
            self._leased.remove(leased)
            if self._shared.get((lease.generation, lease.agent)) is leased:
                del self._shared[lease.generation, lease.agent]
            await self.scope_mounter.release(leased.scope)

    def _read_chain(
        self, tx: Transaction, generation: int, agent: str | None, catalog_view: CatalogView
    ) -> tuple[ResolvedScope, Mapping[str, VerdictPlan | None]]:
        """The agent's scope, and by path the plan of each agent at or above it."""
        owner = None if agent is None else self._owner(tx, agent, generation)
        if agent is not None and owner is None:
            raise MountFailed(f"{generation_label(generation)} has no agent {agent}")
        resolver = GenerationResolver(self.registry, tx, generation, app=catalog_view, host=catalog_view.host_entries)
        resolved = resolver.resolved(owner.plan.scope if owner else ROOT_SCOPE)
        agents = (ancestor.declarations.agent for ancestor in resolved.chain if ancestor.declarations.agent)
        return resolved, {each.scope: resolver.verdict_plan(each.name) for each in agents}

    def _read_diff(self, tx: Transaction) -> tuple[int, TreeDiff, bool]:
        registry, mounted = self.registry, self.tree.generation
        generation = registry.current(tx)
        if generation == mounted:
            return generation, TreeDiff(), False
        if mounted is None:
            program = registry.program(tx, generation)
            diff, names, rebuilt = TreeDiff(dict(program.scopes), dirty={ROOT_SCOPE}), set(program.agents), False
        else:
            deltas = history.deltas_between(tx, mounted, generation)
            paths = [delta.name for delta in deltas if delta.kind == "scope"]
            diff = TreeDiff({path: registry.scope(tx, path, generation) for path in paths})
            names = {delta.name for delta in deltas if delta.kind == "agent"}
            # An agent's plan also holds what it inherits from the agents above it, where they were and are.
            paths += [self.tree.paths[name] for name in names if name in self.tree.paths]
            paths += [view.plan.scope for name in names if (view := registry.agent(tx, name, generation))]
            names.update(self.tree.agents_under(paths))
            rebuilt = any(delta.name == REBUILT for delta in deltas)
        diff.agents = {name: self._owner(tx, name, generation) for name in names}
        return generation, diff, rebuilt

    def _owner(self, tx: Transaction, name: str, generation: int) -> ScopeOwner | None:
        view = self.registry.agent(tx, name, generation)
        return None if view is None else ScopeOwner(view.plan, view.verdict_plan)


def _refusal(generation: int, agent: str | None, scope: MountedScope) -> MountFailed:
    reasons = (problem.message + (f" ({problem.hint})" if problem.hint else "") for problem in scope.problems)
    subject = "the root scope" if agent is None else f"agent {agent}"
    return MountFailed(f"this worker cannot mount {subject} of {generation_label(generation)}: {'; '.join(reasons)}")

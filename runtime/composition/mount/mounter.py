"""One worker's mounted state: it follows the store's generations, and lends views of any of them to runs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from cc2.compiler.model.plans import ROOT_SCOPE, lineage
from cc2.compiler.semantics.verdict_plan import VerdictPlan
from cc2.runtime.observability.telemetry import Telemetry
from cc2.runtime.registry import history
from cc2.runtime.registry.records import generation_label
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.transactions import Transaction

from ..api.errors import MountFailed
from ..api.manifest import REBUILT
from ..api.secrets import SecretProvider
from ..resolve.generation import GenerationResolver
from ..resolve.resolver import ResolvedScope
from .catalog import Catalog, CatalogView
from .instances import MOUNT_FAILED
from .root_plugins import RootPlugin
from .scopes import MountedScope, ScopeMounter
from .tree import MountedTree, ScopeOwner, TreeDiff, TreeUpdate
from .view import ViewLease

SHOWN_PROBLEMS = 5


@dataclass(slots=True)
class _LeasedScope:
    stage: MountedScope
    leases: int = 0


class Mounter:
    def __init__(self, registry: Registry, catalog: Catalog, telemetry: Telemetry, secrets: SecretProvider) -> None:
        self.registry = registry
        self.catalog = catalog
        self.telemetry = telemetry
        self.stager = ScopeMounter(telemetry, secrets)
        self.site = MountedTree()
        self.host: Mapping[str, RootPlugin] = {}
        self.stopped = False
        # Counts the moves that mounted plugins for another publisher, who may not have known their tools.
        self.discoveries = 0
        self._lock = asyncio.Lock()
        self._loans: dict[tuple[int, str | None], _LeasedScope] = {}
        self._left_behind: list[MountedScope] = []

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        """One move at a time. What it leaves behind closes after the next may have begun."""
        left_behind: list[MountedScope] = []
        try:
            async with self._lock:
                self._left_behind = left_behind
                yield
        finally:
            await self.stager.release(*left_behind)

    def adopt(self, move: TreeUpdate, generation: int) -> None:
        self._left_behind += self.site.adopt(move, generation)

    async def acquire(self, generation: int, agent: str | None) -> ViewLease:
        lease = self._lend_at_once(generation, agent)
        if lease is None and self.busy:
            lease = await self._lend_if_unchanged(generation, agent)
        if lease is None:
            async with self.exclusively():
                if not self.stopped and (self.site.generation is None or generation > self.site.generation):
                    await self.catch_up()
                lease = self._lend_at_once(generation, agent) or await self._lend_after_mounting(generation, agent)
        return lease

    async def catch_up(self, dirty: frozenset[str] = frozenset()) -> None:
        """Mounts the store's current generation as far as this worker can. Call it within `exclusively`."""
        generation, shift = await self.pending_shift()
        shift.dirty |= dirty
        move = TreeUpdate(self.site, shift, CatalogView(self.catalog, self.host, {}))
        try:
            await move.mount(self.stager)
            self.note_new_problems(move)
            self.discoveries += any(stage.instances for stage in move.stages.values())
            self.adopt(move, generation)
        finally:
            await move.abandon(self.stager)

    async def pending_shift(self) -> tuple[int, TreeDiff]:
        generation, shift, rebuilt = await self.registry.store.call(self._read_shift)
        if rebuilt:
            shift.dirty |= await self.stale_secret_readers()
        return generation, shift

    async def stale_secret_readers(self) -> set[str]:
        stages = self.site.stages
        return {path for path in self.site.secret_readers if not await self.stager.has_fresh_secrets(stages[path])}

    def failed_mounts(self) -> frozenset[str]:
        """The scopes that might mount if they were tried again, such as those whose database was down."""
        stages = self.site.stages
        return frozenset(
            problem.path
            for path in self.site.broken
            for problem in stages[path].problems
            if problem.code == MOUNT_FAILED
        )

    def trouble(self) -> str | None:
        """Why some agents of the mounted generation cannot run here."""
        stages = self.site.stages
        found = list({problem.message: 0 for path in sorted(self.site.broken) for problem in stages[path].problems})
        more = [f"and {len(found) - SHOWN_PROBLEMS} more"] if len(found) > SHOWN_PROBLEMS else []
        return "; ".join([*found[:SHOWN_PROBLEMS], *more]) or None

    def note_new_problems(self, move: TreeUpdate) -> None:
        for path, stage in move.stages.items():
            before = self.site.stages.get(path)
            for problem in stage.problems:
                if problem.path == path and not (before and problem in before.problems):
                    self.telemetry.event("scope.unmounted", path=path, message=problem.message)

    async def stop(self) -> None:
        """Closes everything, whatever leases are still out."""
        async with self.exclusively():
            self.stopped = True
            site, self.site, loans, self._loans = self.site, MountedTree(), self._loans, {}
            self._left_behind += [*reversed(site.stages.values()), *(loan.stage for loan in loans.values())]
        await self.stager.drain()

    def reopen(self) -> None:
        if self.stopped:
            # A lock belongs to one event loop, and the next use may be in another.
            self.stopped, self._lock = False, asyncio.Lock()

    def _lend_at_once(self, generation: int, agent: str | None) -> ViewLease | None:
        loan = self._loans.get((generation, agent))
        if loan is not None:
            return self._lend(loan, generation, agent)
        if generation != self.site.generation or agent not in self.site.paths:
            return None
        stage = self.site.stages[self.site.paths[agent]]
        if stage.view is None:
            raise _refusal(generation, agent, stage)
        stage.holds += 1
        return self._lend(_LeasedScope(stage), generation, agent)

    async def _lend_if_unchanged(self, generation: int, agent: str | None) -> ViewLease | None:
        """Spares a run the wait for some other agent's slow mount."""
        mounted, stage = self.site.generation, self.site.stages.get(self.site.paths.get(agent, ""))
        if mounted is None or stage is None or stage.view is None:
            return None
        unchanged = await self.registry.store.call(self._is_unchanged, stage, mounted, generation)
        if lease := self._lend_at_once(generation, agent):
            return lease
        if not unchanged or self.site.stages.get(stage.resolved.path) is not stage:
            return None
        stage.holds += 1
        return self._lend(_LeasedScope(stage), generation, agent)

    def _is_unchanged(self, stage: MountedScope, mounted: int, generation: int) -> bool:
        with self.registry.store.read() as tx:
            if any(delta.kind == "host" for delta in history.deltas_between(tx, mounted, generation)):
                return False
            before, after = (GenerationResolver(self.registry, tx, number) for number in (mounted, generation))
            return all(before.level(path) == after.level(path) for path in lineage(stage.resolved.path))

    async def _lend_after_mounting(self, generation: int, agent: str | None) -> ViewLease:
        if self.stopped:
            raise MountFailed("the harness has stopped")
        supply = CatalogView(self.catalog, self.host, {})
        resolved, plans = await self.registry.store.call(self._read_chain, generation, agent, supply)
        stages: list[MountedScope] = []
        try:
            for link in resolved.chain:
                plan = plans.get(link.path)
                parent, before = stages[-1] if stages else None, self.site.stages.get(link.path)
                stages.append(await self.stager.mount(link, parent, plan, supply, before))
            if stages[-1].view is None:
                raise _refusal(generation, agent, stages[-1])
            return self._lend(_LeasedScope(stages.pop()), generation, agent)
        finally:
            self._left_behind += reversed(stages)

    def _lend(self, loan: _LeasedScope, generation: int, agent: str | None) -> ViewLease:
        assert loan.stage.view is not None
        self._loans[generation, agent] = loan
        loan.leases += 1
        return ViewLease(generation, agent, loan.stage.view, self._take_back)

    async def _take_back(self, lease: ViewLease) -> None:
        loan = self._loans.get((lease.generation, lease.agent))
        if loan is not None and loan.stage.view is lease.view:
            loan.leases -= 1
            if not loan.leases:
                del self._loans[lease.generation, lease.agent]
                await self.stager.release(loan.stage)

    def _read_chain(
        self, generation: int, agent: str | None, supply: CatalogView
    ) -> tuple[ResolvedScope, Mapping[str, VerdictPlan | None]]:
        """The agent's scope, and by path the plan of each agent at or above it."""
        with self.registry.store.read() as tx:
            owner = None if agent is None else self._owner(tx, agent, generation)
            if agent is not None and owner is None:
                raise MountFailed(f"{generation_label(generation)} has no agent {agent}")
            outline = GenerationResolver(self.registry, tx, generation, knowledge=supply, host=supply.host_entries)
            resolved = outline.resolved(owner[0].scope if owner else ROOT_SCOPE)
            agents = (link.level.agent for link in resolved.chain if link.level.agent)
            return resolved, {each.scope: outline.verdict_plan(each.name) for each in agents}

    def _read_shift(self) -> tuple[int, TreeDiff, bool]:
        registry, mounted = self.registry, self.site.generation
        with registry.store.read() as tx:
            generation = registry.current(tx)
            if generation == mounted:
                return generation, TreeDiff(), False
            if mounted is None:
                program = registry.program(tx, generation)
                shift, names, rebuilt = TreeDiff(dict(program.scopes), dirty={ROOT_SCOPE}), set(program.agents), False
            else:
                deltas = history.deltas_between(tx, mounted, generation)
                paths = [delta.name for delta in deltas if delta.kind == "scope"]
                shift = TreeDiff({path: registry.scope(tx, path, generation) for path in paths})
                names = {delta.name for delta in deltas if delta.kind == "agent"}
                # An agent's plan also holds what it inherits from the agents above it, where they were and are.
                paths += [self.site.paths[name] for name in names if name in self.site.paths]
                paths += [view.plan.scope for name in names if (view := registry.agent(tx, name, generation))]
                names.update(self.site.agents_under(paths))
                rebuilt = any(delta.name == REBUILT for delta in deltas)
            shift.agents = {name: self._owner(tx, name, generation) for name in names}
            return generation, shift, rebuilt

    def _owner(self, tx: Transaction, name: str, generation: int) -> ScopeOwner | None:
        view = self.registry.agent(tx, name, generation)
        return None if view is None else (view.plan, view.verdict_plan)


def _refusal(generation: int, agent: str | None, stage: MountedScope) -> MountFailed:
    reasons = (problem.message + (f" ({problem.hint})" if problem.hint else "") for problem in stage.problems)
    subject = "the root scope" if agent is None else f"agent {agent}"
    return MountFailed(f"this worker cannot mount {subject} of {generation_label(generation)}: {'; '.join(reasons)}")

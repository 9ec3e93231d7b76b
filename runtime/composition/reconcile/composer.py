"""The entry point to composition in a worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from secrets import token_hex

from cc2.errors import InvalidSpec, Refused
from cc2.runtime.forks import PROCESS_LOCK, after_fork
from cc2.runtime.loops import LoopLocal, SharedSemaphore, run_on
from cc2.runtime.observability import Telemetry
from cc2.runtime.registry import PublishRefused, Registry, generation_label

from ..api import APP_SEEN, REBUILT, Plugin, SecretProvider
from ..mount import Catalog, Mounter, RootPlugin, ViewLease
from ..resolve import StoredAppInfo
from .loop_mounts import LoopMounts
from .pending import PendingChanges
from .pending_agents import PendingAgents
from .publication import Publication
from .registration import WorkerRegistration


class Composer:
    """Collects the changes that an app makes in Python, gets them published, and leases mounted views to runs.

    Any thread may use it. Each event loop mounts its own plugins, and one loop at a time publishes.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        secrets: SecretProvider,
        lease_seconds: float,
        stop_runs: Callable[[], Awaitable[None]],
        publish: Callable[[Publication], Awaitable[None]],
    ) -> None:
        """`stop_runs` ends the running loop's runs. `publish` commits the pending changes alone, or raises."""
        self._publish = publish
        self._stop_runs = stop_runs
        self._secrets = secrets
        self.registry = registry
        self.store = registry.store
        self.telemetry = Telemetry()
        self.redactor = self.telemetry.redactor
        self.catalog = Catalog(self.redactor)
        self.lease_seconds = lease_seconds
        self.pending = PendingChanges()
        self.pending_agents = PendingAgents(registry, self.catalog, self.pending)
        self._loops = LoopLocal(self._new_mounts)
        self._stopped = False
        # True until the harness has started, and again when it registers something that a broken scope may need.
        self._needs_reconcile = True
        self._become_a_worker()
        after_fork(self, Composer._become_a_worker)

    @property
    def mounter(self) -> Mounter:
        """The running event loop's."""
        return self._mounts().mounter

    @property
    def busy(self) -> bool:
        """Whether any event loop is publishing or mounting."""
        return any(each.mounter.busy for each in self._loops.all().values())

    async def acquire(self, generation: int, agent: str | None) -> ViewLease:
        return await self.mounter.acquire(generation, agent)

    def add_runtime(self, runtime: object) -> None:
        self.catalog.add_runtime(runtime)
        self._on_catalog_change()

    def add_type(self, name: str, plugin: Plugin) -> None:
        with PROCESS_LOCK:
            if self.catalog.types.setdefault(name, plugin) is plugin:
                self.pending.types.pop(name, None)
            else:
                self.pending.types[name] = plugin
        self._on_catalog_change()

    def set_root_plugin(self, name: str, root_plugin: RootPlugin) -> None:
        if not isinstance(name, str) or name in ("", REBUILT, APP_SEEN) or name.startswith(("agent:", "scope:")):
            raise InvalidSpec(f"{name!r} cannot be the name of a root plugin")
        with PROCESS_LOCK:
            current = self.pending.host.get(name, self.catalog.host.get(name))
            if current is None or not root_plugin.same_as(current):
                self.pending.host[name] = root_plugin

    def remove_root_plugin(self, name: str) -> bool:
        with PROCESS_LOCK:
            if found := name in self.host:
                self.pending.host[name] = None
        return found

    @property
    def host(self) -> Mapping[str, RootPlugin]:
        """The root plugins by name, as they will be once the pending changes are published."""
        with PROCESS_LOCK:
            return self.pending.host_after(self.catalog.host)

    async def publish_pending(self, name: str | None = None) -> None:
        """Publishes the pending changes, if there are any, before a run of the agent `name`.

        The run neither waits for nor fails on a change that concerns only other agents. With no `name`, any refusal is
        raised.
        """
        self._refuse_if_stopped()
        mounts = self._mounts()
        while self._needs_reconcile or self.pending:
            if name is not None and self.busy and mounts.mounter.tree.serves(name) and not self.pending.concerns(name):
                break
            await self._publish_pending_once(name)
        await mounts.start()
        if name in self.pending_agents.deferred_errors:
            self.pending_agents.raise_deferred(name)

    @asynccontextmanager
    async def publication(self, *, dry_run: bool = False) -> AsyncIterator[Publication]:
        """The target for one publish, which includes the pending changes and reads the secrets again."""
        async with self.mounter.exclusively(), self._publishing:
            publication = self._publication(self.mounter.tree.broken | await self.mounter.stale_secret_readers())
            async with nullcontext() if dry_run else self._committing(publication):
                yield publication

    def drop_absent_root_plugins(self) -> None:
        """Makes the next publish remove the stored root plugins that this app lacks, even if it has none at all."""
        with self.store.read() as tx:
            stored = StoredAppInfo(self.registry, tx, self.registry.current(tx)).host
        for name in stored.keys() - self.host.keys():
            self.pending.host[name] = None

    async def start(self) -> None:
        self._stopped = False
        await self.publish_pending()

    async def stop(self) -> None:
        """Ends the runs and closes the plugins of every event loop."""
        self._stopped = self._needs_reconcile = True
        await asyncio.gather(*(run_on(loop, mounts.close) for loop, mounts in self._loops.all().items()))

    def _become_a_worker(self) -> None:
        """Makes what a forked child must not share with its parent."""
        self.worker_id = f"worker_{token_hex(6)}"
        self._publishing = SharedSemaphore(1)

    def _mounts(self) -> LoopMounts:
        if self._loops.find() is None:
            self._refuse_if_stopped()
        return self._loops.get()

    def _new_mounts(self) -> LoopMounts:
        mounter = Mounter(self.registry, self.catalog, self.telemetry, self._secrets)
        registration = WorkerRegistration(mounter, self.worker_id, self.lease_seconds, self._registrations)
        return LoopMounts(mounter, registration, stop_runs=self._stop_runs, on_closed=self._loops.forget)

    def _registrations(self) -> list[WorkerRegistration]:
        return [each.registration for each in self._loops.all().values()]

    def _refuse_if_stopped(self) -> None:
        if self._stopped:
            raise Refused("the harness has stopped")

    async def _publish_pending_once(self, name: str | None) -> None:
        async with self.mounter.exclusively(), self._publishing:
            if not (self._needs_reconcile or self.pending):
                return
            dirty = {*self.mounter.tree.broken} if self._needs_reconcile else set()
            publication = self._publication(dirty)
            try:
                async with self._committing(publication):
                    await self._publish(publication)
            except PublishRefused as refusal:
                blamed = publication.blamed
                if name is None or not blamed or blamed.concerns(name):
                    raise
                self.telemetry.warn("reconcile.refused", str(refusal))
                self.pending_agents.defer_refusal(blamed, refusal)

    def _publication(self, dirty: set[str]) -> Publication:
        self.pending_agents.drop_idle_retirements()
        return Publication(self.mounter, self.pending.copy(), dirty)

    @asynccontextmanager
    async def _committing(self, publication: Publication) -> AsyncIterator[None]:
        """Updates the pending changes once the publication has been committed or refused."""
        mounts = self._mounts()
        if self._stopped or mounts.mounter.stopped:
            raise Refused("the harness has stopped")
        edits = self.catalog.edits
        try:
            yield
        finally:
            await publication.close()
            if publication.outcome:
                self.pending.discard(publication.pending)
                self.pending_agents.published(publication.pending)
                self._needs_reconcile = self._needs_reconcile and edits != self.catalog.edits
            elif publication.blamed:
                # The changes at fault are dropped, so that they do not block the next reconcile. The rest stay pending.
                self.pending.discard(publication.blamed)
                self.pending_agents.refused(publication.blamed)
        if publication.outcome:
            committed, plugins = publication.outcome
            if committed.changed:
                label = generation_label(committed.generation)
                self.telemetry.event("generation.publish", generation=label, mounted=plugins.mounted)
            await mounts.registration.update()

    def _on_catalog_change(self) -> None:
        with PROCESS_LOCK:
            self.catalog.edits += 1
        for loop, mounts in self._loops.all().items():
            if mounts.mounter.busy or mounts.mounter.tree.broken:
                self._needs_reconcile = True
            # RuntimeError: the loop has just been closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(mounts.registration.report_soon)

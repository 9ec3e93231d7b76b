"""A worker's composition: takes changes made in Python, publishes them, and lends the result to runs."""

import secrets as tokens
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext

from cc2.errors import Refused
from cc2.runtime.observability.telemetry import Telemetry
from cc2.runtime.registry.errors import PublishRefused
from cc2.runtime.registry.records import generation_label
from cc2.runtime.registry.registry import Registry

from ..api.errors import InvalidSpec
from ..api.manifest import APP_SEEN, REBUILT
from ..api.plugins import Plugin
from ..api.secrets import SecretProvider
from ..mount.catalog import Catalog
from ..mount.mounter import Mounter
from ..mount.root_plugins import RootPlugin
from ..resolve.generation import StoredAppInfo
from .pending import PendingChanges
from .pending_agents import PendingAgents
from .publisher import Publication
from .registration import WorkerRegistration


class Composer:
    def __init__(
        self,
        registry: Registry,
        *,
        secrets: SecretProvider,
        lease_seconds: float,
        stop_runs: Callable[[], Awaitable[None]],
        publish: Callable[[Publication], Awaitable[None]],
    ) -> None:
        """`publish` commits a publication of the draft alone, and raises `PublishRefused`."""
        self._publish = publish
        self._stop_runs = stop_runs
        self.registry = registry
        self.store = registry.store
        self.telemetry = Telemetry()
        self.redactor = self.telemetry.redactor
        self.catalog = Catalog(self.redactor)
        self.worker_id = f"worker_{tokens.token_hex(6)}"
        self.lease_seconds = lease_seconds
        self.draft = PendingChanges()
        self.roster = PendingAgents(registry, self.catalog, self.draft)
        self.mounter = Mounter(registry, self.catalog, self.telemetry, secrets)
        self.acquire = self.mounter.acquire
        self._presence = WorkerRegistration(self.mounter, self.worker_id, lease_seconds, self._stop_until_next_use)
        # True until the harness has started, and again whenever it has something that a broken scope may lack.
        self._unsettled = True

    def add_runtime(self, runtime: object) -> None:
        self.catalog.add_runtime(runtime)
        self._catalog_grew()

    def add_type(self, name: str, plugin: Plugin) -> None:
        if self.catalog.types.setdefault(name, plugin) is plugin:
            self.draft.types.pop(name, None)
        else:
            self.draft.types[name] = plugin
        self._catalog_grew()

    def set_hosted(self, name: str, hosted: RootPlugin) -> None:
        if not isinstance(name, str) or name in ("", REBUILT, APP_SEEN) or name.startswith(("agent:", "scope:")):
            raise InvalidSpec(f"{name!r} cannot be the name of a root plugin")
        current = self.draft.host.get(name, self.mounter.host.get(name))
        if current is None or not hosted.repeats(current):
            self.draft.host[name] = hosted

    @property
    def host(self) -> Mapping[str, RootPlugin]:
        return self.draft.host_after(self.mounter.host)

    async def settle(self, name: str | None = None) -> None:
        """Applies what waits, before a run of `name`. A refused change to another agent does not stop this one."""
        while self._unsettled or self.draft:
            if (
                name is not None
                and self.mounter.busy
                and self.mounter.site.serves(name)
                and not self.draft.concerns(name)
            ):
                break
            await self._settle_once(name)
        if name in self.roster.objections:
            self.roster.object_to_run(name)

    @asynccontextmanager
    async def publication(self, *, dry_run: bool = False) -> AsyncIterator[Publication]:
        """The target for one publish, which takes the draft along and reads the secrets again."""
        async with self.mounter.exclusively():
            publication = self._publication(self.mounter.site.broken | await self.mounter.stale_secret_readers())
            async with nullcontext() if dry_run else self._committing(publication):
                yield publication

    def drop_absent_root_plugins(self) -> None:
        """Has the next publish remove the stored root entries that this app lacks, even if it gives none at all."""
        with self.store.read() as tx:
            stored = StoredAppInfo(self.registry, tx, self.registry.current(tx)).host
        for name in stored.keys() - self.host.keys():
            self.draft.host[name] = None

    async def start(self) -> None:
        self.mounter.reopen()
        await self.settle()

    async def stop(self) -> None:
        try:
            await self._stop_runs()
        finally:
            await self._presence.stop()
            await self.mounter.stop()
            self._unsettled = True

    async def _stop_until_next_use(self) -> None:
        await self.stop()
        self.mounter.reopen()

    async def _settle_once(self, name: str | None) -> None:
        async with self.mounter.exclusively():
            if not (self._unsettled or self.draft):
                return
            dirty = {*self.mounter.site.broken} if self._unsettled else set()
            publication = self._publication(dirty)
            try:
                async with self._committing(publication):
                    await self._publish(publication)
            except PublishRefused as refusal:
                culprits = publication.culprits
                if name is None or not culprits or culprits.concerns(name):
                    raise
                self.telemetry.warn("reconcile.refused", str(refusal))
                self.roster.report_later(culprits, refusal)

    def _publication(self, dirty: set[str]) -> Publication:
        self.roster.drop_idle_retirements()
        return Publication(self.mounter, self.draft.copy(), dirty)

    @asynccontextmanager
    async def _committing(self, publication: Publication) -> AsyncIterator[None]:
        """Brings the draft up to date with what became of the publication."""
        if self.mounter.stopped:
            raise Refused("the harness has stopped")
        edits = self.catalog.edits
        try:
            yield
        finally:
            await publication.close()
            if publication.outcome:
                self.draft.discard(publication.draft)
                self.roster.published(publication.draft)
                self._unsettled = self._unsettled and edits != self.catalog.edits
            elif publication.culprits:
                # The changes at fault are forgotten, so that they cannot spoil the next reconcile. The rest still wait.
                self.draft.discard(publication.culprits)
                self.roster.refused(publication.culprits)
        if publication.outcome:
            committed, plugins = publication.outcome
            if committed.changed:
                label = generation_label(committed.generation)
                self.telemetry.event("generation.publish", generation=label, mounted=plugins.mounted)
            await self._presence.update()

    def _catalog_grew(self) -> None:
        self.catalog.edits += 1
        self._unsettled = self._unsettled or self.mounter.busy or bool(self.mounter.site.broken)
        self._presence.nudge()

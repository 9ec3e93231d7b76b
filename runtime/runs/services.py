"""The caches and background services that all the runs of one harness share."""

from collections.abc import Hashable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..calls import ThreadHistory, ToolThreads
from ..composition.reconcile import Composer
from ..loops import LoopLocal, run_on
from ..registry import LruCache
from .leases import Heartbeat, PausedRunResources
from .pins import PinCache
from .runtimes import BuiltinRuntimeFactory, RuntimeSelector
from .stored import KnownSecrets

KEPT_HISTORIES = 128


class RunServices:
    """One harness's services for runs. The run manager owns it, and passes it to each execution."""

    def __init__(self, composer: Composer, builtin_runtime: BuiltinRuntimeFactory, tool_threads: int) -> None:
        self.composer = composer
        self.store = composer.store
        self.registry = composer.registry
        self.telemetry = composer.telemetry
        self.redactor = composer.redactor
        self.known_secrets = KnownSecrets(self.store, self.redactor)
        self.pins = PinCache(self.registry)
        self.runtimes = RuntimeSelector(composer.catalog, builtin_runtime)
        # By thread and pin, so that a thread's next run reads only the events that are new.
        self.histories: LruCache[ThreadHistory] = LruCache(KEPT_HISTORIES)
        self.heartbeat = Heartbeat(self.store, composer.lease_seconds)
        self.tool_threads = ToolThreads(tool_threads)
        # What engines keep for the whole harness, by a key of their own.
        self.kept: dict[Hashable, Any] = {}
        # For each run that is being claimed on PostgreSQL, this harness's latest attempt.
        self.last_claims: WeakValueDictionary[str, object] = WeakValueDictionary()
        self._paused_resources = LoopLocal(lambda: PausedRunResources(self.heartbeat))

    @property
    def paused_resources(self) -> PausedRunResources:
        """The running event loop's."""
        return self._paused_resources.get()

    async def release_paused(self, run_id: str) -> None:
        """Closes what a paused run kept open, on every event loop."""
        for loop, paused in self._paused_resources.all().items():
            if run_id in paused:
                await run_on(loop, partial(paused.release, run_id))

    async def close_on_this_loop(self) -> None:
        await self.paused_resources.close()
        self._paused_resources.forget()

    async def close(self) -> None:
        await self.heartbeat.stop()
        self.kept.clear()

"""The caches and background services that all the runs of one harness share."""

from ..calls import ThreadHistory
from ..composition.reconcile import Composer
from ..registry import LruCache
from .context import SharedResources
from .leases import Heartbeat, PausedRunResources
from .pins import PinCache
from .runtimes import BuiltinRuntimeFactory, RuntimeSelector
from .stored import KnownSecrets

KEPT_HISTORIES = 128


class RunServices:
    """One harness's services for runs. The run manager owns it, and passes it to each execution."""

    def __init__(self, composer: Composer, builtin_runtime: BuiltinRuntimeFactory) -> None:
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
        self.paused_resources = PausedRunResources(self.heartbeat)
        self.shared = SharedResources()

    async def close(self) -> None:
        await self.heartbeat.stop()
        await self.paused_resources.close()
        await self.shared.close()

"""What all the runs of one harness share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from cc2.errors import StoreError

from ..calls.history import ThreadHistory
from ..composition.reconcile.composer import Composer
from ..registry.cache import LruCache
from .context import SharedResources
from .leases.expiry import Heartbeat
from .leases.paused_resources import PausedRunResources
from .pins import Pin, PinCache
from .runtimes import RuntimeSelector
from .stored.known_secrets import KnownSecrets

T = TypeVar("T")

KEPT_HISTORIES = 128
_RETRY_SECONDS = 0.25


class RunServices:
    def __init__(self, composer: Composer) -> None:
        self.composer = composer
        self.store = composer.store
        self.registry = composer.registry
        self.telemetry = composer.telemetry
        self.redactor = composer.redactor
        self.known_secrets = KnownSecrets(self.store, self.redactor)
        self.pins = PinCache(self.registry)
        self.runtimes = RuntimeSelector(composer.catalog)
        self.histories: LruCache[ThreadHistory] = LruCache(KEPT_HISTORIES)
        # A version of a store in memory, and the pins that new runs get for as long as it stays at that.
        self.admitted: tuple[int, dict[str, Pin]] = (-1, {})
        self.heartbeat = Heartbeat(self.store, composer.lease_seconds)
        self.parking = PausedRunResources(self.heartbeat)
        self.shared = SharedResources()

    async def close(self) -> None:
        await self.heartbeat.stop()
        await self.parking.close()
        await self.shared.close()

    async def read(self, work: Callable[..., T], *arguments: Any, **options: Any) -> T:
        def in_transaction() -> T:
            with self.store.read() as tx:
                return work(tx, *arguments, **options)

        return await self.store.call(in_transaction)

    async def write(self, work: Callable[..., T], *arguments: Any) -> T:
        def in_transaction() -> T:
            with self.store.write() as tx:
                return work(tx, *arguments)

        return await self.store.call(in_transaction)

    async def insist(self, attempt: Callable[[bool], Awaitable[T]]) -> T:
        """Rides out a short outage. `attempt` is told when an earlier try may have been committed unseen."""
        deadline = None
        while True:
            try:
                return await attempt(deadline is not None)
            except StoreError:
                deadline = deadline or time.monotonic() + self.composer.lease_seconds / 3
                if self.store.kind != "postgresql" or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

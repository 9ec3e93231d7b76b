"""Tells every open page when the store has changed. One listener serves them all."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from litestar.response import ServerSentEventMessage

from cc2.errors import StoreError
from cc2.runtime.runs import delete_expired, expiry
from cc2.runtime.store import Store, StoreReplaced

_PING_SECONDS = 5
_QUIET_SECONDS = 0.35
_SWEEP_SECONDS = 3


class StoreChanges:
    """Follows the store, and feeds the server-sent event stream of each open page."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._next = asyncio.Event()
        self._closed = False

    def announce(self) -> None:
        happened, self._next = self._next, asyncio.Event()
        happened.set()

    def close(self) -> None:
        """Ends every stream, which would otherwise hold up the server's exit."""
        self._closed = True
        self.announce()

    async def follow_store(self) -> None:
        while True:
            with contextlib.suppress(StoreError):
                async for _ in self._store.changes():
                    self.announce()
            # The pages show a store that is down when they refresh.
            self.announce()
            await asyncio.sleep(1)

    async def sweep_lost_runs(self) -> None:
        """Marks the runs whose leases have expired as lost, since a dead worker cannot.

        It also deletes what was kept of erased calls for a window that has closed.
        """
        while True:
            try:
                await asyncio.to_thread(expiry.mark_lost, self._store)
                await asyncio.to_thread(delete_expired, self._store, batches=1)
            except StoreReplaced as error:
                # The server stays up to say so. Started again by a supervisor, it would create an empty store.
                logging.getLogger("cc2").error("%s", error)
                return
            except StoreError:
                pass
            await asyncio.sleep(_SWEEP_SECONDS)

    async def events(self) -> AsyncIterator[ServerSentEventMessage]:
        """One page's stream. It opens with a change, which covers whatever the page missed while disconnected."""
        while not self._closed:
            upcoming = self._next
            yield ServerSentEventMessage(event="changed", data="now")
            await asyncio.sleep(_QUIET_SECONDS)
            while not upcoming.is_set():
                try:
                    await asyncio.wait_for(upcoming.wait(), _PING_SECONDS)
                except TimeoutError:
                    yield ServerSentEventMessage(event="ping", data="now")

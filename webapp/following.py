"""The server's background task that keeps the derived tables up to date."""

import asyncio
import contextlib
import logging

from cc2.errors import StoreError
from cc2.runtime.store import Store, follower
from cc2.runtime.views import DERIVED_TABLES

_IDLE_SECONDS = 1
# Between batches, so that a writer in another process that waits for SQLite's lock gets it.
_PAUSE_SECONDS = 0.01
_FAILED_SECONDS = 60


async def follow_chain(store: Store) -> None:
    while True:
        behind = False
        try:
            for table in DERIVED_TABLES:
                # The pages show a store that is down.
                with contextlib.suppress(StoreError):
                    if await store.call(follower.advance, store, table):
                        behind = True
                        await asyncio.sleep(_PAUSE_SECONDS)
        except Exception:
            logging.getLogger("cc2").exception("the derived table %s could not be updated", table.name)
            await asyncio.sleep(_FAILED_SECONDS)
        if not behind:
            await asyncio.sleep(_IDLE_SECONDS)

"""The server's background task that keeps the derived tables up to date."""

import asyncio
import logging
import time

from cc2.errors import StoreError
from cc2.runtime.store import DerivedTable, Store, follower
from cc2.runtime.views import DERIVED_TABLES

_IDLE_SECONDS = 1
_FAILED_SECONDS = 60


async def follow_chain(store: Store) -> None:
    while True:
        if not any([await _advance(store, table) for table in DERIVED_TABLES]):
            await asyncio.sleep(_IDLE_SECONDS)


async def _advance(store: Store, table: DerivedTable) -> bool:
    """True if more is left."""
    began = time.monotonic()
    try:
        behind = await store.call(follower.advance, store, table)
    except StoreError:
        # The pages show a store that is down.
        return False
    except Exception:
        logging.getLogger("cc2").exception("the derived table %s could not be updated", table.name)
        await asyncio.sleep(_FAILED_SECONDS)
        return False
    if behind and store.kind == "sqlite":
        # Live calls get the one write lock for at least half of the time.
        await asyncio.sleep(min(time.monotonic() - began, _IDLE_SECONDS))
    return behind

"""What cc2 asks of the tables in which LangGraph keeps checkpoints, beyond what LangGraph's checkpointers do.

Those have asynchronous connections of their own, so these functions take one in place of a transaction.
"""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import aiosqlite
    import psycopg

_SETUP_LOCK = 0x63633263
_THREADS = "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id LIKE "


async def threads_in_sqlite(connection: aiosqlite.Connection, prefix: str) -> list[str]:
    return [thread for (thread,) in await connection.execute_fetchall(_THREADS + "?", [prefix + "%"])]


async def threads_in_postgres(connection: psycopg.AsyncConnection[Any], prefix: str) -> list[str]:
    """The connection gives its rows as maps."""
    cursor = await connection.execute(_THREADS + "%s", [prefix + "%"])
    return [row["thread_id"] for row in await cursor.fetchall()]


async def require_writable(connection: aiosqlite.Connection) -> None:
    """Raises the driver's error if the file cannot be written. It changes nothing."""
    await connection.executescript("BEGIN IMMEDIATE; DELETE FROM checkpoints WHERE 0; ROLLBACK")


async def lock_for_setup(connection: psycopg.AsyncConnection[Any]) -> None:
    """Takes the lock under which the tables are made, until the connection closes."""
    # Polled, because the setup builds indexes concurrently, which waits for anyone blocked in a statement.
    while await (await connection.execute(f"SELECT 1 WHERE pg_try_advisory_lock({_SETUP_LOCK})")).fetchone() is None:
        await asyncio.sleep(0.05)

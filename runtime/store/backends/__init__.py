"""What differs between SQLite and PostgreSQL: connections, transactions, errors and change notification.

`base.py` defines the interface. `postgres.py` needs the `postgres` extra, and is imported only for such a store.
"""

from .base import ANY_CHANGE, Backend, Queued, StoreKind
from .sqlite import CHECKPOINTS_SUFFIX, REWRITING_SUFFIX, SqliteFile, SqliteMemory

__all__ = [
    "ANY_CHANGE",
    "CHECKPOINTS_SUFFIX",
    "REWRITING_SUFFIX",
    "Backend",
    "Queued",
    "SqliteFile",
    "SqliteMemory",
    "StoreKind",
]

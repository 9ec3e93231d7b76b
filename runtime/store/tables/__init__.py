"""Every table of the store, in its current format. Times are seconds since the epoch, and JSON is text.

A change here needs a migration in `migrations/versions`.
"""

from .audit import CERTIFICATES, CHAIN_BLOCKS, CLAUSE_COUNTS, CLAUSE_MARKS, CLAUSES, DERIVED_TABLES
from .columns import METADATA, is_erased
from .notices import DELIVERIES, DESTINATIONS, NOTICES, WEBHOOK_SECRET
from .registry import BINDINGS, BLOBS, CALLEES, FLOORS, GENERATIONS, MEMBERS, PROOFS, REGISTRY, REVOCATIONS
from .runs import PINS, PROGRESS, QUEUED_RUNS, REQUESTS, RUNS, STEPS, WORKERS
from .secrets import ACCESS_KEYS, KEY, KNOWN_SECRETS, THREAD_SECRETS
from .threads import (
    CHECKPOINTS,
    ERASED_THREADS,
    EVENTS,
    INDEX_ENTRIES,
    INDEXED_TOOLS,
    SHARED_INDEXES,
    SNAPSHOTS,
    THREAD_INDEXES,
    THREADS,
)

__all__ = [
    "ACCESS_KEYS",
    "BINDINGS",
    "BLOBS",
    "CALLEES",
    "CERTIFICATES",
    "CHAIN_BLOCKS",
    "CHECKPOINTS",
    "CLAUSES",
    "CLAUSE_COUNTS",
    "CLAUSE_MARKS",
    "DELIVERIES",
    "DERIVED_TABLES",
    "DESTINATIONS",
    "ERASED_THREADS",
    "EVENTS",
    "FLOORS",
    "GENERATIONS",
    "INDEXED_TOOLS",
    "INDEX_ENTRIES",
    "KEY",
    "KNOWN_SECRETS",
    "MEMBERS",
    "METADATA",
    "NOTICES",
    "PINS",
    "PROGRESS",
    "PROOFS",
    "QUEUED_RUNS",
    "REGISTRY",
    "REQUESTS",
    "REVOCATIONS",
    "RUNS",
    "SHARED_INDEXES",
    "SNAPSHOTS",
    "STEPS",
    "THREADS",
    "THREAD_INDEXES",
    "THREAD_SECRETS",
    "WEBHOOK_SECRET",
    "WORKERS",
    "is_erased",
]

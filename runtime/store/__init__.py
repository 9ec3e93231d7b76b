"""The database that holds everything which outlives a process: in memory, in a SQLite file or in PostgreSQL.

Start with `store.py`, which opens a store and hands out transactions. `repositories/` holds every query as a named
operation, over the tables in `tables/`. `backends/` has what differs between the databases, and `audit/` has the
certificates and their hash chain.
"""

from . import hashing, rewriting
from .audit import (
    MAX_FAULTS,
    Certificate,
    CertificateFilter,
    ChainFault,
    DerivedTable,
    ShownCertificate,
    certificates,
    chain,
    display,
    export,
    follower,
    portable,
    remains,
    searching,
    text_index,
    verification,
    verify,
    within_size_limit,
)
from .backends import CHECKPOINTS_SUFFIX
from .errors import CommitUnanswered, StoreNotFound, StoreReplaced, StoreUnavailable, ThreadErased
from .fenced_write import FencedWrite
from .keys import ENCRYPTED, KEY_SUFFIX, KEY_VARIABLE, Key, KeyUnavailable, user_keys
from .statements import storable_text
from .store import Store
from .transactions import Transaction

__all__ = [
    "CHECKPOINTS_SUFFIX",
    "ENCRYPTED",
    "KEY_SUFFIX",
    "KEY_VARIABLE",
    "MAX_FAULTS",
    "Certificate",
    "CertificateFilter",
    "ChainFault",
    "CommitUnanswered",
    "DerivedTable",
    "FencedWrite",
    "Key",
    "KeyUnavailable",
    "ShownCertificate",
    "Store",
    "StoreNotFound",
    "StoreReplaced",
    "StoreUnavailable",
    "ThreadErased",
    "Transaction",
    "certificates",
    "chain",
    "display",
    "export",
    "follower",
    "hashing",
    "portable",
    "remains",
    "rewriting",
    "searching",
    "storable_text",
    "text_index",
    "user_keys",
    "verification",
    "verify",
    "within_size_limit",
]

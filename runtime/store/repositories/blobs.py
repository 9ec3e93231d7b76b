"""Text stored once under its SHA-256: source files, manifests and plans."""

from sqlalchemy import bindparam, select

from ..hashing import digest
from ..statements import insert_missing
from ..tables import BLOBS
from ..transactions import Transaction

_PUT = insert_missing(BLOBS)
_GET = select(BLOBS.c.content).where(BLOBS.c.digest == bindparam("digest"))


def put(tx: Transaction, text: str, *, key: str | None = None) -> str:
    """`key` is for a text whose digest is of its meaning, not its bytes. The first text stored under it stays."""
    key = key or digest(text)
    tx.run(_PUT, digest=key, content=text)
    return key


def get(tx: Transaction, key: str) -> str | None:
    text: str | None = tx.value(_GET, digest=key)
    return text

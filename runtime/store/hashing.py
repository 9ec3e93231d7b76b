"""The hashes that the store keeps or locks by. Each is a stored format."""

import hashlib
import hmac

from .statements import storable_text

# The link that comes before the first certificate.
GENESIS = "0" * 64
ALIAS_PREFIX = "cc2-erased-"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def next_link(link: str, certificate_digest: str) -> str:
    """The link of the hash chain that follows `link`."""
    return digest(link + certificate_digest)


def thread_alias(thread: str, key: str) -> str:
    """What an erased thread is called, since its id may name a person. `key` is the store's `Transaction.alias_key`.

    Exports and pages show the alias, and without the key it confirms no guess.
    """
    if is_alias(thread):
        return thread
    return ALIAS_PREFIX + hmac.digest(key.encode(), thread.encode(errors="backslashreplace"), "sha256").hex()[:32]


def is_alias(thread: str) -> bool:
    return thread.startswith(ALIAS_PREFIX)


def lock_key(name: str) -> int:
    """The number of the PostgreSQL advisory lock with this name."""
    return int.from_bytes(hashlib.blake2b(storable_text(name).encode(), digest_size=8).digest(), signed=True)

"""A tamper-evident sequence of JSON records: SHA-256 over their RFC 8785 form."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rfc8785


@dataclass(frozen=True, slots=True)
class Link:
    """One record of a chain, as canonical JSON text, with its digest. The first link has no `previous`."""

    record: str
    previous: str | None
    digest: str


def digest(value: Any) -> str:
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()


def seal(record: Any, previous: Link | None = None) -> Link:
    """Makes the link that follows `previous`."""
    text = rfc8785.dumps(record).decode()
    parent = previous.digest if previous else None
    return Link(text, parent, digest({"previous": parent, "record": text}))


def first_broken(chain: Sequence[Link]) -> int | None:
    """The index of the first link that does not verify. To notice a lost tail, keep the last digest elsewhere."""
    parent = None
    for index, link in enumerate(chain):
        if link.previous != parent or link.digest != digest({"previous": parent, "record": link.record}):
            return index
        parent = link.digest
    return None

"""Roles, and the access keys that give a person or an agent one. `operations/keys.py` adds and revokes keys."""

import hashlib
import hmac
import json
import re
import secrets
import unicodedata
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Self

from .store import Transaction
from .store.repositories import access_keys
from .store.repositories.access_keys import AccessKeyRow

_KEY = re.compile(r"cc2_([0-9a-f]{12})_[0-9a-f]{48}")


class Role(StrEnum):
    """What someone may do. Each role of a person includes those before it, and an agent's stands apart."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"
    OPERATOR = "operator"
    AGENT = "agent"

    def includes(self, other: "Role") -> bool:
        ranks = list(Role)
        return self is other or (self is not Role.AGENT and ranks.index(other) < ranks.index(self))


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessKey:
    """A stored key. `agent` and `tenant_id` are those for which an agent's key acts."""

    id: str
    name: str
    role: Role
    groups: tuple[str, ...]
    agent: str | None
    tenant_id: str | None
    created_at: float
    expires_at: float | None
    state: Literal["active", "expired", "revoked"]
    digest: str = field(repr=False)

    @classmethod
    def from_row(cls, row: AccessKeyRow, now: float) -> Self:
        expired = row.expires_at is not None and row.expires_at <= now
        return cls(
            id=row.id,
            name=row.name,
            role=Role(row.role),
            groups=tuple(json.loads(row.group_names)),
            agent=row.agent,
            tenant_id=row.tenant_id,
            created_at=row.created_at,
            expires_at=row.expires_at,
            state="revoked" if row.revoked_at is not None else "expired" if expired else "active",
            digest=row.digest,
        )

    def thread(self, name: str | None = None) -> str:
        """The id of the key's thread, or of its own thread of that name. No name gives a thread of another key."""
        return f"key:{self.id}" if name is None else f"key:{self.id}/{name}"


def new_key() -> tuple[str, str]:
    """A key's id, and the whole key. It is random enough that a plain hash protects it."""
    key_id = secrets.token_hex(6)
    return key_id, f"cc2_{key_id}_{secrets.token_hex(24)}"


def key_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def looks_like_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def active_key(tx: Transaction, text: str) -> AccessKey | None:
    """The key that this text is, unless it is unknown, expired or revoked."""
    written = _KEY.fullmatch(text)
    key = active_key_by_id(tx, written[1]) if written else None
    return key if key and hmac.compare_digest(key.digest, key_digest(text)) else None


def active_key_by_id(tx: Transaction, key_id: str) -> AccessKey | None:
    row = access_keys.find(tx, key_id)
    key = None if row is None else AccessKey.from_row(row, tx.now())
    return key if key and key.state == "active" else None


def same_person(name: str, other: str) -> bool:
    """Whether two names differ only in case, spacing or Unicode form, and so cannot be taken for two people."""
    left, right = (unicodedata.normalize("NFKC", each).casefold().split() for each in (name, other))
    return left == right

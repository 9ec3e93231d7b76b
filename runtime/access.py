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

from cc2.errors import Refused

from .store import Store, Transaction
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


class WayIn(StrEnum):
    """Where an agent's key is used. A gateway sees each result itself, and the HTTP routes take the caller's word."""

    GATEWAY = "gateway"
    HTTP = "http"


class WrongWayIn(Refused):
    """An agent's key is bound to the other way in."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessKey:
    """A stored key. `agent` and `tenant_id` are those for which an agent's key acts, and `way_in` is where."""

    id: str
    name: str
    role: Role
    groups: tuple[str, ...]
    agent: str | None
    tenant_id: str | None
    way_in: WayIn | None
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
            way_in=None if row.way_in is None else WayIn(row.way_in),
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


async def require_way_in(store: Store, key: AccessKey, way_in: WayIn) -> None:
    """Binds an agent's key to the way in on which it is first used, and raises `WrongWayIn` on the other.

    Otherwise the client that a gateway governs could report calls that never ran, for rules across threads to read.
    """
    bound: str | None = key.way_in
    if bound is None:
        bound = await store.awrite(access_keys.bind, key.id, way_in.value)
    if bound != way_in:
        raise WrongWayIn(_WRONG_WAY_IN[way_in])


_WRONG_WAY_IN = {
    WayIn.GATEWAY: (
        "This key is bound to the HTTP routes, where its holder reports results, so a gateway does not take it. "
        "Make a key with `cc2 keys add --for gateway`."
    ),
    WayIn.HTTP: (
        "This key is bound to the gateway, so it cannot report results or start runs. "
        "Make a key with `cc2 keys add --for http`."
    ),
}


def same_name(name: str, other: str) -> bool:
    """Whether two names differ only in case, spacing, invisible characters or Unicode form."""
    return _folded(name) == _folded(other)


def may_be_same_person(name: str, other: str) -> bool:
    """Whether the names are the same, or one is the other with a domain, as a proxy often writes it."""
    left, right = _folded(name), _folded(other)
    return left == right or _without_domain(left) == right or left == _without_domain(right)


def _folded(name: str) -> str:
    visible = "".join(each for each in name if unicodedata.category(each) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split())


def _without_domain(name: str) -> str:
    r"""`ana` for `ana@example.com` and for `EXAMPLE\ana`."""
    return name.rpartition("\\")[2].partition("@")[0]

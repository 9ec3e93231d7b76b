"""Who makes a request: the holder of the token or of a key, or the person whom a trusted proxy names."""

import hmac
from dataclasses import dataclass, replace
from typing import Any

from litestar.connection import ASGIConnection
from litestar.exceptions import PermissionDeniedException

from cc2.runtime.access import AccessKey, Role, active_key, active_key_by_id, looks_like_key
from cc2.runtime.calls import Reviewer
from cc2.runtime.store import Store

from ..settings import Settings

Connection = ASGIConnection[Any, Any, Any, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Visitor:
    """Someone who has been let in. `name` is None for the token, which says nothing of who holds it."""

    role: Role
    name: str | None = None
    groups: tuple[str, ...] = ()
    key: AccessKey | None = None
    # Whether the credential came in a header, which a browser does not attach by itself.
    by_bearer: bool = False

    def as_reviewer(self, claimed: str = "") -> Reviewer:
        """The name that the token's holder has `claimed` goes into the record, and counts for no rule."""
        if self.name is None:
            return Reviewer(claimed, identity="token")
        return Reviewer(self.name, self.groups, "proxy" if self.key is None else "key")


class Credentials:
    """Checks tokens, keys and session cookies. A key is looked up each time, so revoking it ends its sessions."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings

    async def visitor(self, request: Connection, session: str) -> Visitor | None:
        """The request's visitor, by its Authorization header or else by its cookie."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (visitor := await self.holder_of(bearer)):
            visitor = replace(visitor, by_bearer=True)
        else:
            visitor = await self._in_session(session)
        return self._named_by_proxy(request, visitor) if visitor and visitor.key is None else visitor

    async def holder_of(self, text: str) -> Visitor | None:
        if same_secret(text := text.strip(), self._settings.token):
            return Visitor(role=Role.OPERATOR)
        return _holder(await self._store.alookup(active_key, text)) if looks_like_key(text) else None

    def session_of(self, visitor: Visitor) -> str:
        """The value of the cookie that stands for the visitor's token or key."""
        if visitor.key is None:
            return self._settings.derived_secret("session")
        return f"{visitor.key.id}.{self._settings.derived_secret(f'session {visitor.key.digest}')}"

    async def _in_session(self, session: str) -> Visitor | None:
        key_id, of_key, _ = session.partition(".")
        visitor = (
            _holder(await self._store.alookup(active_key_by_id, key_id)) if of_key else Visitor(role=Role.OPERATOR)
        )
        return visitor if visitor and same_secret(session, self.session_of(visitor)) else None

    def _named_by_proxy(self, request: Connection, visitor: Visitor) -> Visitor:
        """The proxy's headers count only beside the token, which shows that they come from the proxy."""
        proxy = self._settings.proxy
        if proxy is None:
            return visitor
        names = _values(request, proxy.name_header)
        name = names[0] if len(names) == 1 and names[0] else None
        listed = _values(request, proxy.groups_header) if proxy.groups_header else []
        groups = tuple(sorted({group.strip() for value in listed for group in value.split(",")} - {""}))
        if not proxy.roles:
            return replace(visitor, name=name, groups=groups)
        if name is None:
            raise PermissionDeniedException(f"The proxy must name the person in one {proxy.name_header} header.")
        roles = [role for role in Role if not set(groups).isdisjoint(proxy.roles.get(role, ()))]
        if not roles:
            raise PermissionDeniedException(f"{name} is in no group that has a role here.")
        return replace(visitor, role=roles[-1], name=name, groups=groups)


def csrf_token(visitor: Visitor, settings: Settings) -> str:
    """Each visitor has their own, so that a viewer cannot forge a form for an operator."""
    return settings.derived_secret(f"csrf {(visitor.key and visitor.key.digest, visitor.name)!a}")


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _holder(key: AccessKey | None) -> Visitor | None:
    return None if key is None else Visitor(role=key.role, name=key.name, groups=key.groups, key=key)


def _values(request: Connection, header: str) -> list[str]:
    return [value.encode("latin-1").decode(errors="replace").strip() for value in request.headers.getall(header, [])]

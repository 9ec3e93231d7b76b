"""What an operator can set, and the limits that the server keeps."""

import hmac
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

CSRF_FIELD = "_csrf_token"
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8722

MAX_BODY_BYTES = 2 * 1024 * 1024
MAX_REASON_CHARACTERS = 2_000
MAX_CHECKING_SECONDS = 15


@dataclass(frozen=True, slots=True, kw_only=True)
class ProxySettings:
    """The headers in which a trusted proxy names a person and their groups, and the groups that have each role.

    With no `roles`, everyone whom the proxy lets in is an operator.
    """

    name_header: str
    groups_header: str | None = None
    roles: Mapping[str, Collection[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The server's options. `hosts` are the names, beside loopback's, that a request's Host header may carry."""

    token: str = field(repr=False)
    hosts: tuple[str, ...] = ()
    proxy: ProxySettings | None = None

    def derived_secret(self, purpose: str) -> str:
        """A secret that survives a restart with the same token, and does not reveal the token."""
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()

"""What an operator can set, and the limits that the server keeps."""

from dataclasses import dataclass, field

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8722

MAX_BODY_BYTES = 2 * 1024 * 1024
MAX_REASON_CHARACTERS = 2_000
MAX_CHECKING_SECONDS = 15


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The server's options. `hosts` are the names, beside loopback's, that a request's Host header may carry."""

    token: str = field(repr=False)
    hosts: tuple[str, ...] = ()
    identity_header: str | None = None

"""The tables that say which key a store uses, and which values must be kept out of what it holds in clear."""

from sqlmodel import Field

from .tables import Stored, table_of


class KeyRow(Stored, table=True):
    """The only row, written when the store first encrypts a thread."""

    __tablename__ = "cc2_key"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    fingerprint: str


class ThreadSecretRow(Stored, table=True):
    """A value that was passed as a `:secret` on the thread. `value` is encrypted JSON, and `digest` is keyed."""

    __tablename__ = "cc2_thread_secrets"

    thread: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    value: str


class KnownSecretRow(Stored, table=True):
    """The keyed digest of a secret that a harness has read. `hint` is its length and opening, encrypted."""

    __tablename__ = "cc2_known_secrets"

    digest: str = Field(primary_key=True)
    hint: str


KEY = table_of(KeyRow)
THREAD_SECRETS = table_of(ThreadSecretRow)
KNOWN_SECRETS = table_of(KnownSecretRow)

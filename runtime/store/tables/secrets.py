"""Keys and secrets."""

from sqlalchemy import Double, Integer, Table

from .columns import METADATA, key, optional, required

# One row, written when the store first encrypts a thread.
KEY = Table(
    "cc2_key",
    METADATA,
    key("id", Integer),
    required("fingerprint"),
)

# Values that were passed as a `:secret` on a thread. `value` is encrypted JSON, and `digest` is keyed.
THREAD_SECRETS = Table(
    "cc2_thread_secrets",
    METADATA,
    key("thread"),
    key("digest"),
    required("value"),
)

# The keyed digest of each secret that a harness has read. `hint` is its length and first characters, encrypted.
KNOWN_SECRETS = Table(
    "cc2_known_secrets",
    METADATA,
    key("digest"),
    required("hint"),
)

# The keys with which people and agents sign in. `digest` is the hash of the key.
ACCESS_KEYS = Table(
    "cc2_access_keys",
    METADATA,
    key("id"),
    required("digest"),
    required("name"),
    required("role"),
    required("group_names"),
    optional("agent"),
    optional("tenant_id"),
    required("created_at", Double),
    optional("expires_at", Double),
    optional("revoked_at", Double),
    optional("way_in"),
)

"""Notices, and their delivery."""

from typing import Any

from sqlalchemy import Column, Double, Index, Integer, Table

from .columns import METADATA, key, optional, required


def _notice() -> list[Column[Any]]:
    return [key("id"), required("time", Double), required("kind"), required("run"), optional("step")]


# What has happened and has not yet been handed to the destinations. A notice holds only ids, and no user's data.
NOTICES = Table("cc2_notices", METADATA, *_notice())

# Each `--notify` URL, by a digest from which it cannot be told.
DESTINATIONS = Table(
    "cc2_destinations",
    METADATA,
    key("id"),
    required("seen_at", Double),
)

# The notices that a destination has yet to accept. `due_at` is when the next attempt may begin.
DELIVERIES = Table(
    "cc2_deliveries",
    METADATA,
    key("destination"),
    *_notice(),
    required("attempts", Integer),
    required("due_at", Double),
    Index("cc2_deliveries_due", "destination", "due_at"),
)

# One row: the secret that signs webhooks unless the environment gives one.
WEBHOOK_SECRET = Table(
    "cc2_webhook_secret",
    METADATA,
    key("id", Integer),
    required("secret"),
)

"""The registry, the certificates and the workers."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def key(name: str, kind: Any = sa.String) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any = sa.String) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def optional(name: str, kind: Any = sa.String) -> sa.Column[Any]:
    return sa.Column(name, kind)


def partial_index(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    create_generations()
    create_guards()
    create_certificates()
    op.create_table("cc2_blobs", key("digest"), required("content"))
    op.create_table(
        "cc2_workers",
        key("id"),
        required("host"),
        required("pid", sa.Integer),
        *(required(name, sa.Double) for name in ("started_at", "seen_at", "expires_at")),
        optional("generation", sa.Integer),
        *map(optional, ("problem", "manifest")),
    )


def create_generations() -> None:
    registry = op.create_table(
        "cc2_registry",
        key("plan_format", sa.Integer),
        required("generation", sa.Integer),
        required("edition", sa.Integer),
    )
    op.bulk_insert(registry, [{"plan_format": 1, "generation": 0, "edition": 0}])
    op.create_table(
        "cc2_generations",
        key("number", sa.Integer),
        required("time", sa.Double),
        *map(required, ("action", "reason", "reviewer", "sentence", "certificate")),
        *map(optional, ("manifest", "impact")),
    )
    op.create_table(
        "cc2_bindings",
        *map(key, ("kind", "name")),
        key("since", sa.Integer),
        optional("until", sa.Integer),
        *map(optional, ("revision", "scope")),
        *map(required, ("origin", "digest", "sources", "content")),
        sa.Index("cc2_bindings_since", "since"),
        sa.Index("cc2_bindings_until", "kind", "until", "name"),
        sa.Index("cc2_bindings_scope", "scope", "until"),
        sa.Index("cc2_bindings_revision", "kind", "name", "revision", "since"),
    )
    op.create_table("cc2_members", key("agent"), key("coalition"))


def create_guards() -> None:
    op.create_table(
        "cc2_proofs",
        key("coalition"),
        key("admissible", sa.Boolean),
        key("generation", sa.Integer),
        required("time", sa.Double),
        *map(required, ("basis", "certificate", "sources", "plan", "proof")),
    )
    op.create_table("cc2_floors", *map(key, ("kind", "name")), *map(required, ("generations", "memory")))
    op.create_table(
        "cc2_revocations",
        *map(key, ("agent", "tool")),
        required("time", sa.Double),
        *map(required, ("reason", "reviewer", "certificate")),
    )


def create_certificates() -> None:
    op.create_table(
        "cc2_certificates",
        key("id"),
        optional("position", sa.BigInteger),
        required("time", sa.Double),
        *map(required, ("kind", "outcome")),
        *map(optional, ("agent", "revision")),
        optional("generation", sa.Integer),
        *map(optional, ("run", "rule")),
        required("digest"),
        optional("link"),
        required("event"),
        sa.Index("cc2_certificates_position", "position", unique=True),
        sa.Index("cc2_certificates_agent", "agent", "id", "outcome", "kind"),
        sa.Index("cc2_certificates_outcome", "outcome", "id", "kind", "rule"),
        sa.Index("cc2_certificates_kind", "kind", "id", "outcome"),
        sa.Index("cc2_certificates_generation", "generation", "id"),
        partial_index("cc2_certificates_rule", "rule", "id", where="rule IS NOT NULL"),
        partial_index("cc2_certificates_run", "run", "id", where="run IS NOT NULL"),
        partial_index("cc2_certificates_unsealed", "id", where="position IS NULL"),
    )

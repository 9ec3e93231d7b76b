"""What is published: generations, what each name stands for, proofs, floors and revocations."""

from sqlalchemy import Boolean, Double, Index, Integer, String, Table

from .columns import METADATA, key, optional, required

# One row. `edition` also counts the changes that make no generation: new source layouts and revocations.
# `files` is JSON: the path and digest of each file of the last published program. `alias_key` is random, never
# changes, and keys the aliases of erased threads.
REGISTRY = Table(
    "cc2_registry",
    METADATA,
    key("plan_format", Integer),
    required("generation", Integer),
    required("edition", Integer),
    optional("files", String),
    optional("alias_key", String),
)

GENERATIONS = Table(
    "cc2_generations",
    METADATA,
    key("number", Integer),
    required("time", Double),
    required("action"),
    required("reason"),
    required("reviewer"),
    required("sentence"),
    required("certificate"),
    optional("manifest"),
    optional("impact"),
)

# What a name stands for, from generation `since` up to but not including `until`. `digest` is of the meaning, and
# never changes. `content` and `sources` follow the layout of the files.
BINDINGS = Table(
    "cc2_bindings",
    METADATA,
    key("kind"),
    key("name"),
    key("since", Integer),
    optional("until", Integer),
    optional("revision"),
    optional("scope"),
    required("origin"),
    required("digest"),
    required("sources"),
    required("content"),
    Index("cc2_bindings_revision", "kind", "name", "revision", "since"),
    Index("cc2_bindings_scope", "scope", "until"),
    Index("cc2_bindings_since", "since"),
    Index("cc2_bindings_until", "kind", "until", "name"),
)

# Each agent that has been a member of a coalition in some generation.
MEMBERS = Table(
    "cc2_members",
    METADATA,
    key("agent"),
    key("coalition"),
)

# Each agent that a `delegates_to:` has ever named.
CALLEES = Table("cc2_callees", METADATA, key("agent"))

# `basis` says what the proof read. A refused proof's `generation` is the one that stayed current. Its
# `withdrawn_at` is set once files are published that no longer have the fault.
PROOFS = Table(
    "cc2_proofs",
    METADATA,
    key("coalition"),
    key("admissible", Boolean),
    key("generation", Integer),
    required("time", Double),
    required("basis"),
    required("certificate"),
    required("sources"),
    required("plan"),
    required("proof"),
    optional("withdrawn_at", Double),
)

# The remembered floors of one holder, and the generation that entrenched each. Rows are never deleted.
FLOORS = Table(
    "cc2_floors",
    METADATA,
    key("kind"),
    key("name"),
    required("generations"),
    required("memory"),
)

# `tool` is empty when the whole agent is revoked.
REVOCATIONS = Table(
    "cc2_revocations",
    METADATA,
    key("agent"),
    key("tool"),
    required("time", Double),
    required("reason"),
    required("reviewer"),
    required("certificate"),
)

BLOBS = Table(
    "cc2_blobs",
    METADATA,
    key("digest"),
    required("content"),
)

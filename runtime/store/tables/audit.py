"""The certificates, and the tables that are derived from them."""

from sqlalchemy import BigInteger, Double, Index, Integer, Table

from .columns import METADATA, key, optional, partial_index, required

# `position` and `link` are set on sealing. The other columns repeat parts of `event`, for searching. Ids sort by
# time, so each index serves a filter, a time range and paging at once. An index's trailing columns let a second
# filter be applied without reading the events.
CERTIFICATES = Table(
    "cc2_certificates",
    METADATA,
    key("id"),
    optional("position", BigInteger),
    required("time", Double),
    required("kind"),
    required("outcome"),
    optional("agent"),
    optional("revision"),
    optional("generation", Integer),
    optional("run"),
    optional("rule"),
    required("digest"),
    optional("link"),
    required("event"),
    Index("cc2_certificates_agent", "agent", "id", "outcome", "kind"),
    Index("cc2_certificates_generation", "generation", "id"),
    Index("cc2_certificates_kind", "kind", "id", "outcome"),
    Index("cc2_certificates_outcome", "outcome", "id", "kind", "rule"),
    Index("cc2_certificates_position", "position", unique=True),
    partial_index("cc2_certificates_rule", "rule", "id", where="rule IS NOT NULL"),
    partial_index("cc2_certificates_run", "run", "id", where="run IS NOT NULL"),
    partial_index("cc2_certificates_unsealed", "id", where="position IS NULL"),
)

# The position in the chain up to which each derived table holds the certificates. See `audit/follower.py`.
DERIVED_TABLES = Table(
    "cc2_derived_tables",
    METADATA,
    key("name"),
    required("position", BigInteger),
)

# The times of the certificates in each block of positions, by which a search of a period skips the rest of the text
# index. That index is in `repositories/text_index.py`.
CHAIN_BLOCKS = Table(
    "cc2_chain_blocks",
    METADATA,
    key("number", BigInteger),
    required("earliest", Double),
    required("latest", Double),
)

# Each clause that has judged a call. This table and the next two are derived from certificates: see `runtime/counts`.
CLAUSES = Table(
    "cc2_clauses",
    METADATA,
    key("id"),
    required("holder_kind"),
    required("holder"),
    optional("behavior"),
    required("text"),
    required("first_judged", Double),
    optional("last_fired", Double),
)

# One call in one figure of one clause. `step` is null once the call has been erased.
CLAUSE_MARKS = Table(
    "cc2_clause_marks",
    METADATA,
    key("clause"),
    key("figure"),
    key("time", Double),
    key("certificate"),
    optional("step"),
    optional("answer"),
    Index("cc2_clause_marks_step", "step"),
    sqlite_with_rowid=False,
)

# The number of marks in the `span` seconds from `start`.
CLAUSE_COUNTS = Table(
    "cc2_clause_counts",
    METADATA,
    key("clause"),
    key("span", Integer),
    key("start", BigInteger),
    key("figure"),
    required("calls", BigInteger),
    partial_index("cc2_clause_counts_short", "span", "start", where="span < 86400"),
    sqlite_with_rowid=False,
)

"""Every table of the store, in its current format. Times are seconds since the epoch, and JSON is text.

A change here needs a migration in `migrations/versions`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    func,
    literal_column,
    text,
)
from sqlalchemy.types import TypeEngine

from .hashing import ALIAS_PREFIX

METADATA = MetaData()


def _key(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _optional(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind)


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def is_erased(thread: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether it is an erased thread's alias. It has no parameter, so that the partial indexes on it apply."""
    start = func.substr(thread, literal_column("1"), literal_column(str(len(ALIAS_PREFIX))))
    return start == literal_column(f"'{ALIAS_PREFIX}'")


_IS_ERASED = str(is_erased(literal_column("thread")))

# One row. `edition` also counts the changes that make no generation: new source layouts and revocations.
# `files` is JSON: the path and digest of each file of the last published program. `alias_key` is random, never
# changes, and keys the aliases of erased threads.
REGISTRY = Table(
    "cc2_registry",
    METADATA,
    _key("plan_format", Integer),
    _required("generation", Integer),
    _required("edition", Integer),
    _optional("files", String),
    _optional("alias_key", String),
)

GENERATIONS = Table(
    "cc2_generations",
    METADATA,
    _key("number", Integer),
    _required("time", Double),
    _required("action"),
    _required("reason"),
    _required("reviewer"),
    _required("sentence"),
    _required("certificate"),
    _optional("manifest"),
    _optional("impact"),
)

# What a name stands for, from generation `since` up to but not including `until`. `digest` is of the meaning, and
# never changes. `content` and `sources` follow the layout of the files.
BINDINGS = Table(
    "cc2_bindings",
    METADATA,
    _key("kind"),
    _key("name"),
    _key("since", Integer),
    _optional("until", Integer),
    _optional("revision"),
    _optional("scope"),
    _required("origin"),
    _required("digest"),
    _required("sources"),
    _required("content"),
    Index("cc2_bindings_revision", "kind", "name", "revision", "since"),
    Index("cc2_bindings_scope", "scope", "until"),
    Index("cc2_bindings_since", "since"),
    Index("cc2_bindings_until", "kind", "until", "name"),
)

# Each agent that has been a member of a coalition in some generation.
MEMBERS = Table(
    "cc2_members",
    METADATA,
    _key("agent"),
    _key("coalition"),
)

# Each agent that a `delegates_to:` has ever named.
CALLEES = Table("cc2_callees", METADATA, _key("agent"))

# `basis` says what the proof read. A refused proof's `generation` is the one that stayed current. Its
# `withdrawn_at` is set once files are published that no longer have the fault.
PROOFS = Table(
    "cc2_proofs",
    METADATA,
    _key("coalition"),
    _key("admissible", Boolean),
    _key("generation", Integer),
    _required("time", Double),
    _required("basis"),
    _required("certificate"),
    _required("sources"),
    _required("plan"),
    _required("proof"),
    _optional("withdrawn_at", Double),
)

# The remembered floors of one holder, and the generation that entrenched each. Rows are never deleted.
FLOORS = Table(
    "cc2_floors",
    METADATA,
    _key("kind"),
    _key("name"),
    _required("generations"),
    _required("memory"),
)

# `tool` is empty when the whole agent is revoked.
REVOCATIONS = Table(
    "cc2_revocations",
    METADATA,
    _key("agent"),
    _key("tool"),
    _required("time", Double),
    _required("reason"),
    _required("reviewer"),
    _required("certificate"),
)

BLOBS = Table(
    "cc2_blobs",
    METADATA,
    _key("digest"),
    _required("content"),
)

# `position` and `link` are set on sealing. The other columns repeat parts of `event`, for searching. Ids sort by
# time, so each index serves a filter, a time range and paging at once. An index's trailing columns let a second
# filter be applied without reading the events.
CERTIFICATES = Table(
    "cc2_certificates",
    METADATA,
    _key("id"),
    _optional("position", BigInteger),
    _required("time", Double),
    _required("kind"),
    _required("outcome"),
    _optional("agent"),
    _optional("revision"),
    _optional("generation", Integer),
    _optional("run"),
    _optional("rule"),
    _required("digest"),
    _optional("link"),
    _required("event"),
    Index("cc2_certificates_agent", "agent", "id", "outcome", "kind"),
    Index("cc2_certificates_generation", "generation", "id"),
    Index("cc2_certificates_kind", "kind", "id", "outcome"),
    Index("cc2_certificates_outcome", "outcome", "id", "kind", "rule"),
    Index("cc2_certificates_position", "position", unique=True),
    _partial_index("cc2_certificates_rule", "rule", "id", where="rule IS NOT NULL"),
    _partial_index("cc2_certificates_run", "run", "id", where="run IS NOT NULL"),
    _partial_index("cc2_certificates_unsealed", "id", where="position IS NULL"),
)

# The position in the chain up to which each derived table holds the certificates. See `audit/follower.py`.
DERIVED_TABLES = Table(
    "cc2_derived_tables",
    METADATA,
    _key("name"),
    _required("position", BigInteger),
)

# The times of the certificates in each block of positions, by which a search of a period skips the rest of the text
# index. That index is in `repositories/text_index.py`.
CHAIN_BLOCKS = Table(
    "cc2_chain_blocks",
    METADATA,
    _key("number", BigInteger),
    _required("earliest", Double),
    _required("latest", Double),
)

WORKERS = Table(
    "cc2_workers",
    METADATA,
    _key("id"),
    _required("host"),
    _required("pid", Integer),
    _required("started_at", Double),
    _required("seen_at", Double),
    _required("expires_at", Double),
    _optional("generation", Integer),
    _optional("problem"),
    _optional("manifest"),
)

# `live_thread` is the run's thread until the run ends. It is unique, so a thread has one run at a time. `epoch` rises
# whenever the run changes hands. `lease_until` is set only while a worker holds the run. Guards share their thread, so
# a guard has a name of its own in `live_thread`. A run that names no user, tenant or thread, and was started inside
# another, has that run's in the `outer_` columns. Only erasing reads them.
RUNS = Table(
    "cc2_runs",
    METADATA,
    _key("id"),
    _optional("thread_id"),
    _optional("live_thread"),
    _required("kind"),
    _required("agent"),
    _required("revision"),
    _required("generation", Integer),
    _required("runtime"),
    _required("graph_version"),
    _optional("behavior"),
    _optional("event"),
    _required("state"),
    _required("ready", Boolean),
    _optional("worker"),
    _required("epoch", Integer),
    _optional("lease_until", Double),
    _optional("user_id"),
    _optional("tenant_id"),
    _optional("last_certificate"),
    _required("started_at", Double),
    _required("updated_at", Double),
    _optional("ended_at", Double),
    _optional("error"),
    _required("input_whole", Boolean),
    _required("input"),
    _required("output"),
    _optional("traceparent"),
    _optional("outer_user"),
    _optional("outer_tenant"),
    _optional("outer_thread"),
    _optional("requesters"),
    Index("cc2_runs_agent", "agent", "id"),
    Index("cc2_runs_generation", "generation", "id"),
    Index("cc2_runs_state", "state", "id"),
    Index("cc2_runs_short_id", text("substr(id, 16)")),
    _partial_index("cc2_runs_user", "user_id", "id", where="user_id IS NOT NULL"),
    _partial_index("cc2_runs_live", "live_thread", where="live_thread IS NOT NULL", unique=True),
    _partial_index("cc2_runs_named", "id", "thread_id", "agent", "user_id", where="thread_id IS NOT NULL"),
    _partial_index("cc2_runs_thread", "thread_id", "id", where="thread_id IS NOT NULL"),
)

# The run that each idempotency key led to. `key` is a digest of the key and its tenant, and `request` of the rest.
REQUESTS = Table(
    "cc2_requests",
    METADATA,
    _key("key"),
    _required("request"),
    _required("run"),
    _optional("details"),
    Index("cc2_requests_run", "run"),
)

# The revision of each member of a coalition's run.
PINS = Table(
    "cc2_pins",
    METADATA,
    _key("run"),
    _key("agent"),
    _required("revision"),
    Index("cc2_pins_agent", "agent", "run"),
)

# `open_since` is set while the step waits for a person. The last two columns are for guards' calls: `due_at` is set
# while one runs, and `asked_as` from when one waits until its caller has had the answer.
STEPS = Table(
    "cc2_steps",
    METADATA,
    _key("id"),
    _required("run"),
    _required("number", Integer),
    _required("kind"),
    _required("call_id"),
    _required("actor"),
    _required("revision"),
    _required("tool"),
    _required("state"),
    _required("version", Integer),
    _optional("open_since", Double),
    _required("created_at", Double),
    _required("updated_at", Double),
    _optional("ended_at", Double),
    _optional("certificate"),
    _optional("rule"),
    _optional("reviewer"),
    _optional("reason"),
    _required("sentence"),
    _required("facts"),
    _required("details"),
    _required("arguments"),
    _required("result"),
    _required("kept"),
    _optional("due_at", Double),
    _optional("asked_as"),
    _optional("expires_at", Double),
    _partial_index("cc2_steps_expiring", "expires_at", where="expires_at IS NOT NULL"),
    Index("cc2_steps_run", "run", "number"),
    _partial_index("cc2_steps_open", "open_since", where="open_since IS NOT NULL"),
    _partial_index("cc2_steps_due", "due_at", where="due_at IS NOT NULL"),
    _partial_index("cc2_steps_asked", "asked_as", where="asked_as IS NOT NULL"),
)

# The history of each thread. `call`, `agent` and `tool` are set where a call starts or ends, and `at` where it starts.
# `said_at` is the time of a user's message, by which a thread's page puts it among the steps.
EVENTS = Table(
    "cc2_events",
    METADATA,
    _key("thread"),
    _key("position", Integer),
    _required("event"),
    _optional("kind"),
    _optional("call"),
    _optional("agent"),
    _optional("tool"),
    _optional("at", Double),
    _optional("callers"),
    _optional("said_at", Double),
    _partial_index("cc2_events_at", "at", where="at IS NOT NULL"),
    _partial_index("cc2_events_call", "call", where="call IS NOT NULL"),
    _partial_index("cc2_events_erased", "at", where=_IS_ERASED),
    _partial_index("cc2_events_said", "thread", "position", where="kind = 'said'"),
    _partial_index("cc2_events_said_at", "thread", "said_at", where="said_at IS NOT NULL"),
)

# What a thread's events before `position` add up to under an agent's plan, as JSON that may be encrypted.
SNAPSHOTS = Table(
    "cc2_snapshots",
    METADATA,
    _key("thread"),
    _key("agent"),
    _required("plan"),
    _required("position", Integer),
    _required("state"),
)

# The indexes of calls across threads. `seconds` is the window, and `fingerprint` is that of the store's key, if it had
# one. While an index is being built, it holds only the calls up to the time `filled_to`. `shape` is a digest
# of the types that its keys usually have.
SHARED_INDEXES = Table(
    "cc2_shared_indexes",
    METADATA,
    _key("id"),
    _required("definition"),
    _optional("fingerprint"),
    _required("seconds", Double),
    _required("shape"),
    _optional("filled_to", Double),
    _required("read_at", Double),
)

# The calls that each of those indexes takes in. An empty `agent` or `tool` stands for all.
INDEXED_TOOLS = Table(
    "cc2_indexed_tools",
    METADATA,
    _key("agent"),
    _key("tool"),
    _key("index_id"),
)

# The indexes of one thread's calls. Each holds what the events before `position` say.
THREAD_INDEXES = Table(
    "cc2_thread_indexes",
    METADATA,
    _key("thread"),
    _key("index_id"),
    _required("position", Integer),
)

# One call in an index of either kind. `bucket` is a digest of its key, and `shape` of that key's types. `at` is in
# microseconds, and `sums` are the bucket's running sums, as JSON that may be encrypted.
INDEX_ENTRIES = Table(
    "cc2_index_entries",
    METADATA,
    _key("index_id"),
    _key("bucket"),
    _key("at", BigInteger),
    _key("thread"),
    _required("position", Integer),
    _required("call"),
    _required("shape"),
    _optional("sums"),
    Index("cc2_index_entries_shape", "index_id", "shape", "at", "thread"),
    _partial_index("cc2_index_entries_erased", "index_id", "at", where=_IS_ERASED),
)

# Threads that are named or encrypted. `fingerprint` is that of an encrypted thread's key.
THREADS = Table(
    "cc2_threads",
    METADATA,
    _key("thread"),
    _optional("tenant_id"),
    _optional("fingerprint"),
)

# The threads that have been erased, each under its alias. `name` is the id, until no other row holds it.
# `in_files` is true until the database's files have been rewritten.
ERASED_THREADS = Table(
    "cc2_erased_threads",
    METADATA,
    _key("alias"),
    _optional("name"),
    _required("time", Double),
    _required("kind"),
    _required("certificate"),
    _required("in_files", Boolean),
    _partial_index("cc2_erased_threads_named", "name", where="name IS NOT NULL"),
    _partial_index("cc2_erased_threads_unfinished", "alias", where="in_files"),
)

# How far each live run of a behavior or a coalition has come, as JSON that may be encrypted.
PROGRESS = Table(
    "cc2_progress",
    METADATA,
    _key("run"),
    _required("progress"),
)

# Logs of graphs' checkpoints, whose format is in `runs/checkpoint_log.py`. `thread` is a run's id if `kind` is "run".
CHECKPOINTS = Table(
    "cc2_checkpoints",
    METADATA,
    _key("thread"),
    _key("kind"),
    _key("position", BigInteger),
    _required("changes", LargeBinary),
)

# One row, written when the store first encrypts a thread.
KEY = Table(
    "cc2_key",
    METADATA,
    _key("id", Integer),
    _required("fingerprint"),
)

# Values that were passed as a `:secret` on a thread. `value` is encrypted JSON, and `digest` is keyed.
THREAD_SECRETS = Table(
    "cc2_thread_secrets",
    METADATA,
    _key("thread"),
    _key("digest"),
    _required("value"),
)

# The keyed digest of each secret that a harness has read. `hint` is its length and first characters, encrypted.
KNOWN_SECRETS = Table(
    "cc2_known_secrets",
    METADATA,
    _key("digest"),
    _required("hint"),
)

# The keys with which people and agents sign in. `digest` is the hash of the key.
ACCESS_KEYS = Table(
    "cc2_access_keys",
    METADATA,
    _key("id"),
    _required("digest"),
    _required("name"),
    _required("role"),
    _required("group_names"),
    _optional("agent"),
    _optional("tenant_id"),
    _required("created_at", Double),
    _optional("expires_at", Double),
    _optional("revoked_at", Double),
    _optional("way_in"),
)

# The runs that have been asked for over HTTP. `start` is set until a worker takes or refuses one.
QUEUED_RUNS = Table(
    "cc2_queued_runs",
    METADATA,
    _key("key"),
    _required("request"),
    _required("run"),
    _required("agent"),
    _required("queued_at", Double),
    _optional("start"),
    _optional("error"),
    _optional("user_id"),
    _optional("tenant_id"),
    _optional("thread_id"),
    Index("cc2_queued_runs_run", "run"),
    _partial_index("cc2_queued_runs_waiting", "queued_at", where="start IS NOT NULL"),
)


def _notice() -> list[Column[Any]]:
    return [_key("id"), _required("time", Double), _required("kind"), _required("run"), _optional("step")]


# What has happened and has not yet been handed to the destinations. A notice holds only ids, and no user's data.
NOTICES = Table("cc2_notices", METADATA, *_notice())

# Each `--notify` URL, by a digest from which it cannot be told.
DESTINATIONS = Table(
    "cc2_destinations",
    METADATA,
    _key("id"),
    _required("seen_at", Double),
)

# The notices that a destination has yet to accept. `due_at` is when the next attempt may begin.
DELIVERIES = Table(
    "cc2_deliveries",
    METADATA,
    _key("destination"),
    *_notice(),
    _required("attempts", Integer),
    _required("due_at", Double),
    Index("cc2_deliveries_due", "destination", "due_at"),
)

# One row: the secret that signs webhooks unless the environment gives one.
WEBHOOK_SECRET = Table(
    "cc2_webhook_secret",
    METADATA,
    _key("id", Integer),
    _required("secret"),
)

# Each clause that has judged a call. This table and the next two are derived from certificates: see `runtime/counts`.
CLAUSES = Table(
    "cc2_clauses",
    METADATA,
    _key("id"),
    _required("holder_kind"),
    _required("holder"),
    _optional("behavior"),
    _required("text"),
    _required("first_judged", Double),
    _optional("last_fired", Double),
)

# One call in one figure of one clause. `step` is null once the call has been erased.
CLAUSE_MARKS = Table(
    "cc2_clause_marks",
    METADATA,
    _key("clause"),
    _key("figure"),
    _key("time", Double),
    _key("certificate"),
    _optional("step"),
    _optional("answer"),
    Index("cc2_clause_marks_step", "step"),
    sqlite_with_rowid=False,
)

# The number of marks in the `span` seconds from `start`.
CLAUSE_COUNTS = Table(
    "cc2_clause_counts",
    METADATA,
    _key("clause"),
    _key("span", Integer),
    _key("start", BigInteger),
    _key("figure"),
    _required("calls", BigInteger),
    _partial_index("cc2_clause_counts_short", "span", "start", where="span < 86400"),
    sqlite_with_rowid=False,
)

"""Threads: their history, the indexes of their calls, and their checkpoints."""

from sqlalchemy import BigInteger, Boolean, Double, Index, Integer, LargeBinary, Table

from .columns import IS_ERASED, METADATA, key, optional, partial_index, required

# The history of each thread. `call`, `agent` and `tool` are set where a call starts or ends, and `at` where it starts.
# `said_at` is the time of a user's message, by which a thread's page puts it among the steps.
EVENTS = Table(
    "cc2_events",
    METADATA,
    key("thread"),
    key("position", Integer),
    required("event"),
    optional("kind"),
    optional("call"),
    optional("agent"),
    optional("tool"),
    optional("at", Double),
    optional("callers"),
    optional("said_at", Double),
    partial_index("cc2_events_at", "at", where="at IS NOT NULL"),
    partial_index("cc2_events_call", "call", where="call IS NOT NULL"),
    partial_index("cc2_events_erased", "at", where=IS_ERASED),
    partial_index("cc2_events_said", "thread", "position", where="kind = 'said'"),
    partial_index("cc2_events_said_at", "thread", "said_at", where="said_at IS NOT NULL"),
)

# What a thread's events before `position` add up to under an agent's plan, as JSON that may be encrypted.
SNAPSHOTS = Table(
    "cc2_snapshots",
    METADATA,
    key("thread"),
    key("agent"),
    required("plan"),
    required("position", Integer),
    required("state"),
)

# The indexes of calls across threads. `seconds` is the window, and `fingerprint` is that of the store's key, if it had
# one. While an index is being built, it holds only the calls up to the time `filled_to`. `shape` is a digest
# of the types that its keys usually have.
SHARED_INDEXES = Table(
    "cc2_shared_indexes",
    METADATA,
    key("id"),
    required("definition"),
    optional("fingerprint"),
    required("seconds", Double),
    required("shape"),
    optional("filled_to", Double),
    required("read_at", Double),
)

# The calls that each of those indexes takes in. An empty `agent` or `tool` stands for all.
INDEXED_TOOLS = Table(
    "cc2_indexed_tools",
    METADATA,
    key("agent"),
    key("tool"),
    key("index_id"),
)

# The indexes of one thread's calls. Each holds what the events before `position` say.
THREAD_INDEXES = Table(
    "cc2_thread_indexes",
    METADATA,
    key("thread"),
    key("index_id"),
    required("position", Integer),
)

# One call in an index of either kind. `bucket` is a digest of its key, and `shape` of that key's types. `at` is in
# microseconds, and `sums` are the bucket's running sums, as JSON that may be encrypted.
INDEX_ENTRIES = Table(
    "cc2_index_entries",
    METADATA,
    key("index_id"),
    key("bucket"),
    key("at", BigInteger),
    key("thread"),
    required("position", Integer),
    required("call"),
    required("shape"),
    optional("sums"),
    Index("cc2_index_entries_shape", "index_id", "shape", "at", "thread"),
    partial_index("cc2_index_entries_erased", "index_id", "at", where=IS_ERASED),
)

# Threads that are named or encrypted. `fingerprint` is that of an encrypted thread's key.
THREADS = Table(
    "cc2_threads",
    METADATA,
    key("thread"),
    optional("tenant_id"),
    optional("fingerprint"),
)

# The threads that have been erased, each under its alias. `name` is the id, until no other row holds it.
# `in_files` is true until the database's files have been rewritten.
ERASED_THREADS = Table(
    "cc2_erased_threads",
    METADATA,
    key("alias"),
    optional("name"),
    required("time", Double),
    required("kind"),
    required("certificate"),
    required("in_files", Boolean),
    partial_index("cc2_erased_threads_named", "name", where="name IS NOT NULL"),
    partial_index("cc2_erased_threads_unfinished", "alias", where="in_files"),
)

# Logs of graphs' checkpoints, whose format is in `runs/checkpoint_log.py`. `thread` is a run's id if `kind` is "run".
CHECKPOINTS = Table(
    "cc2_checkpoints",
    METADATA,
    key("thread"),
    key("kind"),
    key("position", BigInteger),
    required("changes", LargeBinary),
)

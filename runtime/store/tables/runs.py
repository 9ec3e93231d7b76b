"""Runs, their steps and progress, and the workers that hold them."""

from sqlalchemy import Boolean, Double, Index, Integer, Table, text

from .columns import METADATA, key, optional, partial_index, required

WORKERS = Table(
    "cc2_workers",
    METADATA,
    key("id"),
    required("host"),
    required("pid", Integer),
    required("started_at", Double),
    required("seen_at", Double),
    required("expires_at", Double),
    optional("generation", Integer),
    optional("problem"),
    optional("manifest"),
)

# `live_thread` is the run's thread until the run ends. It is unique, so a thread has one run at a time. `epoch` rises
# whenever the run changes hands. `lease_until` is set only while a worker holds the run. Guards share their thread, so
# a guard has a name of its own in `live_thread`. A run that names no user, tenant or thread, and was started inside
# another, has that run's in the `outer_` columns. Only erasing reads them.
RUNS = Table(
    "cc2_runs",
    METADATA,
    key("id"),
    optional("thread_id"),
    optional("live_thread"),
    required("kind"),
    required("agent"),
    required("revision"),
    required("generation", Integer),
    required("runtime"),
    required("graph_version"),
    optional("behavior"),
    optional("event"),
    required("state"),
    required("ready", Boolean),
    optional("worker"),
    required("epoch", Integer),
    optional("lease_until", Double),
    optional("user_id"),
    optional("tenant_id"),
    optional("last_certificate"),
    required("started_at", Double),
    required("updated_at", Double),
    optional("ended_at", Double),
    optional("error"),
    required("input_whole", Boolean),
    required("input"),
    required("output"),
    optional("traceparent"),
    optional("outer_user"),
    optional("outer_tenant"),
    optional("outer_thread"),
    optional("requesters"),
    Index("cc2_runs_agent", "agent", "id"),
    Index("cc2_runs_generation", "generation", "id"),
    Index("cc2_runs_state", "state", "id"),
    Index("cc2_runs_short_id", text("substr(id, 16)")),
    partial_index("cc2_runs_user", "user_id", "id", where="user_id IS NOT NULL"),
    partial_index("cc2_runs_live", "live_thread", where="live_thread IS NOT NULL", unique=True),
    partial_index("cc2_runs_named", "id", "thread_id", "agent", "user_id", where="thread_id IS NOT NULL"),
    partial_index("cc2_runs_thread", "thread_id", "id", where="thread_id IS NOT NULL"),
)

# The run that each idempotency key led to. `key` is a digest of the key and its tenant, and `request` of the rest.
REQUESTS = Table(
    "cc2_requests",
    METADATA,
    key("key"),
    required("request"),
    required("run"),
    optional("details"),
    Index("cc2_requests_run", "run"),
)

# The revision of each member of a coalition's run.
PINS = Table(
    "cc2_pins",
    METADATA,
    key("run"),
    key("agent"),
    required("revision"),
    Index("cc2_pins_agent", "agent", "run"),
)

# `open_since` is set while the step waits for a person. The last two columns are for guards' calls: `due_at` is set
# while one runs, and `asked_as` from when one waits until its caller has had the answer.
STEPS = Table(
    "cc2_steps",
    METADATA,
    key("id"),
    required("run"),
    required("number", Integer),
    required("kind"),
    required("call_id"),
    required("actor"),
    required("revision"),
    required("tool"),
    required("state"),
    required("version", Integer),
    optional("open_since", Double),
    required("created_at", Double),
    required("updated_at", Double),
    optional("ended_at", Double),
    optional("certificate"),
    optional("rule"),
    optional("reviewer"),
    optional("reason"),
    required("sentence"),
    required("facts"),
    required("details"),
    required("arguments"),
    required("result"),
    required("kept"),
    optional("due_at", Double),
    optional("asked_as"),
    optional("expires_at", Double),
    partial_index("cc2_steps_expiring", "expires_at", where="expires_at IS NOT NULL"),
    Index("cc2_steps_run", "run", "number"),
    partial_index("cc2_steps_open", "open_since", where="open_since IS NOT NULL"),
    partial_index("cc2_steps_due", "due_at", where="due_at IS NOT NULL"),
    partial_index("cc2_steps_asked", "asked_as", where="asked_as IS NOT NULL"),
)

# How far each live run of a behavior or a coalition has come, as JSON that may be encrypted.
PROGRESS = Table(
    "cc2_progress",
    METADATA,
    key("run"),
    required("progress"),
)

# The runs that have been asked for over HTTP. `start` is set until a worker takes or refuses one.
QUEUED_RUNS = Table(
    "cc2_queued_runs",
    METADATA,
    key("key"),
    required("request"),
    required("run"),
    required("agent"),
    required("queued_at", Double),
    optional("start"),
    optional("error"),
    optional("user_id"),
    optional("tenant_id"),
    optional("thread_id"),
    Index("cc2_queued_runs_run", "run"),
    partial_index("cc2_queued_runs_waiting", "queued_at", where="start IS NOT NULL"),
)

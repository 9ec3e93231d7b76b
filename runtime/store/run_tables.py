"""The tables of runs, their steps and their threads' histories. Times are seconds since the epoch; JSON is text."""

from sqlalchemy import Double, Index, text
from sqlmodel import Field

from .tables import Stored, table_of


def _partial(name: str, column: str, *more: str, unique: bool = False) -> Index:
    present = text(f"{column} IS NOT NULL")
    return Index(name, column, *more, unique=unique, sqlite_where=present, postgresql_where=present)


class RunRow(Stored, table=True):
    """`live_thread` is the run's thread until the run ends, and is unique: so a thread has one run at a time.

    `epoch` rises whenever the run changes hands. `lease_until` is set only while a worker holds it.
    """

    __tablename__ = "cc2_runs"
    __table_args__ = (
        _partial("cc2_runs_live", "live_thread", unique=True),
        _partial("cc2_runs_thread", "thread_id", "id"),
        Index("cc2_runs_agent", "agent", "id"),
        Index("cc2_runs_state", "state", "id"),
        Index("cc2_runs_generation", "generation", "id"),
    )

    id: str = Field(primary_key=True)
    thread_id: str | None
    live_thread: str | None
    kind: str
    agent: str
    revision: str
    generation: int
    runtime: str
    graph_version: str
    behavior: str | None
    event: str | None
    state: str
    ready: bool
    worker: str | None
    epoch: int
    lease_until: float | None = Field(sa_type=Double)
    user_id: str | None
    tenant_id: str | None
    last_certificate: str | None
    started_at: float = Field(sa_type=Double)
    updated_at: float = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double)
    error: str | None
    input_whole: bool
    input: str
    output: str


class PinRow(Stored, table=True):
    """A member of a coalition's run."""

    __tablename__ = "cc2_pins"
    __table_args__ = (Index("cc2_pins_agent", "agent", "run"),)

    run: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    revision: str


class StepRow(Stored, table=True):
    """`open_since` is set while the step waits for a person."""

    __tablename__ = "cc2_steps"
    __table_args__ = (Index("cc2_steps_run", "run", "number"), _partial("cc2_steps_open", "open_since"))

    id: str = Field(primary_key=True)
    run: str
    number: int
    kind: str
    call_id: str
    actor: str
    revision: str
    tool: str
    state: str
    version: int
    open_since: float | None = Field(sa_type=Double)
    created_at: float = Field(sa_type=Double)
    updated_at: float = Field(sa_type=Double)
    ended_at: float | None = Field(sa_type=Double)
    certificate: str | None
    rule: str | None
    reviewer: str | None
    reason: str | None
    sentence: str
    facts: str
    details: str
    arguments: str
    result: str
    kept: str


class EventRow(Stored, table=True):
    __tablename__ = "cc2_events"

    thread: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    event: str


class ThreadRow(Stored, table=True):
    """A thread that is named or encrypted. `fingerprint` is that of the key of an encrypted one."""

    __tablename__ = "cc2_threads"

    thread: str = Field(primary_key=True)
    tenant_id: str | None
    fingerprint: str | None


RUNS = table_of(RunRow)
PINS = table_of(PinRow)
STEPS = table_of(StepRow)
EVENTS = table_of(EventRow)
THREADS = table_of(ThreadRow)

"""Runs and their steps, as the store keeps them. Times are seconds since the epoch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from cc2.runtime.registry.records import generation_label

RunState: TypeAlias = Literal[
    "running", "cancelling", "paused", "lost", "completed", "failed", "cancelled", "abandoned"
]
StepState: TypeAlias = Literal[
    "waiting",
    "approved",
    "refused",
    "running",
    "interrupted",
    "unknown",
    "returned",
    "denied",
    "failed",
    "timed_out",
    "cancelled",
    "not_run",
    "queued",
    "applied",
    "rejected",
]

MAY_HAVE_TAKEN_EFFECT = "Its outcome is unknown: it may have taken effect"

LIVE_STATES = ("running", "cancelling", "paused", "lost")
OPEN_STATES = ("waiting", "unknown")
_UNFINISHED_STATES = (*OPEN_STATES, "approved", "running", "interrupted", "queued")


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """`ready` says that it has been answered and waits for a worker. `members` are a coalition's pins."""

    id: str
    thread_id: str | None
    kind: Literal["agent", "coalition"]
    agent: str
    revision: str
    generation: int
    runtime: str
    graph_version: str
    behavior: str | None
    state: RunState
    ready: bool
    worker: str | None
    user_id: str | None
    tenant_id: str | None
    input: Any
    output: Any
    error: str | None
    started_at: float
    updated_at: float
    ended_at: float | None
    members: Mapping[str, str]

    @property
    def thread(self) -> str:
        """A run that was given no thread has its own."""
        return self.thread_id or self.id

    @property
    def identity(self) -> str:
        return f"{self.agent}@{self.revision}" if self.revision else self.agent

    @property
    def generation_id(self) -> str:
        return generation_label(self.generation)

    @property
    def live(self) -> bool:
        return self.state in LIVE_STATES

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "generation_id": self.generation_id}


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """A tool call, a question to a person, an observed move, or a coalition's broadcast.

    `id` is what a person answers by, and `call_id` is the engine's own. `version` grows with each change.
    `kept` is what the boundary needs to replay or resume it.
    """

    id: str
    run: str
    kind: str
    actor: str
    state: StepState = "waiting"
    number: int = 0
    call_id: str = ""
    revision: str = ""
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    sentence: str = ""
    rule: str | None = None
    result: Any = None
    facts: Mapping[str, bool | float | None] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    kept: Mapping[str, Any] = field(default_factory=dict, repr=False)
    certificate: str | None = None
    reviewer: str | None = None
    reason: str | None = None
    created_at: float = 0.0
    updated_at: float = 0.0
    ended_at: float | None = None
    version: int = 0

    @property
    def open(self) -> bool:
        """Whether it waits for a person."""
        return self.state in OPEN_STATES

    @property
    def holds_run(self) -> bool:
        """Whether it was cut off with its worker. Its engine has no result for it, and cannot go on without one."""
        return self.state == "unknown" and self.ended_at is None

    @property
    def unknown_outcomes(self) -> list[str]:
        """The calls that it waits because of. Settling them is another way to answer it."""
        return list(self.details.get("unknown_outcomes", ()))

    def changed(self, now: float, **changes: Any) -> "StepRecord":
        """The next version, as of that time."""
        over = changes.get("state", self.state) not in _UNFINISHED_STATES
        # A call that timed out is over for its run, though it stays open for a person.
        over = over or "told" in changes.get("kept", self.kept)
        times = {"created_at": self.created_at or now, "updated_at": now, "ended_at": now if over else None}
        return self.but({"version": self.version + 1, **times, **changes})

    def but(self, changes: Mapping[str, Any]) -> "StepRecord":
        """As `replace`, which is ten times slower on a record this wide. Every call passes here three times."""
        other = object.__new__(StepRecord)
        object.__setattr__(other, "__dict__", {**vars(self), **changes})
        return other

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "kept"}

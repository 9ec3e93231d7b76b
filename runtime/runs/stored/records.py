"""The record of a run, as the API, the command line and the dashboard show it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from cc2.runtime.registry import generation_label
from cc2.runtime.store import hashing
from cc2.runtime.store.repositories.runs import GUARD

RunState: TypeAlias = Literal[
    "running", "cancelling", "paused", "lost", "completed", "failed", "cancelled", "abandoned"
]

RESUMABLE_STATES = ("paused", "lost")
# A run in one of these states holds its thread and its pin.
LIVE_STATES = ("running", "cancelling", *RESUMABLE_STATES)


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """A stored run, with secrets masked. Times are seconds since the epoch.

    `ready` says that it has been answered and waits for a worker. `members` has the revision of each member of a
    coalition.
    """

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
        """The thread's id. A run that was given no thread has one of its own, named after the run."""
        return self.thread_id or self.id

    @property
    def identity(self) -> str:
        return f"{self.agent}@{self.revision}" if self.revision else self.agent

    @property
    def generation_id(self) -> str:
        return generation_label(self.generation)

    @property
    def is_guard(self) -> bool:
        """Whether it is a guard, whose calls another program makes."""
        return self.runtime == GUARD

    @property
    def erased(self) -> bool:
        return hashing.is_alias(self.thread)

    @property
    def live(self) -> bool:
        return self.state in LIVE_STATES

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "generation_id": self.generation_id}

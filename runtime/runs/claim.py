"""The state that a worker holds for a run, from claiming it until it pauses or ends."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..calls import Actor, SecretMasker, ThreadHistory
from ..gate import Situation
from ..store import Key
from ..store.repositories.runs import RunRow
from .nesting import RunOwners
from .pins import Pin


@dataclass(frozen=True, slots=True)
class EmittedEvent:
    """An event that a run has emitted with `emit_event`."""

    name: str
    fields: Mapping[str, Any]


@dataclass(slots=True, kw_only=True)
class RunClaim:
    """One worker's exclusive hold on a run, with what it has loaded about the run and its thread."""

    run_id: str
    thread_id: str | None
    # Every write is conditional on this still being the run's epoch.
    epoch: int
    pin: Pin
    situation: Situation
    # The event that chose the behavior.
    event: str | None
    history: ThreadHistory
    masker: SecretMasker
    # Set on an encrypted thread.
    key: Key | None
    # Goes into each digest of a call's arguments, so that none can confirm a guess at a secret.
    salt: tuple[str, ...]
    # Those that it has taken over from the run in which it was started.
    outer: RunOwners = field(default_factory=RunOwners)
    # For a resumed run, its row as it was before this claim.
    resumed_from: RunRow | None = None
    # The digest of the idempotency key that this claim stored.
    request_key: str | None = None
    step_ids: set[str] = field(default_factory=set)
    last_step_number: int = 0
    # Whether this claim has stored checkpoints that go when the run ends.
    has_own_checkpoints: bool = False
    emitted: list[EmittedEvent] = field(default_factory=list)

    @property
    def thread(self) -> str:
        """The thread's id. A run that was given no thread has one of its own, named after the run."""
        return self.thread_id or self.run_id

    @property
    def owners(self) -> RunOwners:
        return self.outer.around(RunOwners(self.situation.user, self.situation.tenant, self.thread_id), self.run_id)

    def actor(self, name: str | None = None) -> Actor:
        """The agent itself, that member of the coalition as it is now, or the callee with that path."""
        return self.pin.actor(name, self.history.team.gates if self.history.team else None)

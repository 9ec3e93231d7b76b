"""What the call protocol needs from whoever hosts it: who is calling, their tools, and a journal to write to."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

from ..gate import CallStarted, Event, Situation, ThreadState
from .decisions import Actor, CertifiedDecision
from .extensions import Hooks, MountedTool, PolicyDecision, PolicyProvider, ToolCall
from .history import ThreadHistory
from .steps import StepChanges, StepRecord
from .values import SecretMasker


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who makes the calls, under which rules, and on which thread."""

    # The id under which the caller's steps are stored, and by which hooks know it.
    run_id: str
    thread_id: str | None
    generation_id: str
    # Gives the member of a coalition with that name or, for None, the agent itself.
    actor: Callable[[str | None], Actor]
    # What rules read as `input`, `user` and `tenant`.
    situation: Situation
    history: ThreadHistory
    masker: SecretMasker
    # Goes into each digest of arguments, so that none can confirm a guess at a secret.
    salt: tuple[str, ...] = ()


class Toolbox(Protocol):
    """The tools that an agent may call, with the hooks and policy providers around them."""

    @property
    def tools(self) -> Mapping[str, MountedTool]: ...

    @property
    def hooks(self) -> Hooks: ...

    @property
    def policies(self) -> Sequence[PolicyProvider]: ...

    def why_absent(self, actor: str, tool: str) -> str:
        """Why a tool is not among `tools`."""

    async def authorize(self, call: ToolCall) -> PolicyDecision:
        """The joint answer of `policies`."""


class JournalEntry(NamedTuple):
    """What one transaction writes: a change to a step, a certificate for the decision, and events for the thread."""

    step: StepRecord
    changes: StepChanges
    decision: CertifiedDecision | None = None
    events: Sequence[Event] = ()


class Moment(NamedTuple):
    """The time at which conditions are evaluated. `reading` gives a state the past calls as they stand then."""

    now: float
    reading: Callable[[ThreadState], ThreadState]


class Judgment(NamedTuple):
    """A verdict that has yet to be given. The journal asks for its entry once it knows the moment.

    It may ask more than once, and on another thread. `restarted` is the call's earlier charge, which must not count.
    """

    step: StepRecord
    actor: Actor
    entry_at: Callable[[Moment], JournalEntry]
    restarted: CallStarted | None = None


class Journal(Protocol):
    """One caller's access to the store. A method that cannot do its work raises, and the call goes no further.

    A write applies its changes with `StepRecord.changed`, and advances the caller's history once it is committed.
    """

    @property
    def writing(self) -> asyncio.Lock:
        """Held from reading the thread's history until the entry that rests on it has been written."""

    def now(self) -> float:
        """The time by the store's clock."""

    def new_step(self, step_id: str, *, kind: str, actor: str | None, **fields: Any) -> StepRecord:
        """The caller's next step, not yet stored."""

    async def find(self, step_id: str) -> StepRecord | None:
        """One of the caller's steps, as stored now, with any answer that a person has given."""

    async def find_all(self, ids: Sequence[str]) -> list[StepRecord]:
        """Any caller's steps, as stored now."""

    async def unknown_in_other_runs(self) -> list[StepRecord]:
        """For a caller with no thread: the unsettled calls of others with no thread and its agent, tenant and user."""

    async def thread_events(self) -> list[Event]:
        """The thread's whole history."""

    async def write(
        self,
        entry: JournalEntry | Judgment,
        *,
        if_revoked: Callable[[str], JournalEntry] | None = None,
        unless_moved: bool = False,
    ) -> StepRecord:
        """Commits the entry, unless the caller has been stopped, and returns the step as stored.

        What a judgment has read of other threads' calls must still be true when its entry is committed.
        `if_revoked` gives what to write instead, should the step's tool turn out to be revoked. With `unless_moved`,
        it writes nothing and raises `MoveObserved` if an observed move is queued. It raises `StepAnswered` in
        place of writing over a person's answer.
        """

    async def why_not_begin(self, step: StepRecord) -> str | None:
        """What has withdrawn an allowed call since its verdict, if anything: a revocation, a cancel or a lost lease."""

    async def end_call(self, entry: JournalEntry) -> None:
        """Commits the outcome of a running call, even if the caller has been cancelled."""

    def fail(self, sentence: str) -> NoReturn:
        """Stops the caller for breaking its plan."""

    def is_stop(self, error: BaseException) -> bool:
        """Whether an error that came out of a tool means that the call was stopped, and not that the tool failed."""

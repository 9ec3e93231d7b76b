"""The values that pass between a caller and the call protocol: the request, how its tool ended, and the answers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, TypeAlias

from .delegation import Callee, Delegation

CallStatus: TypeAlias = Literal["returned", "denied", "failed", "timed_out", "cancelled"]
# Runs a tool with the arguments that were judged.
ToolFunction: TypeAlias = Callable[[dict[str, Any]], Awaitable[Any]]
# The exceptions with which an engine pauses a tool, such as LangGraph's interrupt.
ControlFlow: TypeAlias = tuple[type[BaseException], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRequest:
    """A tool call that a model, a node or a plan proposes.

    For one caller, the same actor, id, place, tool and arguments are the same call, which runs at most once.
    """

    id: str
    tool: str
    arguments: Mapping[str, Any]
    # Gives the arguments that the tool will get, or raises.
    validate: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    # The tool whose schema `validate` goes by, where an adapter has made its own of the mounted one.
    validated_as: Any = None
    # The other keys under which the tool takes each argument.
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The member of a coalition that makes the call.
    actor: str | None = None
    # Tells turns apart, since models reuse ids.
    place: str = ""
    # Stored with the call, for the engine to find it by later.
    checkpoint: str = ""
    # The id of its step, for a caller that chooses or has found that itself.
    step: str | None = None
    # The event's name, in a call of `emit_event`.
    event: str | None = None
    # The tool runs its function through `run_blocking`, and so needs a thread.
    blocking: bool = False
    # The id is one that a model gave.
    from_model: bool = False
    # For a callee's call, whom it is made for. `actor` is then the callee's path.
    delegation: Delegation | None = None
    # For a delegating call, what it runs.
    callee: Callee | None = None


@dataclass(frozen=True, slots=True)
class ToolReturn:
    """The tool returned. `failed` says that it reported an error without raising one, as an MCP server does.

    `facts` are those of an `Outcome`. `extra` is JSON that the engine needs to rebuild its own result on a replay.
    `content` is what a model is shown, where that is not `value`.
    """

    value: Any = None
    facts: Mapping[str, bool | float] = field(default_factory=dict)
    extra: Any = None
    failed: bool = False
    content: Any = None


class OutcomeUnknown(Exception):
    """Raised by a tool that sent its request and cannot tell whether it was carried out."""


@dataclass(frozen=True, slots=True)
class ToolRaised:
    """The tool raised an exception."""

    error: BaseException


@dataclass(frozen=True, slots=True)
class ToolTimedOut:
    """The tool ran past its time limit."""

    seconds: float


@dataclass(frozen=True, slots=True)
class ToolCancelled:
    """The call was cancelled, before or after its tool had started. `why` is any cause other than its caller."""

    started: bool
    why: str = ""


@dataclass(frozen=True, slots=True)
class ToolInterrupted:
    """The tool paused with one of its engine's control-flow exceptions, and will start again from the top."""

    signal: BaseException


ToolEnd: TypeAlias = ToolReturn | ToolRaised | ToolTimedOut | ToolCancelled | ToolInterrupted


@dataclass(frozen=True, slots=True, kw_only=True)
class CallResult:
    """The final answer to a call, whether it returned, was denied, failed, timed out or was cancelled."""

    status: CallStatus
    value: Any = None
    extra: Any = None
    # Tells the model why the call did not return.
    message: str = ""
    # Tells the model how a reviewer edited the call.
    note: str = ""
    rule: str | None = None
    step: str | None = None
    certificate: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # It comes from the store, as the call had already ended.
    replayed: bool = False
    # A secret was taken out of the value.
    masked: bool = False
    # The result was too large to store, so `value` is only a sentence that says so.
    lost: bool = False

    @property
    def ok(self) -> bool:
        return self.status == "returned"


@dataclass(frozen=True, slots=True)
class Waiting:
    """The answer that a step waits for a person. Make the same request again once they have answered."""

    step: str
    sentence: str
    run_id: str

    def __bool__(self) -> NoReturn:
        # Otherwise `if await calls.deliberate(...)` would take it for a yes.
        raise TypeError(f"{self.step} waits for a person, which is neither true nor false")

    def to_dict(self) -> dict[str, str]:
        return {"call": self.step, "run": self.run_id, "sentence": self.sentence}

    @property
    def approvals(self) -> tuple["Waiting", ...]:
        """The steps that a person must answer."""
        return (self,)


@dataclass(frozen=True, slots=True)
class CalleeWaiting(Waiting):
    """The answer that a delegating call waits, as its callee does. `questions` are its interrupts, each with its id."""

    steps: tuple[Waiting, ...]
    questions: tuple[tuple[Any, str | None], ...]

    @property
    def approvals(self) -> tuple[Waiting, ...]:
        return self.steps


class CalleePaused(Exception):
    """Interrupts a delegating call whose callee has to wait."""

    def __init__(self, waiting: CalleeWaiting) -> None:
        super().__init__(waiting.sentence)
        self.waiting = waiting


@dataclass(frozen=True, slots=True)
class InProgress:
    """The answer that the call has already been allowed, and has not been completed. It must not run again."""

    step: str


class StepAnswered(Exception):
    """Nothing was written, because a person has answered the step since it was read. Read it again."""


class MoveObserved(Exception):
    """A coalition's step was not judged, because a move has been observed that must be applied first."""

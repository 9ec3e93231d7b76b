"""What an engine hands to the boundary, and what it gets back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

CallStatus: TypeAlias = Literal["returned", "denied", "failed", "timed_out", "cancelled"]
Reports: TypeAlias = Mapping[str, bool | float]


@dataclass(frozen=True, slots=True)
class ToolReturn:
    """An engine's fuller form of an `Outcome`. `extra` is JSON that it needs to rebuild its own result on a replay.

    `failed` says that the tool reported an error without raising one.
    """

    value: Any = None
    facts: Reports = field(default_factory=dict)
    extra: Any = None
    failed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRequest:
    """Within a run, the same actor, id, place, tool and arguments are the same call, which runs at most once.

    Models reuse ids, so `place` tells turns apart. `validate` gives the arguments that the tool will get,
    and `aliases` the other keys under which it takes each of them.
    `passes` are the engine's own control-flow exceptions. `checkpoint` is stored with the call, for the engine to
    find it by once the run has ended. `step` is the id of its stored step, where the engine has found that itself.
    """

    id: str
    tool: str
    arguments: Mapping[str, Any]
    execute: Callable[[dict[str, Any]], Awaitable[Any]]
    validate: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    actor: str | None = None
    place: str = ""
    checkpoint: str = ""
    step: str | None = None
    passes: tuple[type[BaseException], ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class CallResult:
    """`message` tells the model why a call did not return. `masked` says that a secret was taken out of the value.

    `note` tells the model how a reviewer edited the call, whatever became of it.
    `lost` says that the result was too large to keep, so `value` is only a sentence that says so.
    """

    status: CallStatus
    value: Any = None
    extra: Any = None
    message: str = ""
    note: str = ""
    rule: str | None = None
    step: str | None = None
    certificate: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    replayed: bool = False
    masked: bool = False
    lost: bool = False

    @property
    def ok(self) -> bool:
        return self.status == "returned"


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    approved: bool
    reviewer: str
    reason: str
    facts: Mapping[str, bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservedMove:
    """A move of the opposition that the host has reported. `facts` is how its `may_` facts turned out."""

    step: str
    actor: str
    move: str
    facts: Mapping[str, bool]

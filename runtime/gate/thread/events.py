"""The events that a thread stores. They are only ever appended, and hold JSON values only."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from cc2.compiler.semantics import FactValue
from cc2.errors import StoreError

CallEnding: TypeAlias = Literal["returned", "raised", "timed_out", "cut_off"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a tool returns to report its `may_set` and `may_clear` facts beside its value."""

    value: Any = None
    facts: Mapping[str, bool | float] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class RunStarted:
    """A run joins the thread, with its starting facts. Confidence is composed afresh from here."""

    facts: Mapping[str, FactValue] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CallStarted:
    """An allowed call begins, and is charged. `input` holds only what the plan's shields and floors read of it."""

    id: str
    actor: str
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    cost: int | float = 0
    confidence: int | float = 1
    could_set: tuple[str, ...] = ()
    could_clear: tuple[str, ...] = ()
    input: Any = None
    user: Any = None
    tenant: Any = None


@dataclass(frozen=True, kw_only=True)
class CallEnded:
    """A call ends, and its changes to facts apply. One that was cut off may end again, when a person settles it."""

    id: str
    ending: CallEnding = "returned"
    result: Any = None
    changes: Mapping[str, FactValue] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Moved:
    """A move of the opposition."""

    actor: str
    move: str
    cost: int | float = 0
    changes: Mapping[str, FactValue] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Broadcast:
    """These facts become known to these agents."""

    facts: tuple[str, ...]
    to: tuple[str, ...]


Event: TypeAlias = RunStarted | CallStarted | CallEnded | Moved | Broadcast

# These names are a stored format.
_KINDS: Mapping[str, type[Event]] = {
    "run_started": RunStarted,
    "call_started": CallStarted,
    "call_ended": CallEnded,
    "moved": Moved,
    "broadcast": Broadcast,
}
_TAGS = {kind: tag for tag, kind in _KINDS.items()}


def event_to_json(event: Event) -> dict[str, Any]:
    return {"is": _TAGS[type(event)], **vars(event)}


def event_from_json(data: Mapping[str, Any]) -> Event:
    try:
        kind: Any = _KINDS[data["is"]]
        tuples = {entry.name for entry in fields(kind) if entry.type == tuple[str, ...]}
        event: Event = kind(
            **{name: tuple(item) if name in tuples else item for name, item in data.items() if name != "is"}
        )
    except (KeyError, TypeError) as error:
        raise StoreError(f"a thread holds an event that this version of cc2 cannot read: {error}") from error
    return event

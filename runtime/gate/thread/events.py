"""The events that a thread stores. They are only ever appended, and hold JSON values and `WITHHELD` only."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from cc2.compiler.semantics import FactValue, for_rules, nulls_withheld, to_json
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
_READ_BY_RULES = ("arguments", "input", "result")
# Reads stored data: an event without this mark is from the first release, which wrote null for a withheld value too.
_TRUE_NULLS = "nulls"
_TAGS = {kind: tag for tag, kind in _KINDS.items()}


def event_to_json(event: Event) -> dict[str, Any]:
    data = {"is": _TAGS[type(event)], **vars(event)}
    if values := {name: to_json(data[name]) for name in _READ_BY_RULES if name in data}:
        data |= {**values, _TRUE_NULLS: True}
    return data


def event_from_json(data: Mapping[str, Any]) -> Event:
    try:
        kind: Any = _KINDS[data["is"]]
        tuples = {entry.name for entry in fields(kind) if entry.type == tuple[str, ...]}
        given = {name: tuple(item) if name in tuples else item for name, item in data.items() if name != "is"}
        read = for_rules if given.pop(_TRUE_NULLS, False) else nulls_withheld
        event: Event = kind(**given | {name: read(given[name]) for name in _READ_BY_RULES if name in given})
    except (KeyError, TypeError) as error:
        raise StoreError(f"a thread holds an event that this version of cc2 cannot read: {error}") from error
    return event

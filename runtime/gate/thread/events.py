"""The events that a thread stores. They are only ever appended, and hold JSON values and `WITHHELD` only."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from cc2.compiler.semantics import CallLog, CallRecord, CallStatus, FactValue, for_rules, nulls_withheld, to_json
from cc2.errors import StoreError

CallEnding: TypeAlias = Literal["returned", "raised", "timed_out", "cut_off", "not_run"]

_STATUSES: Mapping[CallEnding, CallStatus] = {
    "returned": "returned",
    "raised": "raised",
    "timed_out": "unknown",
    "cut_off": "unknown",
    "not_run": "not_run",
}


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
    """An allowed call begins, and is charged. `input` holds only what the plan's shields and floors read of it.

    `at` is when it was allowed, in seconds since 1970. A callee's call has the agents that delegated to it in
    `callers`, outermost first, and the id of the nearest delegating call in `parent`.
    """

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
    at: float | None = None
    callers: tuple[str, ...] = ()
    parent: str | None = None

    def record(self, thread: str, index: int = 0) -> CallRecord:
        """The call as selections read it, while it runs."""
        return CallRecord(
            self.id,
            self.tool,
            self.arguments,
            index,
            "running",
            None,
            self.at,
            self.actor,
            self.user,
            self.tenant,
            thread,
            self.callers,
        )


@dataclass(frozen=True, kw_only=True)
class CallRestarted:
    """An interrupted call is allowed again. It stays charged once, and selections find it at this time."""

    id: str
    at: float | None = None


@dataclass(frozen=True, kw_only=True)
class CallEnded:
    """A call ends, and its changes to facts apply. One that was cut off may end again, when a person settles it."""

    id: str
    ending: CallEnding = "returned"
    result: Any = None
    changes: Mapping[str, FactValue] = field(default_factory=dict)

    @property
    def status(self) -> CallStatus:
        return _STATUSES[self.ending]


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


@dataclass(frozen=True, kw_only=True)
class Regrouped:
    """Agents join or leave a coalition, or the `revoked` tasks of its members, which are all listed, change.

    `facts` has the present value of each that the members come to see, and `sources` the files that declare a joiner.
    `proved` and `sentence` give the result of the new proof. With `pauses`, a person must approve that result.
    """

    join: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()
    revoked: Mapping[str, list[str]] = field(default_factory=dict)
    facts: Mapping[str, bool | None] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    proved: bool = True
    sentence: str = ""
    pauses: bool = False


@dataclass(frozen=True, kw_only=True)
class Said:
    """The user wrote this. `text` is `WITHHELD` if it could not be kept."""

    text: Any


Event: TypeAlias = RunStarted | CallStarted | CallRestarted | CallEnded | Moved | Broadcast | Regrouped | Said

# These names are a stored format.
_KINDS: Mapping[str, type[Event]] = {
    "run_started": RunStarted,
    "call_started": CallStarted,
    "call_restarted": CallRestarted,
    "call_ended": CallEnded,
    "moved": Moved,
    "broadcast": Broadcast,
    "regrouped": Regrouped,
    "said": Said,
}
_READ_BY_RULES = ("arguments", "input", "result", "text")
# Reads stored data: an event without this mark is from the first release, which wrote null for a withheld value too.
_TRUE_NULLS = "nulls"
_TAGS = {kind: tag for tag, kind in _KINDS.items()}


def log_event(log: CallLog, thread: str, event: Event) -> None:
    """Adds to the log what selections and `said()` read of a thread's next event."""
    if isinstance(event, CallStarted):
        log.add(event.record(thread))
    elif isinstance(event, CallRestarted):
        log.restart(thread, event.id, event.at)
    elif isinstance(event, CallEnded):
        log.end(thread, event.id, event.status, event.result)
    elif isinstance(event, Said):
        log.say(thread, event.text)


def event_to_json(event: Event) -> dict[str, Any]:
    data = {"is": _TAGS[type(event)], **vars(event)}
    if isinstance(event, CallStarted) and not event.callers:
        del data["callers"], data["parent"]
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

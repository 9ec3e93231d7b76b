"""The stored record of a call, and the table of the states that it can pass through.

Questions to a person, observed moves and broadcasts are stored as steps too, and share the table.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypedDict, Unpack

import msgspec

from cc2.compiler.semantics import FactValue

from .approvals import ApprovalWait
from .delegation import SEPARATOR, Callee, DelegatingCall
from .requests import CallStatus, Waiting
from .values import StoredArguments

StepState: TypeAlias = Literal[
    "waiting",
    "approved",
    "running",
    "interrupted",
    "unknown",
    "queued",
    "returned",
    "failed",
    "timed_out",
    "denied",
    "refused",
    "cancelled",
    "not_run",
    "applied",
    "rejected",
]

# Each state, and the states that may follow it. None is a step that has not been stored yet.
TRANSITIONS: Mapping[StepState | None, tuple[StepState, ...]] = {
    None: ("running", "waiting", "denied", "applied", "queued"),
    # It waits for people, until it expires. A repeat is judged again, with no answer, once the earlier call is settled.
    "waiting": ("approved", "refused", "running", "waiting", "denied", "cancelled"),
    # It has all its approvals. A call is then judged again, and a question is applied.
    "approved": ("running", "waiting", "denied", "applied", "cancelled"),
    # It was allowed and charged, and its tool may be running.
    "running": ("returned", "failed", "unknown", "interrupted", "cancelled"),
    # Its tool paused. It starts again from the top, and is judged again first.
    "interrupted": ("running", "waiting", "denied", "unknown", "cancelled"),
    # It may have taken effect. A person settles it, or lets a coalition go on with the status that it was given.
    "unknown": ("returned", "not_run", "failed", "timed_out", "cancelled"),
    # An observed move that has not been applied yet.
    "queued": ("applied", "rejected", "cancelled"),
    "returned": (),
    "failed": (),
    "timed_out": (),
    "denied": (),  # by a rule, a check or its expiry
    "refused": (),  # by a person
    "cancelled": (),
    "not_run": (),  # settled as not having taken effect
    "applied": (),  # a question that was approved, a move, or a broadcast
    "rejected": (),  # a move that was set aside
}

OPEN_STATES: tuple[StepState, ...] = ("waiting", "unknown")
# Those that become `cancelled` when their run ends. A call that may have taken effect stays for a person to settle.
WITHDRAWN_STATES: tuple[StepState, ...] = tuple(
    state
    for state, following in TRANSITIONS.items()
    if state is not None and state not in ("running", "unknown") and "cancelled" in following
)

MAY_HAVE_TAKEN_EFFECT = "Its outcome is unknown: it may have taken effect"

_EMPTY: Mapping[str, Any] = {}


class IllegalTransition(RuntimeError):
    """A change of state that `TRANSITIONS` does not list. It is a fault in cc2, and nothing is written."""


class Approval(NamedTuple):
    """The yes that completed a step's approvals. `edited` says that a reviewer changed its arguments."""

    reviewer: str
    reason: str
    edited: bool


class StepNotes(NamedTuple):
    """What is stored with a step so that it can be resumed or replayed. It is the column `kept`, and is not shown."""

    # From the request: its `place` and `checkpoint`, a digest of what it asked for, and the event that it emits.
    place: str | None = None
    checkpoint: str | None = None
    request_digest: str | None = None
    event: str | None = None
    # Of a callee's step, the calls above it, outermost first. Of a delegating call, what it runs.
    callers: Sequence[DelegatingCall] = ()
    callee: Callee | None = None
    # From validation: the `:secret` arguments, the defaults that were filled in, the types that JSON does not keep
    # (see `edits.types_in`), and the arguments that a validator or a hook changed.
    secret_arguments: Sequence[str] = ()
    defaults: Mapping[str, Any] = _EMPTY
    types: Mapping[str, Any] = _EMPTY
    rewritten: Sequence[str] = ()
    # While it waits, the tool's parameters: see `tool_schemas.py`.
    schema: Mapping[str, Any] | None = None
    # From a reviewer: the arguments that they set and removed, their approval, and the earlier calls that it covers.
    edits: Mapping[str, Any] = _EMPTY
    left_out: Mapping[str, Any] = _EMPTY
    approval: Approval | None = None
    repeats: Sequence[str] = ()
    # What the reviewer removed stays out, even if the tool requires it. A person has said how the call ended.
    whole_edit: bool = False
    settled: bool = False
    # From the gate's escalation. A step without it needs one approval by any reviewer.
    wait: ApprovalWait | None = None
    # From running: the facts that it could change as they stood before it, and whether gated calls ran inside it.
    facts_before: Mapping[str, Any] = _EMPTY
    made_calls: bool = False
    # From its end: what the model was told, the status given for an unknown outcome, and `ToolReturn.extra`.
    message: str | None = None
    reported_status: CallStatus | None = None
    extra: Any = None
    result_truncated: bool = False
    # Of a guard's call: a digest of its thread, agent, tool and arguments, secrets included, and when its time limit
    # ends. `answer_owed` says that it has had to wait or been retried, and that its caller has not yet been told how
    # that ended. `runner` is the process that was allowed to run it, if a call with no id could be its retry.
    fingerprint: str | None = None
    due_at: float | None = None
    answer_owed: bool = False
    without_id: bool = False
    runner: str | None = None
    # The guards under which people have answered it. It moves to whichever guard asks for it next.
    answered_in: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        """The fields that have been set, under their stored keys."""
        stored = {key: value for (key, default), value in zip(_STORED, self, strict=True) if value is not default}
        if self.wait is not None:
            stored["wait"] = msgspec.to_builtins(self.wait)
        return stored if self.approval is None else stored | {"approval": self.approval._asdict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        notes = cls._make(stored.get(key, default) for key, default in _STORED)
        if "callers" in stored:
            notes = notes._replace(callers=tuple(map(DelegatingCall._make, stored["callers"])))
        if "callee" in stored:
            notes = notes._replace(callee=Callee._make(stored["callee"]))
        if "wait" in stored:
            notes = notes._replace(wait=msgspec.convert(stored["wait"], ApprovalWait))
        return notes._replace(approval=Approval(**stored["approval"])) if "approval" in stored else notes


_RENAMED = {
    "request_digest": "asked",
    "secret_arguments": "secret",
    "facts_before": "before",
    "reported_status": "told",
    "result_truncated": "partial",
}
# The stored key and the default of each field of the notes.
_STORED = [(_RENAMED.get(name, name), default) for name, default in zip(StepNotes._fields, StepNotes(), strict=True)]


class StepChanges(TypedDict, total=False):
    """The fields of a step that can change once it exists."""

    state: StepState
    number: int
    arguments: StoredArguments
    sentence: str
    rule: str | None
    result: Any
    facts: Mapping[str, FactValue]
    details: Mapping[str, Any]
    notes: StepNotes
    certificate: str | None
    reviewer: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """A stored tool call, question to a person, observed move or broadcast. Times are seconds since the epoch.

    `id` is what a person answers by, and `call_id` is the engine's own. `version` is 0 until the step is first stored,
    and grows with each change.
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
    arguments: StoredArguments = field(default_factory=lambda: StoredArguments({}))
    sentence: str = ""
    rule: str | None = None
    result: Any = None
    facts: Mapping[str, FactValue] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: StepNotes = field(default=StepNotes(), repr=False)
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
    def is_final(self) -> bool:
        return not TRANSITIONS[self.state]

    @property
    def holds_run(self) -> bool:
        """Whether it was cut off with its worker. Its engine has no result for it, and cannot go on without one."""
        return self.state == "unknown" and self.ended_at is None

    @property
    def unknown_outcomes(self) -> list[str]:
        """The calls that it waits because of. Settling them is another way to answer it."""
        return list(self.details.get("unknown_outcomes", ()))

    @property
    def wait(self) -> ApprovalWait:
        return self.notes.wait or ApprovalWait(since=self.created_at, version=self.version)

    @property
    def expires_at(self) -> float | None:
        """When it will be denied, unless it has been allowed by then."""
        return self.wait.expires_at if self.state in ("waiting", "approved") else None

    @property
    def has_expired(self) -> bool:
        return self.state == "denied" and any(rule["gate"] == "expiry" for rule in self.details.get("rules", ()))

    @property
    def answer(self) -> str | None:
        """What its `reviewer` did, such as "denied it"."""
        if self.reviewer is None:
            return None
        if self.state in ("refused", "not_run"):
            return "denied it" if self.state == "refused" else "found that it did not happen"
        approval = self.notes.approval
        if self.notes.settled or (self.kind == "call" and self.state == "returned" and approval is None):
            return "found that it happened"
        return "approved it, with an edit" if approval and approval.edited else "approved it"

    def is_overdue(self, now: float) -> bool:
        return (deadline := self.expires_at) is not None and now >= deadline

    @property
    def parent(self) -> str | None:
        """For a callee's step, the id of the call that delegated to it."""
        return self.notes.callers[-1].step if self.notes.callers else None

    @property
    def delegates_to(self) -> str | None:
        return self.notes.callee.agent if self.notes.callee else None

    @property
    def path(self) -> str:
        """Its actor as the run's pin names it: after any callers, as in `lead/builder`."""
        return SEPARATOR.join((*(call.agent for call in self.notes.callers), self.actor))

    @property
    def revocable_as(self) -> list[tuple[str, str]]:
        """Each agent and tool whose revocation forbids the call. What a caller may not call, its callees may not."""
        above = [(call.agent, tool) for call in self.notes.callers for tool in (call.tool, self.tool)]
        return [(self.actor, self.tool), *above, *([(self.delegates_to, "")] if self.delegates_to else [])]

    def as_waiting(self) -> Waiting:
        return Waiting(self.id, self.sentence, self.run)

    def changed(self, now: float, **changes: Unpack[StepChanges]) -> "StepRecord":
        """The next version of the step, to be stored. Raises `IllegalTransition`."""
        old, new = self.state if self.version else None, changes.get("state", self.state)
        if "state" in changes and new not in TRANSITIONS[old]:
            raise IllegalTransition(f"{self.id} cannot go from {old or 'new'} to {new}")
        # A call that timed out is over for its caller, though it stays open for a person.
        ended = not TRANSITIONS[new] or changes.get("notes", self.notes).reported_status is not None
        times = {"created_at": self.created_at or now, "updated_at": now, "ended_at": now if ended else None}
        return StepRecord(**{**vars(self), **times, **changes, "version": self.version + 1})

    def to_dict(self) -> dict[str, Any]:
        shown = {name: deepcopy(value) for name, value in vars(self).items() if name != "notes"}
        shown |= {"parent": self.parent, "delegates_to": self.delegates_to}
        return shown | {"approvals": self.notes.wait and self.notes.wait.to_json()}

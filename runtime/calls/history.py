"""A thread's history in memory: the state that its events add up to under one set of rules."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Protocol

from cc2.compiler.semantics import FactValue, PastCalls, nulls_withheld

from ..gate import (
    CallEnded,
    CallStarted,
    CoalitionGate,
    CoalitionState,
    Event,
    Gate,
    Moved,
    Regrouped,
    RunStarted,
    ThreadState,
    event_from_json,
    event_to_json,
)
from ..observability import MASK
from .delegation import SEPARATOR, CalleeStates
from .steps import StepRecord
from .values import blanked


class Gates(Protocol):
    """The gate of an agent, or the gates of a coalition and its members."""

    @property
    def team(self) -> CoalitionGate | None: ...

    def gate(self, actor: str | None = None) -> Gate: ...

    @property
    def callee_gates(self) -> Mapping[str, Gate]:
        """The gate of each agent that can be delegated to."""


class NeedsStore(BaseException):
    """A lookup cannot be answered from memory. It is no `Exception`, which the gate would turn into a denial."""


class _CallsInStore:
    """The past calls of a history that began from a snapshot."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise NeedsStore

    sums = matches = doubts = said = _refuse


class ThreadHistory:
    """The facts, totals and open calls of a thread. Advance it by each event once that has been committed.

    `callers` are the agents that have made calls. `snapshot_position` is that of the last snapshot that was stored.
    """

    def __init__(self, gates: Gates, events: Iterable[Event] = (), *, thread: str = "") -> None:
        self._gates, self.thread = gates, thread
        self.team: CoalitionState | None = None if gates.team is None else CoalitionState(gates.team, thread=thread)
        self._overall: ThreadState | None = None
        self.unknown = UnknownCalls()
        self.callers: set[str] = set()
        self.snapshot_position = 0
        self.callees = self._new_callees(None)
        self.advance(events)

    @classmethod
    def from_snapshot(cls, gates: Gates, thread: str, data: Mapping[str, Any]) -> "ThreadHistory":
        """A history that lacks the thread's past calls. Each lookup in its own state raises `NeedsStore`."""
        history = cls(gates, thread=thread)
        history._overall, history.callees = history._new_state(_CallsInStore()), history._new_callees(_CallsInStore())
        history._overall.restore(data["state"])
        for name, state in history.callees.states.items():
            state.restore(data["callees"][name])
        history.unknown.restore(data["unknown"])
        history.callers, history.snapshot_position = set(data["callers"]), history._overall.position
        return history

    def _new_state(self, past: PastCalls | None) -> ThreadState:
        state = self._gates.gate().state(thread=self.thread, past=past)
        for gate in self._gates.callee_gates.values():
            state.track(gate.tracked.facts)
        return state

    def _new_callees(self, past: PastCalls | None) -> CalleeStates:
        gates, events = self._gates.callee_gates, list[Event]()
        if gates and self.team is not None:
            gates = {name: self.team.gates.as_callee(gate.plan) for name, gate in gates.items()}
            events = self.team.events_as_seen()
        states = {name: gate.state(events, thread=self.thread, past=past, callee=True) for name, gate in gates.items()}
        return CalleeStates(gates, states)

    @property
    def hidden(self) -> Set[str]:
        """The facts for which a coalition's run has no value."""
        return frozenset() if self.team is None else self.team.gates.hidden

    @property
    def takes_snapshots(self) -> bool:
        """Whether the rules can do without the events before a snapshot.

        A coalition's game and a monitor go through them one by one, and only memory has an index by rank.
        """
        if self.team is not None:
            return False
        plans = (gate.tracked for gate in (self._gates.gate(), *self._gates.callee_gates.values()))
        return not any(
            one.monitors_read_past or any(each.rank and not each.across for each in one.indexes) for one in plans
        )

    def snapshot(self) -> dict[str, Any] | None:
        if not (self.takes_snapshots and self.callees.is_idle) or (state := self.overall.snapshot()) is None:
            return None
        callees = {name: each.snapshot() for name, each in self.callees.states.items()}
        return {"state": state, "unknown": self.unknown.to_json(), "callers": sorted(self.callers), "callees": callees}

    @property
    def overall(self) -> ThreadState:
        """The state with every fact that the caller can see. It is built on first use, as many runs make no call."""
        if self.team is not None:
            return self.team.overall
        if self._overall is None:
            self._overall = self._new_state(None)
        return self._overall

    def facts(self) -> dict[str, bool | None]:
        is_untouched = self._overall is None and self.team is None
        return dict(self._gates.gate().tracked.facts if is_untouched else self.overall.for_judging().facts)

    def of(self, actor: str | None) -> ThreadState:
        """The state as that member of a coalition, or the callee with that path, sees it."""
        if actor is not None and SEPARATOR in actor:
            return self.callees.states[actor.rpartition(SEPARATOR)[2]]
        return self.overall if self.team is None or actor is None else self.team.of(actor)

    def before_call(self, actor: str | None, tool: str) -> ThreadState:
        """The state in which that call is judged."""
        if self.team is None or actor is None:
            return self.of(actor)
        if SEPARATOR in actor:
            return self.team.before_callees_call(self.of(actor), actor.partition(SEPARATOR)[0], tool)
        return self.team.before_step(actor, tool)

    def advance(self, events: Iterable[Event]) -> None:
        for event in events:
            self.unknown.advance(event, self.overall.open_calls)
            if self.callees.states:
                self.callees.advance(event, self.team.as_seen(event) if self.team else event, self.overall.open_calls)
            (self.team or self.overall).advance(event)
            if isinstance(event, Regrouped):
                # Other facts may be hidden from here on.
                self.callees = self._new_callees(None)
            if isinstance(event, CallStarted):
                self.callers.add(event.actor)

    def ending(self, start: CallStarted, step: StepRecord | None) -> Event | None:
        """The event that brings an open call up to date with its stored step, if it needs one."""
        doubts = self.overall.unknown_after(start)
        if step is None or step.state == "cancelled":
            return CallEnded(id=start.id, ending="raised", changes=doubts)
        if step.state == "unknown" and not self.unknown.is_open(start.id):
            return CallEnded(id=start.id, ending="cut_off", changes=doubts)
        if step.state == "failed":
            return CallEnded(id=start.id, ending="raised", changes={} if self.unknown.is_open(start.id) else doubts)
        if step.state not in ("returned", "not_run"):
            return None
        changes = {**step.notes.facts_before, **(step.facts if step.state == "returned" else {})}
        if self.unknown.is_open(start.id):
            # A settlement fills in what is still in doubt, unless something since may have made it otherwise.
            changes = {
                name: value
                for name, value in changes.items()
                if self.overall.facts.get(name) is None and not self.unknown.overtaken(start.id, name, value)
            }
        return self.uncontested(replace(ending_of(step), changes=changes), step)

    def uncontested(self, event: CallEnded, step: StepRecord) -> CallEnded:
        """The event, with each fact unknown that an unsettled call could still turn the other way.

        A function that has timed out may go on. A repeatable tool's later answer replaces its earlier one. Guards'
        calls may overlap, and nobody knows which took effect last, so the same goes for each that ran alongside.
        """
        of_guard = step.notes.fingerprint is not None
        if not (event.changes and (self.unknown or of_guard)):
            return event
        own = self.overall.open_calls[event.id]
        gate = self._gates.callee_gates.get(own.actor) if own.callers else None
        replaces = (gate or self._gates.gate(own.actor if self.team else None)).capability(own.tool).repeatable
        rivals = [
            call for call in self.unknown.unsettled() if call.id != own.id and not (replaces and call.tool == own.tool)
        ]
        ways = set[tuple[str, bool]]().union(*map(_possible_changes, rivals))
        if of_guard:
            ways |= self.overall.changes_beside(own.id)
        changes = {
            name: None if any((name, way) in ways for way in (True, False) if way is not value) else value
            for name, value in event.changes.items()
        }
        return replace(event, changes=changes)

    def without(self, events: list[Event], call: str) -> "ThreadHistory":
        """The history as if that open call had not started, to judge its restart without charging it twice."""
        del events[max(at for at, event in enumerate(events) if isinstance(event, CallStarted) and event.id == call)]
        return ThreadHistory(self._gates, events, thread=self.thread)


def ending_of(step: StepRecord) -> CallEnded:
    """How a step that is no longer running has ended, leaving aside what it did to facts."""
    if step.state == "returned":
        return CallEnded(id=step.id, result=blanked(nulls_withheld(step.result), lambda text: MASK in text))
    if step.state == "not_run":
        return CallEnded(id=step.id, ending="not_run")
    return CallEnded(id=step.id, ending="cut_off" if step.state in ("unknown", "timed_out") else "raised")


@dataclass
class _UnknownCall:
    """A call of unknown outcome. `since` has each (fact, value) that a later call or move may have brought about."""

    start: CallStarted
    open: bool
    since: set[tuple[str, bool]] = field(default_factory=set)


class UnknownCalls:
    """The calls on a thread whose outcome is, or lately was, unknown.

    A settled call is kept until the next run starts, as the present run may have been told only of the doubt.
    """

    def __init__(self) -> None:
        self._calls: dict[str, _UnknownCall] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def advance(self, event: Event, open_calls: Mapping[str, CallStarted]) -> None:
        """`open_calls` are the thread's, before this event."""
        if isinstance(event, CallEnded) and event.id in open_calls:
            # Reads stored data: the first release ended a call as `timed_out`, which leaves nothing to settle.
            if event.ending in ("cut_off", "timed_out"):
                self._calls[event.id] = _UnknownCall(open_calls[event.id], open=event.ending == "cut_off")
            elif event.id in self._calls:
                self._calls[event.id].open = False
        elif isinstance(event, RunStarted):
            self._calls = {name: call for name, call in self._calls.items() if call.open}
        elif self._calls and isinstance(event, CallStarted | Moved):
            for call in self._calls.values():
                call.since |= _possible_changes(event)

    def to_json(self) -> list[Any]:
        return [[event_to_json(call.start), call.open, sorted(call.since)] for call in self._calls.values()]

    def restore(self, data: list[Any]) -> None:
        for stored, is_open, since in data:
            if isinstance(start := event_from_json(stored), CallStarted):
                self._calls[start.id] = _UnknownCall(start, is_open, set(map(tuple, since)))

    def is_open(self, call_id: str) -> bool:
        return call_id in self._calls and self._calls[call_id].open

    def unsettled(self) -> list[CallStarted]:
        return [call.start for call in self._calls.values() if call.open]

    def of_tool(self, tool: str) -> list[str]:
        """Their ids, oldest first."""
        return [name for name, call in self._calls.items() if call.start.tool == tool]

    def overtaken(self, call_id: str, fact: str, value: FactValue) -> bool:
        """Whether anything after that call could have turned the fact away from this value."""
        return any(value is not turned and (fact, turned) in self._calls[call_id].since for turned in (True, False))


def _possible_changes(event: CallStarted | Moved) -> set[tuple[str, bool]]:
    if isinstance(event, Moved):
        return {(name, value) for name in event.changes for value in (True, False)}
    return {(name, True) for name in event.could_set} | {(name, False) for name in event.could_clear}

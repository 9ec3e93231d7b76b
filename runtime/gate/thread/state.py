"""A thread's state under one plan, folded from its events. Each event takes constant time."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, assert_never

from cc2.arith.temporal import FALSE, Formula
from cc2.compiler.model import EMIT_EVENT, is_cc1_step
from cc2.compiler.semantics import (
    LAST,
    WITHHELD,
    Amount,
    CallIndex,
    CallLog,
    FactValue,
    Frame,
    Monitor,
    PastCall,
    PastCalls,
    PastReader,
    Reading,
    RunningSum,
    Tally,
    Truth,
    WorkLimitExceeded,
    amount,
    amount_in,
    as_result,
    for_rules,
    formula_from_json,
    formula_to_json,
    plain,
    to_json,
    unpruned,
)

from .choices import GameRuling
from .events import (
    Broadcast,
    CallEnded,
    CallRestarted,
    CallStarted,
    Event,
    Moved,
    Regrouped,
    RunStarted,
    Said,
    event_from_json,
    event_to_json,
    log_event,
)
from .facts import ThreadFacts
from .possible import PossibleStates

_STORED_AS_THEY_ARE = ("position", "latest_at", "confidence", "last_confidence", "_at_start")


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackingPlan:
    """What a thread's state must track for one plan. `totals` maps a tool to the arguments that are summed.

    `monitored_input` are the paths into the input that shields and floors read. `indexes` are those of every selection,
    and `monitor_indexes` those that `monitors` need. A plan `reads_past` if it has a selection or `said()`.
    """

    agent: str
    facts: Mapping[str, Truth]
    hidden: frozenset[str]
    monitors: Sequence[Monitor]
    totals: Mapping[str, Sequence[str]]
    monitored_input: Sequence[tuple[str, ...]] = ()
    indexes: Sequence[CallIndex] = ()
    monitor_indexes: Sequence[CallIndex] = ()
    reads_past: bool = False
    monitors_read_past: bool = False


class ThreadState:
    """The facts, history and monitor residuals of one thread. `Gate.state` makes one.

    `shared` counts every call. So does `tally`, except in a coalition's run, where it counts the agent's own.
    A `callee` has its own in `budgeted`. An agent's own calls include those that its callees make for it.

    `past` answers selections and `said()`. Whoever gives one keeps it up to date. Without one the state logs its own
    events, and a rule that reads other threads denies. Monitors always read that log, which goes event by event.
    """

    def __init__(
        self,
        tracked: TrackingPlan,
        *,
        coalition: str | None,
        thread: str = "",
        past: PastCalls | None = None,
        callee: bool = False,
    ) -> None:
        self._tracked = tracked
        self.thread = thread
        logs = tracked.reads_past if past is None else tracked.monitors_read_past
        self._log = CallLog(tracked.indexes if past is None else tracked.monitor_indexes) if logs else None
        self.past = self._log if past is None else past
        # What a replay has in place of `past`.
        self.readings: Sequence[Reading] = ()
        self.latest_at: float | None = None
        self.coalition = coalition
        self.position = 0
        self._use_facts(ThreadFacts(tracked.facts))
        self.hidden = tracked.hidden
        # In a run with hidden facts, the states that a member's gate judges on.
        self.possible: PossibleStates | None = None
        # Where agents choose a coalition's steps, what its game says of the question that is being judged.
        self.ruling: GameRuling | None = None
        self.tally = Tally()
        self.shared = self.tally if coalition is None else Tally()
        self.budgeted = Tally() if callee else None
        # In a coalition's run, how much of each delegating step's cost its callees have spent.
        self._spent_under: dict[str, Amount] = {}
        self.last: dict[str, Mapping[str, Any]] = {}
        self.result: Any = WITHHELD
        self.confidence = 1.0
        # What the run's latest CC1 step reported.
        self.last_confidence = 1.0
        self.residuals: dict[str, Formula] = {}
        # Calls in flight, and those that were cut off and not yet settled.
        self.open_calls: dict[str, CallStarted] = {}
        self._in_flight: tuple[CallStarted, Frame] | None = None
        self._at_start = True
        self._start_monitors()

    def advance(self, event: Event) -> None:
        """Applies the thread's next event."""
        self.position += 1
        self._apply(event)
        if self._log is not None:
            log_event(self._log, self.thread, event)

    def _apply(self, event: Event) -> None:
        if isinstance(event, CallEnded):
            self._end(event)
        elif isinstance(event, CallRestarted) and event.id in self.open_calls:
            self._open(replace(self.open_calls[event.id], at=event.at))
        # The answer with which a call is resumed must not cast doubt on that call.
        if isinstance(event, CallEnded | CallRestarted | Said):
            return
        self._abandon_in_flight()
        match event:
            case CallStarted():
                self._start(event)
            case Moved():
                self._move(event)
            case RunStarted():
                self.confidence = self.last_confidence = 1.0
                self._apply_external_changes(self._facts.run_started(event.facts))
            case Broadcast():
                if self._tracked.agent in event.to:
                    self.hidden = self.hidden.difference(event.facts)
                    self._apply_external_changes({})
            case Regrouped():
                self._apply_external_changes(self._facts.external_change(event.facts))
            case _:
                assert_never(event)

    def frame(self) -> Frame:
        return Frame(
            self.facts,
            self.beliefs,
            self.hidden,
            self.tally,
            self.shared,
            self.last,
            self.result,
            self.confidence,
            budgeted=self.budgeted,
        )

    def track(self, facts: Mapping[str, Truth]) -> None:
        """Follows these facts too, from their starting values. Call it before the first event."""
        self._facts.apply({name: value for name, value in facts.items() if name not in self.facts})

    def with_results(self, last: Mapping[str, Mapping[str, Any]], result: Any) -> "ThreadState":
        """This state, with these as the latest calls that returned. It must not be advanced."""
        other = copy.copy(self)
        other.last, other.result = {**self.last, **last}, result
        return other

    def unspent(self, parent: str) -> Amount:
        """What is left of the cost of the coalition's step under which that delegating call runs."""
        step = self._outermost(self.open_calls[parent])
        return max((amount(plain(step.cost)) or 0) - self._spent_under.get(step.id, 0), 0)

    def prepaying(self, parent: str, cost: float) -> "ThreadState":
        """The state in which to judge a call of that cost under a delegating one. It must not be advanced.

        A coalition's step is charged its declared cost, as in the proof, and that pays for its callees' calls.
        """
        if self.coalition is None or not (credit := min(self.unspent(parent), amount(plain(cost)) or 0)):
            return self
        other = copy.copy(self)
        other.tally, other.shared = self.tally.copy(), self.shared.copy()
        for tally in other._tallies(own=True):
            tally.credit(credit)
        return other

    def _outermost(self, call: CallStarted, unless_of: str | None = None) -> CallStarted:
        while call.parent in self.open_calls and call.actor != unless_of:
            call = self.open_calls[call.parent or ""]
        return call

    def past_reader(self) -> PastReader | None:
        """A reader for one verdict, or None if the plan needs none."""
        if not self._tracked.reads_past:
            return None
        member = self.coalition is not None
        return PastReader(self.past, self.thread, self._tracked.agent, readings=self.readings, member=member)

    def reading(self, past: PastCalls) -> "ThreadState":
        """This state, with its lookups answered by `past`. It is for judging, and must not be advanced."""
        other = copy.copy(self)
        other.past = past
        return other

    def with_ruling(self, ruling: GameRuling | None) -> "ThreadState":
        """This state, for judging the question that the ruling is about. It must not be advanced."""
        other = copy.copy(self)
        other.ruling = ruling
        return other

    def supposing(
        self, possible: PossibleStates, known: Mapping[str, FactValue], residuals: Mapping[str, Formula]
    ) -> "ThreadState":
        """This state, with what a coalition's members think of its hidden parts. It must not be advanced."""
        other = copy.copy(self.for_judging())
        other._use_facts(other._facts.trial_copy())
        other._facts.apply({name: value for name, value in known.items() if name in self.facts})
        other.possible, other.residuals = possible, {**other.residuals, **residuals}
        return other

    def snapshot(self) -> dict[str, Any] | None:
        """All but `past` of one agent's state, as JSON. None while a call that changes facts is in flight."""
        if self._in_flight is not None:
            return None
        sums, own = self.tally.totals.items(), self.budgeted
        return {
            **{name: getattr(self, name) for name in _STORED_AS_THEY_ARE},
            "facts": self._facts.to_json(),
            "hidden": sorted(self.hidden),
            "calls": self.tally.calls,
            "spent": {tool: str(spent) for tool, spent in self.tally.spent.items()},
            "totals": [[*key, None if net is None else str(net), negative] for key, (net, negative) in sums],
            "last": {tool: [to_json(call["args"]), to_json(call["result"])] for tool, call in self.last.items()},
            "result": to_json(self.result),
            "residuals": {key: formula_to_json(formula) for key, formula in self.residuals.items()},
            "open": list(map(event_to_json, self.open_calls.values())),
            **({"budgeted": [own.calls, {tool: str(each) for tool, each in own.spent.items()}]} if own else {}),
        }

    def restore(self, data: Mapping[str, Any]) -> None:
        """Makes a new state of the same plan into the one of which `data` is the snapshot."""
        for name in _STORED_AS_THEY_ARE:
            setattr(self, name, data[name])
        self._facts.restore(data["facts"])
        self.hidden = frozenset(data["hidden"])
        self.tally.calls.update(data["calls"])
        self.tally.spent.update({tool: amount_in(spent) for tool, spent in data["spent"].items()})
        if "budgeted" in data:
            calls, spent = data["budgeted"]
            self.budgeted = Tally(calls, {tool: amount_in(each) for tool, each in spent.items()})
        for tool, argument, net, negative in data["totals"]:
            self.tally.totals[tool, argument] = RunningSum(net and amount_in(net), negative)
        for tool, (arguments, result) in data["last"].items():
            LAST.record(self.last, tool, PastCall(for_rules(arguments), result=for_rules(result)))
        self.result = as_result(for_rules(data["result"]))
        self.residuals = {key: formula_from_json(formula) for key, formula in data["residuals"].items()}
        calls = map(event_from_json, data["open"])
        self.open_calls = {call.id: call for call in calls if isinstance(call, CallStarted)}

    def for_judging(self) -> "ThreadState":
        """The state to judge by: this one, or a copy in which the call in flight has an unknown outcome."""
        if self._in_flight is None:
            return self
        other = copy.copy(self)
        other._use_facts(self._facts.trial_copy())
        other.residuals = dict(self.residuals)
        other._abandon_in_flight()
        return other

    def unknown_after(self, call: CallStarted) -> dict[str, FactValue]:
        """The facts that the call could have changed, each as unknown."""
        return self._facts.unknown_after(call)

    def changes_beside(self, call_id: str) -> set[tuple[str, bool]]:
        """Each fact and value that something else may have brought about while that call has been running."""
        return self._facts.changes_beside(call_id)

    def value_of(self, fact: str) -> FactValue:
        return self._facts.value(fact)

    def undone_by(self, opening: RunStarted) -> list[str]:
        """The facts for which a run's starting values contradict what has happened on the thread."""
        return self.for_judging()._facts.undone_by(opening.facts)

    def _use_facts(self, facts: ThreadFacts) -> None:
        self._facts, self.facts, self.beliefs = facts, facts.truths, facts.beliefs

    def _is_own(self, call: CallStarted) -> bool:
        return call.actor == self._tracked.agent or self._tracked.agent in call.callers

    def _counts_as_own(self, call: CallStarted) -> bool:
        return self.coalition is None or self._is_own(call)

    def _open(self, call: CallStarted) -> None:
        self.open_calls[call.id] = call
        if call.at is not None and (self.latest_at is None or call.at > self.latest_at):
            self.latest_at = call.at

    def _start(self, call: CallStarted) -> None:
        self._at_start = False
        self._open(call)
        self.confidence *= call.confidence
        cost, own = amount(plain(call.cost)) or 0, self._counts_as_own(call)
        if self.coalition is not None and call.parent in self.open_calls:
            for tally in self._tallies(own=own):
                tally.credit(min(self.unspent(call.id), cost))
            step = self._outermost(call).id
            self._spent_under[step] = self._spent_under.get(step, 0) + cost
        if call.could_set or call.could_clear:
            self._facts.call_started(call, self.open_calls)
            frame = self._frame_of(call, cost)
            frame.tally, frame.last = self.tally.copy(), dict(self.last)
            frame.shared = frame.tally if self.shared is self.tally else self.shared.copy()
            if frame.past:
                frame.past.in_flight = call.id
                # Read now, since the user may write more before the call ends.
                frame.past.said()
            self._in_flight = (call, frame)
        elif self._tracked.monitors:
            self._step_monitors(self._frame_of(call, cost), (), own=own)
        charged = PastCall(call.arguments, cost)
        if self.budgeted is not None and self._is_own(call):
            self.budgeted.charge(call.tool, charged)
        for tally in self._tallies(own=own):
            tally.charge(call.tool, charged, self._tracked.totals.get(call.tool, ()))

    def _tallies(self, *, own: bool) -> tuple[Tally, ...]:
        return (self.shared, self.tally) if own and self.shared is not self.tally else (self.shared,)

    def _frame_of(self, call: CallStarted, cost: Amount) -> Frame:
        frame = self.frame()
        frame.tool, frame.args, frame.cost = call.tool, call.arguments, cost
        frame.user, frame.tenant = call.user, call.tenant
        # The call may have been made under another plan, which read other parts of the input.
        # A caller's rules read its own input, which the call that delegated holds.
        given = self._outermost(call, unless_of=self._tracked.agent).input
        frame.input = WITHHELD if given is None else unpruned(given, self._tracked.monitored_input)
        frame.now = amount(call.at)
        if self._tracked.monitors_read_past:
            frame.past = PastReader(self._log, self.thread, self._tracked.agent, member=self.coalition is not None)
        return frame

    def _end(self, event: CallEnded) -> None:
        call = self.open_calls.get(event.id) if event.ending == "cut_off" else self.open_calls.pop(event.id, None)
        if call is not None and self._in_flight is not None and self._in_flight[0].id == event.id:
            self._finish_in_flight(self._facts.call_ended(call, event))
        elif event.changes or (call is not None and (call.could_set or call.could_clear)):
            self._abandon_in_flight()
            self._apply_external_changes(
                self._facts.external_change(event.changes) if call is None else self._facts.call_ended(call, event)
            )
        if call is not None and event.ending == "returned":
            LAST.record(self.last, call.tool, PastCall(call.arguments, result=event.result))
            if call.tool != EMIT_EVENT:
                self.result = self.last[call.tool]["result"]
            if is_cc1_step(call.tool):
                self.last_confidence = _confidence_in(event.result)
                self.confidence *= self.last_confidence

    def _move(self, event: Moved) -> None:
        self._at_start = False
        self._facts.apply(self._facts.external_change(event.changes))
        frame = self.frame()
        if event.actor == self._tracked.agent:
            frame.tool, frame.cost = event.move, amount(plain(event.cost)) or 0
        self._step_monitors(frame, event.changes)
        if frame.tool is not None:
            for tally in self._tallies(own=True):
                tally.charge(event.move, frame)

    def _abandon_in_flight(self) -> None:
        """Treats the outcome of the call in flight as unknown, because another event has come first."""
        if self._in_flight is not None:
            self._finish_in_flight(self._facts.in_flight(self._in_flight[0]))

    def _finish_in_flight(self, changes: Mapping[str, FactValue]) -> None:
        """Applies the changes of the call in flight, and shows the monitors the state after it."""
        assert self._in_flight is not None
        (call, frame), self._in_flight = self._in_flight, None
        self._facts.apply(changes)
        self._step_monitors(
            replace(frame, facts=self.facts, beliefs=self.beliefs), changes, own=self._counts_as_own(call)
        )

    def _apply_external_changes(self, changes: Mapping[str, FactValue]) -> None:
        """Applies fact changes that no call or move caused. Before the first move they are part of the start."""
        before = {name: self.facts.get(name) for name in changes}
        self._facts.apply(changes)
        if self._at_start:
            self._start_monitors()
        elif changed := [name for name in changes if self.facts[name] is not before[name]]:
            self._step_monitors(self.frame(), changed)

    def _start_monitors(self) -> None:
        frame = self.frame()
        for monitor in self._tracked.monitors:
            formula = monitor.formula
            self.residuals[monitor.key] = monitor.step(formula, frame) if monitor.every_state else formula

    def _step_monitors(self, frame: Frame, changed: Iterable[str], *, own: bool = True) -> None:
        for monitor in self._tracked.monitors:
            if monitor.depends_on_facts_alone and monitor.facts.isdisjoint(changed):
                continue
            if monitor.every_state or (
                frame.tool is not None and monitor.covers(frame.tool) and (own or monitor.sees_every_member)
            ):
                try:
                    self.residuals[monitor.key] = monitor.step(self.residuals[monitor.key], monitor.view(frame))
                except WorkLimitExceeded:
                    # Another plan allowed the call. What this one cannot judge counts against it, as an unknown does.
                    self.residuals[monitor.key] = FALSE


def _confidence_in(result: Any) -> float:
    """The `confidence` of a map, or of JSON text or text blocks as MCP tools return. An unreadable one is 0."""
    if isinstance(result, list):
        blocks = (block for block in result if isinstance(block, dict) and block.get("type") == "text")
        return min((_confidence_in(block.get("text")) for block in blocks), default=1)
    if isinstance(result, str):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    confidence = result.get("confidence", 1) if isinstance(result, dict) else 1
    return confidence if type(confidence) in (int, float) and 0 <= confidence <= 1 else 0

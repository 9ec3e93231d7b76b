"""A thread's state under one plan, folded from its events. Each event takes constant time."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, assert_never

from cc2.arith.temporal import Formula
from cc2.compiler.model.expressions import is_cc1_step
from cc2.compiler.model.plans import EMIT_EVENT
from cc2.compiler.semantics.frames import FactValue, Frame
from cc2.compiler.semantics.history import LAST, PastCall, Tally
from cc2.compiler.semantics.monitors import Monitor
from cc2.compiler.semantics.values import Amount, Truth, amount, plain

from .events import Broadcast, CallEnded, CallStarted, Event, Moved, RunStarted
from .facts import ThreadFacts


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackingPlan:
    """What one plan needs to have followed. `totals` maps a tool to the arguments that are added up."""

    agent: str
    facts: Mapping[str, Truth]
    hidden: frozenset[str]
    watchers: Sequence[Monitor]
    totals: Mapping[str, Sequence[str]]


class ThreadState:
    """Made by `Gate.state`. `shared` counts every call, and so does `tally` except in a coalition's run."""

    def __init__(self, tracked: TrackingPlan, *, coalition: str | None) -> None:
        self._tracked = tracked
        self.coalition = coalition
        self.position = 0
        self._hold(ThreadFacts(tracked.facts))
        self.hidden = tracked.hidden
        self.tally = Tally()
        self.shared = self.tally if coalition is None else Tally()
        self.last: dict[str, Mapping[str, Any]] = {}
        self.result: Any = None
        self.confidence = 1.0
        # What the run's latest CC1 step reported.
        self.last_confidence = 1.0
        self.residuals: dict[str, Formula] = {}
        # Calls in flight, and those that were cut off and not yet settled.
        self.open_calls: dict[str, CallStarted] = {}
        self._landing: tuple[CallStarted, Frame] | None = None
        self._at_start = True
        self._watch_start()

    @property
    def busy(self) -> bool:
        """Whether a call that changes facts is in flight. A call judged now sees those facts as unknown."""
        return self._landing is not None

    def advance(self, event: Event) -> None:
        self.position += 1
        if isinstance(event, CallEnded):
            self._end(event)
            return
        self._stop_waiting()
        match event:
            case CallStarted():
                self._start(event)
            case Moved():
                self._move(event)
            case RunStarted():
                self.confidence = self.last_confidence = 1.0
                self._correct(self._facts.run_started(event.facts))
            case Broadcast():
                if self._tracked.agent in event.to:
                    self.hidden = self.hidden.difference(event.facts)
                    self._correct({})
            case _:
                assert_never(event)

    def frame(self) -> Frame:
        return Frame(
            self.facts, self.beliefs, self.hidden, self.tally, self.shared, self.last, self.result, self.confidence
        )

    def at_rest(self) -> "ThreadState":
        """The state to judge by: this one, or a copy in which the call in flight has an unknown outcome."""
        if self._landing is None:
            return self
        other = copy.copy(self)
        other._hold(self._facts.scratch())
        other.residuals = dict(self.residuals)
        other._stop_waiting()
        return other

    def doubts(self, call: CallStarted) -> dict[str, FactValue]:
        """The facts that the call could have changed, each as unknown."""
        return self._facts.doubts(call)

    def value_of(self, fact: str) -> FactValue:
        return self._facts.value(fact)

    def undone_by(self, opening: RunStarted) -> list[str]:
        """The facts for which a run's starting values contradict what has happened on the thread."""
        return self.at_rest()._facts.undone_by(opening.facts)

    def _hold(self, facts: ThreadFacts) -> None:
        self._facts, self.facts, self.beliefs = facts, facts.truths, facts.beliefs

    def _owns(self, actor: str) -> bool:
        return self.coalition is None or actor == self._tracked.agent

    def _start(self, call: CallStarted) -> None:
        self._at_start = False
        self.open_calls[call.id] = call
        self.confidence *= call.confidence
        cost, own = amount(plain(call.cost)) or 0, self._owns(call.actor)
        if call.could_set or call.could_clear:
            self._facts.call_started(call)
            frame = self._frame_of(call, cost)
            frame.tally, frame.last = self.tally.copy(), dict(self.last)
            frame.shared = frame.tally if self.shared is self.tally else self.shared.copy()
            self._landing = (call, frame)
        elif self._tracked.watchers:
            self._watch(self._frame_of(call, cost), (), own=own)
        charged = PastCall(call.arguments, cost)
        for tally in self._tallies(own=own):
            tally.charge(call.tool, charged, self._tracked.totals.get(call.tool, ()))

    def _tallies(self, *, own: bool) -> tuple[Tally, ...]:
        return (self.shared, self.tally) if own and self.shared is not self.tally else (self.shared,)

    def _frame_of(self, call: CallStarted, cost: Amount) -> Frame:
        frame = self.frame()
        frame.tool, frame.args, frame.cost = call.tool, call.arguments, cost
        frame.input, frame.user, frame.tenant = call.input, call.user, call.tenant
        return frame

    def _end(self, event: CallEnded) -> None:
        call = self.open_calls.get(event.id) if event.ending == "cut_off" else self.open_calls.pop(event.id, None)
        if call is not None and self._landing is not None and self._landing[0].id == event.id:
            self._land(self._facts.call_ended(call, event))
        elif event.changes or (call is not None and (call.could_set or call.could_clear)):
            self._stop_waiting()
            self._correct(self._facts.told(event.changes) if call is None else self._facts.call_ended(call, event))
        if call is not None and event.ending == "returned":
            LAST.record(self.last, call.tool, PastCall(call.arguments, result=event.result))
            if call.tool != EMIT_EVENT:
                self.result = event.result
            if is_cc1_step(call.tool):
                self.last_confidence = _confidence_in(event.result)
                self.confidence *= self.last_confidence

    def _move(self, event: Moved) -> None:
        self._at_start = False
        self._facts.apply(self._facts.told(event.changes))
        frame = self.frame()
        if event.actor == self._tracked.agent:
            frame.tool, frame.cost = event.move, amount(plain(event.cost)) or 0
        self._watch(frame, event.changes)
        if frame.tool is not None:
            for tally in self._tallies(own=True):
                tally.charge(event.move, frame)

    def _stop_waiting(self) -> None:
        if self._landing is not None:
            self._land(self._facts.in_flight(self._landing[0]))

    def _land(self, changes: Mapping[str, FactValue]) -> None:
        assert self._landing is not None
        (call, frame), self._landing = self._landing, None
        self._facts.apply(changes)
        self._watch(replace(frame, facts=self.facts, beliefs=self.beliefs), changes, own=self._owns(call.actor))

    def _correct(self, changes: Mapping[str, FactValue]) -> None:
        """News that comes with no move. Before the first move it is part of the start."""
        before = {name: self.facts.get(name) for name in changes}
        self._facts.apply(changes)
        if self._at_start:
            self._watch_start()
        elif changed := [name for name in changes if self.facts[name] is not before[name]]:
            self._watch(self.frame(), changed)

    def _watch_start(self) -> None:
        frame = self.frame()
        for watcher in self._tracked.watchers:
            formula = watcher.formula
            self.residuals[watcher.key] = watcher.step(formula, frame) if watcher.every_state else formula

    def _watch(self, frame: Frame, changed: Iterable[str], *, own: bool = True) -> None:
        for watcher in self._tracked.watchers:
            if watcher.depends_on_facts_alone and watcher.facts.isdisjoint(changed):
                continue
            if watcher.every_state or (
                frame.tool is not None and watcher.covers(frame.tool) and (own or watcher.sees_every_member)
            ):
                self.residuals[watcher.key] = watcher.step(self.residuals[watcher.key], watcher.view(frame))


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

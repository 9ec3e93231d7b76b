"""What a thread's events amount to under one plan. Each event takes the same time however long the thread is."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cc2.arith.temporal import Formula
from cc2.compiler.model.plans import EMIT_EVENT

from .frames import Frame, Tally, land
from .history import Broadcast, CallEnded, CallStarted, Event, FactValue, Moved, RunStarted
from .values import Amount, Truth, amount, plain
from .watchers import Watcher


@dataclass(frozen=True, slots=True, kw_only=True)
class Tracked:
    """What one plan needs to have followed. `totals` maps a tool to the arguments that are added up."""

    agent: str
    facts: Mapping[str, Truth]
    hidden: frozenset[str]
    watchers: Sequence[Watcher]
    totals: Mapping[str, Sequence[str]]


class ThreadState:
    """Made by `Gate.state`. In a coalition's run the agent counts only its own calls; otherwise it counts all."""

    def __init__(self, tracked: Tracked, *, coalition: str | None) -> None:
        self._tracked = tracked
        self.coalition = coalition
        self.position = 0
        self.facts = dict(tracked.facts)
        self._last_certain = dict(tracked.facts)
        self.beliefs: dict[str, float] = {}
        self.hidden = tracked.hidden
        self.tally = Tally()
        self.shared = self.tally if coalition is None else Tally()
        self.last: dict[str, Mapping[str, Any]] = {}
        self.result: Any = None
        self.confidence = 1.0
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
                self.confidence = 1.0
                self._correct(event.facts)
            case Broadcast() if self._tracked.agent in event.to:
                self.hidden = self.hidden.difference(event.facts)
                self._correct({})

    def frame(self) -> Frame:
        return Frame(
            self.facts, self.beliefs, self.hidden, self.tally, self.shared, self.last, self.result, self.confidence
        )

    def at_rest(self) -> "ThreadState":
        """The state to judge by: this one, or a copy in which the call in flight has an unknown outcome."""
        if self._landing is None:
            return self
        other = copy.copy(self)
        other.facts, other.beliefs, other.residuals = dict(self.facts), dict(self.beliefs), dict(self.residuals)
        other._stop_waiting()
        return other

    def doubts(self, call: CallStarted) -> dict[str, FactValue]:
        """The facts that the call could have changed, each as unknown."""
        could = [(name, True) for name in call.could_set] + [(name, False) for name in call.could_clear]
        return {name: None for name, value in could if self.facts.get(name) is not value}

    def _owns(self, actor: str) -> bool:
        return self.coalition is None or actor == self._tracked.agent

    def _start(self, call: CallStarted) -> None:
        self._at_start = False
        self.open_calls[call.id] = call
        self.confidence *= call.confidence
        cost = amount(plain(call.cost)) or 0
        if call.could_set or call.could_clear:
            frame = self._frame_of(call, cost)
            frame.tally, frame.last = self.tally.copy(), dict(self.last)
            self._landing = (call, frame)
        elif self._tracked.watchers:
            self._watch(self._frame_of(call, cost), ())
        if self.shared is not self.tally:
            self.shared.charge(call.tool, cost)
        if self._owns(call.actor):
            self.tally.charge(call.tool, cost)
            for argument in self._tracked.totals.get(call.tool, ()):
                key = (call.tool, argument)
                self.tally.totals[key] = self.tally.total_with(key, call.arguments.get(argument))

    def _frame_of(self, call: CallStarted, cost: Amount) -> Frame:
        frame = self.frame()
        if self._owns(call.actor):
            frame.tool, frame.args, frame.cost = call.tool, call.arguments, cost
            frame.input, frame.user, frame.tenant = call.input, call.user, call.tenant
        return frame

    def _end(self, event: CallEnded) -> None:
        call = self.open_calls.get(event.id) if event.ending == "cut_off" else self.open_calls.pop(event.id, None)
        changes = self._credible(call, event.changes) if call is not None and event.changes else event.changes
        if self._landing is not None and self._landing[0].id == event.id:
            self._land(changes)
        elif changes:
            self._stop_waiting()
            self._correct(changes)
        if call is not None and event.ending == "returned":
            self.last[call.tool] = {"args": call.arguments, "result": event.result}
            if call.tool != EMIT_EVENT:
                self.result = event.result

    def _credible(self, call: CallStarted, changes: Mapping[str, FactValue]) -> Mapping[str, FactValue]:
        """A report that turns a fact in a way that was not declared leaves it unknown.

        From a `may_set` tool, false can mean "it is not so" or "I did not set it". Either reading could allow wrongly.
        """
        return {
            name: None
            if isinstance(value, bool)
            and self._last_certain.get(name) is (not value)
            and name not in (call.could_set if value else call.could_clear)
            else value
            for name, value in changes.items()
        }

    def _change(self, changes: Mapping[str, FactValue]) -> None:
        land(changes, self.facts, self.beliefs)
        self._last_certain.update((name, value) for name, value in changes.items() if isinstance(value, bool))

    def _move(self, event: Moved) -> None:
        self._at_start = False
        self._change(event.changes)
        frame = self.frame()
        if event.actor == self._tracked.agent:
            frame.tool, frame.cost = event.move, amount(plain(event.cost)) or 0
        self._watch(frame, event.changes)
        if frame.tool is not None:
            self.tally.charge(event.move, frame.cost)

    def _stop_waiting(self) -> None:
        if self._landing is not None:
            self._land(self.doubts(self._landing[0]))

    def _land(self, changes: Mapping[str, FactValue]) -> None:
        assert self._landing is not None
        frame, self._landing = self._landing[1], None
        self._change(changes)
        self._watch(replace(frame, facts=self.facts, beliefs=self.beliefs), changes)

    def _correct(self, changes: Mapping[str, FactValue]) -> None:
        """News that comes with no move. Before the first move it is part of the start."""
        before = {name: self.facts.get(name) for name in changes}
        self._change(changes)
        if self._at_start:
            self._watch_start()
        elif changed := [name for name in changes if self.facts[name] is not before[name]]:
            self._watch(self.frame(), changed)

    def _watch_start(self) -> None:
        frame = self.frame()
        for watcher in self._tracked.watchers:
            formula = watcher.formula
            self.residuals[watcher.key] = watcher.step(formula, frame) if watcher.every_state else formula

    def _watch(self, frame: Frame, changed: Iterable[str]) -> None:
        for watcher in self._tracked.watchers:
            if watcher.steady and watcher.facts.isdisjoint(changed):
                continue
            if watcher.every_state or (frame.tool is not None and watcher.covers(frame.tool)):
                self.residuals[watcher.key] = watcher.step(self.residuals[watcher.key], frame)

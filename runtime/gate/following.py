"""Follows a coalition's run through its playbook, by reading the thread's stored history."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, assert_never

from cc2.compiler.model import Program
from cc2.compiler.prover import Move
from cc2.compiler.prover.game import IllegalMove
from cc2.compiler.semantics import FactValue, capabilities_of
from cc2.errors import BadInput, Refused

from .thread import Broadcast, CallEnded, CallRestarted, CallStarted, Event, Moved, RunStarted, Said

if TYPE_CHECKING:
    from cc2.compiler.prover.playbook import Playbook, PlayPosition


@dataclass
class PendingMove:
    """A move that has been made, and that the playbook takes once each fact that it touched is true or false."""

    number: int
    actor: str
    task: str
    changes: dict[str, FactValue]
    done: bool = True

    @property
    def doubts(self) -> list[str]:
        return sorted(name for name, value in self.changes.items() if not isinstance(value, bool))


class CoalitionFollower:
    """A run's position in the game. `unsettled` is the last move, while it leaves a fact in doubt."""

    def __init__(self, playbook: Playbook, program: Program) -> None:
        self.playbook, self._program = playbook, program
        self._starting_facts: dict[str, bool] = {}
        self._position: PlayPosition | None = None
        self._calls: dict[str, PendingMove] = {}
        self.events_seen = self.calls_begun = 0
        self.unsettled: PendingMove | None = None

    @property
    def position(self) -> PlayPosition:
        if self._position is None:
            try:
                self._position = self.playbook.start(self._starting_facts)
            except IllegalMove as error:
                raise BadInput(f"{error}; give it with facts= or --fact") from None
        return self._position

    @property
    def is_between_moves(self) -> bool:
        """Whether the position has taken in every move that has begun."""
        return self.unsettled is None and not self._calls

    def doubts_after(self, failed: str) -> list[str]:
        """The facts that the call of this id left in doubt, whether it has ended or its outcome is unknown."""
        pending = self._calls.get(failed, self.unsettled)
        return pending.doubts if pending else []

    def read(self, events: Iterable[Event]) -> None:
        """Raises IllegalMove when the history has left what the proof covers."""
        events = list(events)
        start = max((index for index, event in enumerate(events) if isinstance(event, RunStarted)), default=0)
        if any(isinstance(event, CallStarted | Moved) for event in events[:start]):
            raise Refused("a coalition is proved from its starting facts, and this thread has moved on: use a new one")
        for event in events:
            self.events_seen += 1
            self._read_event(event)
            if self.unsettled is not None and not self.unsettled.doubts:
                self._apply(self.unsettled)

    def _read_event(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._starting_facts |= {name: value for name, value in event.facts.items() if isinstance(value, bool)}
            case Moved():
                self.unsettled = PendingMove(self.events_seen, event.actor, event.move, dict(event.changes))
            case CallStarted():
                self.calls_begun += 1
                self._calls[event.id] = PendingMove(self.events_seen, event.actor, event.tool, {})
            case CallEnded() if event.id in self._calls:
                call = self._calls[event.id]
                call.changes |= event.changes
                if event.ending != "cut_off":
                    call.done = event.ending == "returned"
                    self.unsettled = self._calls.pop(event.id)
            case CallEnded():
                if self.unsettled is not None:
                    self.unsettled.changes |= event.changes
            case Broadcast() | CallRestarted() | Said():
                pass
            case _:
                assert_never(event)

    def _apply(self, pending: PendingMove) -> None:
        changes = {name: bool(value) for name, value in pending.changes.items()}
        move = Move(actor=pending.actor, task=pending.task, changes=changes)
        done = pending.done or self._took_effect(pending)
        self._position = (self.playbook.advance if done else self.playbook.after_failure)(self.position, move)
        self.unsettled = None

    def _took_effect(self, failed: PendingMove) -> bool:
        """A step that failed counts as done, and is not tried again, when a person finds all its effects in place."""
        capability = capabilities_of(self._program, failed.actor)[failed.task]
        if self.playbook.hidden.intersection((*capability.changes, *capability.reveals)):
            return False
        declared = dict.fromkeys(capability.sets, True) | dict.fromkeys(capability.clears, False)
        found = {name: value for name, value in failed.changes.items() if name in declared}
        return bool(found) and all(value is declared[name] for name, value in found.items())

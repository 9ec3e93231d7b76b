"""Follows a coalition's run through its playbook, by reading the thread's stored history."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, assert_never

from cc2.compiler.model import Capability
from cc2.compiler.prover import Move
from cc2.compiler.prover.game import IllegalMove
from cc2.compiler.semantics import FactValue, capabilities_of
from cc2.errors import BadInput, Refused

from .thread import Broadcast, CallEnded, CallRestarted, CallStarted, Event, Moved, Regrouped, RunStarted, Said

if TYPE_CHECKING:
    from cc2.compiler.prover.playbook import Playbook, PlayPosition

_MOVED_ON = "a coalition is proved from its starting facts, and this thread has moved on: use a new one"


@dataclass
class PendingMove:
    """A move that has been made, and that the playbook takes once each fact that it touched is true or false."""

    number: int
    actor: str
    task: str
    changes: dict[str, FactValue]
    done: bool = True
    # The id of a member's call.
    call: str = ""
    # Whether the opposition has moved since it began, as it can while a callee is at work.
    overtaken: bool = False

    @property
    def doubts(self) -> list[str]:
        return sorted(name for name, value in self.changes.items() if not isinstance(value, bool))


class Arrival(NamedTuple):
    """A position that a run has come to, with the member's step that led there, if one did."""

    playbook: Playbook
    position: PlayPosition
    step: Capability | None = None


class CoalitionFollower:
    """A run's position in the game. `unsettled` is the last move, while it leaves a fact in doubt.

    A change of members replaces the `playbook`. `won` stays true once a coalition with no pipeline has been at its
    goal. `last_failure` is the latest step, if it failed. `arrivals` is filled only on request.
    """

    def __init__(self, playbook: Playbook, *, lists_arrivals: bool = False) -> None:
        self.playbook = playbook
        self.arrivals: list[Arrival] = []
        self.won = self._has_moved = False
        self.last_failure: PendingMove | None = None
        self._lists_arrivals = lists_arrivals
        self._revoked: set[tuple[str, str]] = set()
        self._starting_facts: dict[str, bool] = {}
        self._position: PlayPosition | None = None
        self.open_steps: dict[str, PendingMove] = {}
        # For each callee's call, the id of the member's call under which it is made.
        self._under: dict[str, str] = {}
        self.events_seen = self.calls_begun = 0
        self.unsettled: PendingMove | None = None

    @property
    def position(self) -> PlayPosition:
        if self._position is None:
            try:
                return self._arrive(self.playbook.start(self._starting_facts))
            except IllegalMove as error:
                raise BadInput(f"{error}; give it with facts= or --fact") from None
        return self._position

    @property
    def is_between_moves(self) -> bool:
        """Whether the position has taken in every move that has begun."""
        return self.unsettled is None and not self.open_steps

    def doubts_after(self, failed: str) -> list[str]:
        """The facts that the call of this id left in doubt, whether it has ended or its outcome is unknown."""
        pending = self.open_steps.get(failed, self.unsettled)
        return pending.doubts if pending else []

    def read(self, events: Iterable[Event]) -> None:
        """Raises IllegalMove when the history has left what the proof covers."""
        events = list(events)
        for event in events:
            if isinstance(event, RunStarted) and self._has_moved:
                raise Refused(_MOVED_ON)
            self._has_moved |= isinstance(event, CallStarted | Moved | Regrouped)
        for event in events:
            self.events_seen += 1
            self._read_event(event)
            if self.unsettled is not None and not self.unsettled.doubts:
                self._apply(self.unsettled)

    def changed_by(self, event: Regrouped) -> Playbook:
        """The playbook after a change of members or revocations, whose `start({})` is the present position."""
        from cc2.compiler.prover.playbook import TeamChange

        revoked = _pairs(event.revoked)
        change = TeamChange(
            join=event.join,
            leave=event.leave,
            revoke=tuple(sorted(revoked)),
            restore=tuple(sorted(self._revoked - revoked)),
            facts={name: value for name, value in event.facts.items() if value is not None},
        )
        return self.playbook.changed(self.position, change)

    def suppose_step_ended(self) -> None:
        """Takes a step that is under way to return as declared, and one that is in doubt to have changed nothing."""
        for pending in self.open_steps.values():
            with suppress(IllegalMove):
                if not pending.doubts:
                    self._apply(pending)
        self.open_steps, self.unsettled = {}, None

    def _read_event(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._starting_facts |= {name: value for name, value in event.facts.items() if isinstance(value, bool)}
                self._position, self.won, self.arrivals = None, False, []
            case Moved():
                self.unsettled = PendingMove(self.events_seen, event.actor, event.move, dict(event.changes))
                # A step whose callee is at work takes effect later, and must not bring back what this move undoes.
                for step in self.open_steps.values():
                    step.overtaken = True
                    if step.call in self._under.values():
                        step.changes |= {name: to for name, to in event.changes.items() if name in step.changes}
            case CallStarted(parent=str(parent)):
                self._under[event.id] = self._under.get(parent, parent)
                # It counts as a call, and the declared cost of the member's own has paid for it.
                self._position = self.playbook.after_other_call(self.position, event.callers[0], event.tool)
            case CallEnded() if self._under.get(event.id) in self.open_steps:
                self._add_to_step(self.open_steps[self._under[event.id]], event.changes)
            case CallStarted() if self._is_outside_the_game(event):
                self._position = self.playbook.after_other_call(self.position, event.actor, event.tool, event.cost)
            case CallStarted():
                self.calls_begun += 1
                self.open_steps[event.id] = PendingMove(self.events_seen, event.actor, event.tool, {}, call=event.id)
            case Regrouped():
                self.playbook, self._revoked = self.changed_by(event), _pairs(event.revoked)
                self._arrive(self.playbook.start({}))
            case CallEnded() if event.id in self.open_steps:
                call = self.open_steps[event.id]
                call.changes |= event.changes
                if event.ending != "cut_off":
                    call.done = event.ending == "returned"
                    self.unsettled = self.open_steps.pop(event.id)
            case CallEnded():
                if self.unsettled is not None:
                    self.unsettled.changes |= event.changes
            case Broadcast() | CallRestarted() | Said():
                pass
            case _:
                assert_never(event)

    def _add_to_step(self, step: PendingMove, changes: Mapping[str, FactValue]) -> None:
        """A callee's changes are its step's. Those that the step does not declare are of facts that no proof reads."""
        capability = self._capability(step)
        ways = {True: (*capability.sets, *capability.may_set), False: (*capability.clears, *capability.may_clear)}
        for name, value in changes.items():
            is_declared = name in ways[value] if isinstance(value, bool) else name in capability.changes
            if is_declared or name in capability.reveals:
                step.changes[name] = value

    def _apply(self, pending: PendingMove) -> None:
        changes = {name: bool(value) for name, value in pending.changes.items()}
        move = Move(actor=pending.actor, task=pending.task, changes=changes)
        done = pending.done or self._took_effect(pending)
        after = self.playbook.advance if done else self.playbook.after_failure
        position = after(self.position, move, overtaken=pending.overtaken)
        self._arrive(position, self._capability(pending) if pending.call else None)
        self.unsettled = None
        if pending.call:
            self.last_failure = None if pending.done else pending

    def _arrive(self, position: PlayPosition, step: Capability | None = None) -> PlayPosition:
        self._position = position
        self.won = self.won or (not self.playbook.coalition.compose and self.playbook.at_goal(position))
        if self._lists_arrivals:
            self.arrivals.append(Arrival(self.playbook, position, step))
        return position

    def _is_outside_the_game(self, call: CallStarted) -> bool:
        """Whether it is a member's call that is none of its tasks, and has no effect on facts."""
        book = self.playbook
        if call.actor not in book.coalition.agents or book.owners.get(call.tool) == call.actor:
            return False
        capability = capabilities_of(book.program, call.actor).get(call.tool)
        return capability is None or not (capability.changes or capability.reveals)

    def _capability(self, step: PendingMove) -> Capability:
        return capabilities_of(self.playbook.program, step.actor)[step.task]

    def _took_effect(self, failed: PendingMove) -> bool:
        """A step that failed counts as done, and is not tried again, when a person finds all its effects in place."""
        capability = self._capability(failed)
        if self.playbook.hidden.intersection((*capability.changes, *capability.reveals)):
            return False
        declared = dict.fromkeys(capability.sets, True) | dict.fromkeys(capability.clears, False)
        found = {name: value for name, value in failed.changes.items() if name in declared}
        if capability.delegates_to and found.keys() != declared.keys():
            return False
        return bool(found) and all(value is declared[name] for name, value in found.items())


def _pairs(tasks: Mapping[str, list[str]]) -> set[tuple[str, str]]:
    return {(agent, task) for agent, listed in tasks.items() for task in listed}

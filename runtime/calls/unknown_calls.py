"""The calls in a thread's history whose outcome is, or lately was, unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cc2.compiler.semantics.frames import FactValue

from ..gate.thread.events import CallEnded, CallStarted, Event, Moved, RunStarted


def could_undo(call: CallStarted, fact: str, value: FactValue) -> bool:
    """Whether the call could turn the fact away from this value."""
    return (value is not True and fact in call.could_set) or (value is not False and fact in call.could_clear)


@dataclass
class _Call:
    """`since` holds each (fact, value) that a later call or move may have brought about."""

    start: CallStarted
    open: bool
    since: set[tuple[str, bool]] = field(default_factory=set)


class UnknownCalls:
    """A settled call is kept until the next run starts, as the present run may have been told only of the doubt."""

    def __init__(self) -> None:
        self._calls: dict[str, _Call] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def advance(self, event: Event, open_calls: Mapping[str, CallStarted]) -> None:
        """`open_calls` are the thread's, before this event."""
        if isinstance(event, CallEnded) and event.id in open_calls:
            # An earlier release closed a call that timed out, and left nothing to settle.
            if event.ending in ("cut_off", "timed_out"):
                self._calls[event.id] = _Call(open_calls[event.id], open=event.ending == "cut_off")
            elif event.id in self._calls:
                self._calls[event.id].open = False
        elif isinstance(event, RunStarted):
            self._calls = {name: call for name, call in self._calls.items() if call.open}
        elif self._calls and isinstance(event, CallStarted | Moved):
            for call in self._calls.values():
                call.since |= _possible_changes(event)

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

"""What the call protocol knows of delegation: the calls above a callee, and what a delegating call comes to.

An agent in a run is named by its path from the outermost caller, such as `lead/builder`. No name holds a slash.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cc2.compiler.semantics import FactValue, as_result

from ..gate import CallEnded, CallStarted, Event, Gate, Situation, ThreadState

SEPARATOR = "/"


class DelegatingCall(NamedTuple):
    """A call under which a callee works: its step, and the agent and the tool that it is of."""

    step: str
    agent: str
    tool: str


class Callee(NamedTuple):
    """What a delegating call runs. It resumes on no other runtime or version, and has none if none could be found."""

    agent: str
    behavior: str | None = None
    runtime: str = ""
    version: str = ""


@dataclass(frozen=True, slots=True)
class Delegation:
    """One callee at work. `calls` are those above it, outermost first. `situations` has one more: its own."""

    agent: str
    calls: tuple[DelegatingCall, ...]
    situations: tuple[Situation, ...]

    @property
    def step(self) -> str:
        """The id of the call that runs it."""
        return self.calls[-1].step

    @property
    def paths(self) -> list[str]:
        """Those of its callers, and then its own."""
        names = [*(call.agent for call in self.calls), self.agent]
        return [SEPARATOR.join(names[: depth + 1]) for depth in range(len(names))]

    @property
    def path(self) -> str:
        return SEPARATOR.join((*(call.agent for call in self.calls), self.agent))


@dataclass
class _Work:
    """What a callee has done so far in one delegating call. `last` and `result` are of its own calls alone."""

    last: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    result: Any = None
    changes: dict[str, FactValue] = field(default_factory=dict)


class CalleeStates:
    """A thread's state for each agent that can be delegated to, and the work of the delegations under way."""

    def __init__(self, gates: Mapping[str, Gate], states: Mapping[str, ThreadState]) -> None:
        self._gates, self.states = gates, states
        self._work: dict[str, _Work] = {}

    @property
    def is_idle(self) -> bool:
        return not self._work

    def advance(self, event: Event, seen: Event, open_calls: Mapping[str, CallStarted]) -> None:
        """`seen` is the event without hidden facts, and `open_calls` are the thread's before it."""
        for state in self.states.values():
            state.advance(seen)
        if isinstance(event, CallEnded) and (call := open_calls.get(event.id)):
            self._work.pop(call.id, None)
            if call.parent in open_calls and call.actor in self._gates:
                self._note(call, event, open_calls)

    def _note(self, call: CallStarted, event: CallEnded, open_calls: Mapping[str, CallStarted]) -> None:
        certain = self._gates[call.actor].capability(call.tool).certain if event.ending == "returned" else {}
        for depth, outer in enumerate(_calls_above(call, open_calls)):
            work = self._work.setdefault(outer.id, _Work())
            work.changes |= {**certain, **event.changes}
            if not depth and event.ending == "returned":
                work.result = as_result(event.result)
                work.last[call.tool] = {"args": call.arguments, "result": work.result}

    def within(self, state: ThreadState, step: str) -> ThreadState:
        """The state in which a callee's steps are filled: its own results stand before any that came alongside."""
        work = self._work.get(step)
        return state.with_results(work.last, work.result) if work and work.last else state

    def changes_in(self, step: str) -> Mapping[str, FactValue]:
        """The value that the calls inside a delegating one last gave each fact, hidden ones included."""
        return self._work[step].changes if step in self._work else {}


def _calls_above(call: CallStarted, open_calls: Mapping[str, CallStarted]) -> Iterator[CallStarted]:
    while call.parent in open_calls:
        call = open_calls[call.parent or ""]
        yield call


def without_facts(start: CallStarted, facts: frozenset[str]) -> CallStarted:
    """The start of a delegating call, less the facts that are its callee's to change."""
    could_set, could_clear = (
        tuple(name for name in names if name not in facts) for names in (start.could_set, start.could_clear)
    )
    return replace(start, could_set=could_set, could_clear=could_clear)

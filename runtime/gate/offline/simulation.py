"""Threads and a clock in memory, on which a program's gates judge calls with no store and no tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cc2.compiler.model import EMIT_EVENT, Program
from cc2.compiler.semantics import build_verdict_plan, visible_tools

from ..checks import Origin
from ..gate import Gate
from ..questions import ProposedCall, Situation
from ..thread import CallStarted, Event, ThreadState
from ..verdicts import GateVerdict


class AgentGates:
    """The gate and the view of each agent of a program, made when first asked for."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._made: dict[str, tuple[Gate, frozenset[str] | None]] = {}

    def of(self, agent: str) -> Gate:
        if agent not in self._made:
            self._made[agent] = Gate(build_verdict_plan(self.program, agent)), visible_tools(self.program, agent)
        return self._made[agent][0]

    def sees(self, agent: str, tool: str) -> bool:
        self.of(agent)
        view = self._made[agent][1]
        return view is None or tool in view or tool == EMIT_EVENT


@dataclass
class _Thread:
    name: str
    user: str | None = None
    tenant: str | None = None
    events: list[Event] = field(default_factory=list)
    states: dict[str, ThreadState] = field(default_factory=dict)


class Simulation:
    """Some threads, one of which is current. `now` is the clock, in seconds since 1970, which only its user moves."""

    def __init__(self, gates: AgentGates, now: float, thread: str) -> None:
        self.gates, self.now = gates, now
        self._thread = _Thread(thread)
        self._threads = {thread: self._thread}
        self._calls = 0

    def switch(self, name: str, *, user: str | None = None, tenant: str | None = None) -> None:
        """Goes to a new thread, or back to an earlier one. A user or tenant that is None stays as it was."""
        thread = self._thread = self._threads.setdefault(name, _Thread(name))
        thread.user, thread.tenant = user or thread.user, tenant or thread.tenant

    def say(self, text: str) -> None:
        """Adds what the user wrote."""

    def record(self, event: Event) -> None:
        self._thread.events.append(event)

    def state(self, agent: str) -> ThreadState:
        thread = self._thread
        if agent not in thread.states:
            thread.states[agent] = self.gates.of(agent).state()
        state = thread.states[agent]
        for event in thread.events[state.position :]:
            state.advance(event)
        return state

    def proposed(self, tool: str, arguments: Mapping[str, Any]) -> ProposedCall:
        return ProposedCall(tool, arguments, Situation(user=self._thread.user, tenant=self._thread.tenant))

    def judge(self, agent: str, call: ProposedCall) -> GateVerdict:
        if self.gates.sees(agent, call.tool):
            return self.gates.of(agent).judge(self.state(agent), call).with_values()
        origin = Origin("tools", f"{call.tool} is not in the view of {agent}", "agent", agent)
        return GateVerdict("deny", call.tool, None, ("tools",), (origin.finding("false", "add it to `view tools:`"),))

    def started(self, agent: str, call: ProposedCall) -> CallStarted:
        """The event that charges the call, for `record`."""
        self._calls += 1
        return self.gates.of(agent).started(str(self._calls), call)

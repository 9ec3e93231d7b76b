"""Threads and a clock in memory, on which a program's gates judge calls with no store and no tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cc2.compiler.model import EMIT_EVENT, AgentPlan, Program, ScopePlan
from cc2.compiler.semantics import (
    CallIndex,
    CallLog,
    build_verdict_plan,
    caller_plan,
    indexes_of,
    microseconds,
    visible_tools,
)

from ..checks import Origin
from ..delegated import joint_verdict
from ..gate import Gate
from ..questions import ProposedCall, Situation
from ..thread import CallStarted, Event, Said, ThreadState, log_event
from ..verdicts import GateVerdict


class AgentGates:
    """The gate and the view of each agent of a program, made when first asked for."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._made: dict[str, tuple[Gate, frozenset[str] | None]] = {}
        self._over: dict[tuple[str, str], Gate] = {}

    def of(self, agent: str) -> Gate:
        if agent not in self._made:
            self._made[agent] = Gate(build_verdict_plan(self.program, agent)), visible_tools(self.program, agent)
        return self._made[agent][0]

    def over(self, caller: str, callee: str) -> Gate:
        """The gate with which a caller judges a callee's calls."""
        if (caller, callee) not in self._over:
            self._over[caller, callee] = Gate(caller_plan(self.of(caller).plan, self.of(callee).plan))
        return self._over[caller, callee]

    @cached_property
    def indexes(self) -> list[CallIndex]:
        """The indexes of all the program's selections. Any agent's call may count in another's rule."""
        holders: list[ScopePlan | AgentPlan] = [*self.program.scopes.values(), *self.program.agents.values()]
        behaviors = [behavior for agent in self.program.agents.values() for behavior in agent.behaviors.values()]
        clauses = [clause for each in (*holders, *behaviors) for clause in (*each.clauses, *each.observed)]
        guards = [capability.requires for holder in holders for capability in holder.capabilities.values()]
        return indexes_of([*(clause.condition for clause in clauses), *guards])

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
    states: dict[tuple[str, bool], ThreadState] = field(default_factory=dict)


class Simulation:
    """Some threads, one of which is current. `now` is the clock, in seconds since 1970, which only its user moves."""

    def __init__(self, gates: AgentGates, now: float, thread: str) -> None:
        self.gates, self.now = gates, now
        self._thread = _Thread(thread)
        self._threads = {thread: self._thread}
        self._calls = 0
        self._log = CallLog(gates.indexes, agents={name: each.scope for name, each in gates.program.agents.items()})

    def switch(self, name: str, *, user: str | None = None, tenant: str | None = None) -> None:
        """Goes to a new thread, or back to an earlier one. A user or tenant that is None stays as it was."""
        thread = self._thread = self._threads.setdefault(name, _Thread(name))
        thread.user, thread.tenant = user or thread.user, tenant or thread.tenant

    def say(self, text: str) -> None:
        """Adds what the user wrote."""
        self.record(Said(text=text))

    def forget_thread(self) -> None:
        """Drops the current thread, but for what other threads can read of it. Switch to another before going on."""
        del self._threads[self._thread.name]
        self._log.forget(self._thread.name)

    def record(self, event: Event) -> None:
        self._thread.events.append(event)
        log_event(self._log, self._thread.name, event)

    def state(self, agent: str, *, callee: bool = False) -> ThreadState:
        thread = self._thread
        if (agent, callee) not in thread.states:
            thread.states[agent, callee] = self.gates.of(agent).state(thread=thread.name, past=self._log, callee=callee)
        state = thread.states[agent, callee]
        for event in thread.events[state.position :]:
            state.advance(event)
        return state

    def proposed(self, tool: str, arguments: Mapping[str, Any]) -> ProposedCall:
        return ProposedCall(
            tool, arguments, Situation(user=self._thread.user, tenant=self._thread.tenant, now=self.now)
        )

    def judge(self, agent: str, call: ProposedCall, callers: Sequence[str] = ()) -> GateVerdict:
        """`callers` are the agents that have delegated to this one, outermost first."""
        # Recorded conversations come in any order, and a later one cannot have counted against an earlier.
        self._log.until = microseconds(self.now)
        if self.gates.sees(agent, call.tool):
            own = self.gates.of(agent).judge(self.state(agent, callee=bool(callers)), call)
            above = [
                self.gates.over(caller, agent).judge(self.state(caller, callee=depth > 0), call)
                for depth, caller in enumerate(callers)
            ]
            return joint_verdict(own, above).with_values()
        origin = Origin("tools", f"{call.tool} is not in the view of {agent}", "agent", agent)
        return GateVerdict("deny", call.tool, None, ("tools",), (origin.finding("false", "add it to `view tools:`"),))

    def started(self, agent: str, call: ProposedCall, callers: Sequence[str] = ()) -> CallStarted:
        """The event that charges the call, for `record`."""
        self._calls += 1
        event = self.gates.of(agent).started(str(self._calls), call)
        return replace(event, callers=tuple(callers)) if callers else event

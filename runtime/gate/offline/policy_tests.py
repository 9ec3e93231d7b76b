"""Runs a program's `test` blocks through the gate, with no tool executed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from cc2.compiler.model import EMIT_EVENT, ExpectCall, ExpectCoalition, Given, PolicyTest, Program
from cc2.compiler.prover import Proof
from cc2.compiler.semantics import build_verdict_plan, show_call, visible_tools
from cc2.compiler.source import Span

from ..gate import Gate
from ..questions import ProposedCall, Situation
from ..steps import step_arguments
from ..thread import CallEnded, Event, RunStarted, ThreadState
from ..verdicts import GateVerdict


@dataclass(frozen=True, slots=True)
class FailedExpectation:
    """An `expect` line that did not hold. `reasons` holds the deciding rules, or the failed gates of a coalition."""

    span: Span | None
    expected: str
    got: str
    message: str
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class TestResult:
    """The result of one `test` block, which passed if it has no failures."""

    test: PolicyTest
    failures: tuple[FailedExpectation, ...]


def run_tests(program: Program, proofs: Mapping[str, Proof]) -> list[TestResult]:
    asked = {line.agent for test in program.tests for line in test.lines if isinstance(line, ExpectCall)}
    gates = {agent: Gate(build_verdict_plan(program, agent)) for agent in asked}
    in_order = sorted(program.tests, key=lambda test: test.span or Span("", 0))
    return [TestResult(test, tuple(_TestThread(program, gates).failures(test, proofs))) for test in in_order]


class _TestThread:
    """Runs the lines of one test, which share a thread."""

    def __init__(self, program: Program, gates: Mapping[str, Gate]) -> None:
        self._program, self._gates = program, gates
        self._events: list[Event] = []
        self._states: dict[str, ThreadState] = {}

    def failures(self, test: PolicyTest, proofs: Mapping[str, Proof]) -> Iterator[FailedExpectation]:
        for line in test.lines:
            if isinstance(line, Given):
                # Unlike a run's starting facts, these override what calls did, as a person's answer does.
                self._events += [RunStarted(), CallEnded(id="given", ending="raised", changes=line.facts)]
            elif isinstance(line, ExpectCall):
                yield from self._call(line)
            else:
                yield from _coalition(line, proofs[line.coalition])

    def _call(self, line: ExpectCall) -> Iterator[FailedExpectation]:
        gate, state = self._gates[line.agent], self._state(line.agent)
        call = ProposedCall(line.call.tool, step_arguments(state, line.call.arguments, Situation()))
        if self._visible(line.agent, call.tool):
            verdict = gate.judge(state, call)
            got, reasons = verdict.outcome, _reasons(verdict)
        else:
            got, reasons = "deny", (f"{call.tool} is not in the view of {line.agent}",)
        if got == "allow":
            # No tool runs to report a `may_` fact, so each keeps its value.
            started, capability = gate.started(str(len(self._events)), call), gate.capability(call.tool)
            self._events.append(replace(started, could_set=capability.sets, could_clear=capability.clears))
            self._events.append(CallEnded(id=started.id, changes=capability.certain))
        if got != line.outcome:
            message = f"expected :{line.outcome} for {show_call(line.call)}, and got :{got}"
            yield FailedExpectation(line.span, line.outcome, got, message, reasons)

    def _state(self, agent: str) -> ThreadState:
        if agent not in self._states:
            self._states[agent] = self._gates[agent].state()
        state = self._states[agent]
        for event in self._events[state.position :]:
            state.advance(event)
        return state

    def _visible(self, name: str, tool: str) -> bool:
        view = visible_tools(self._program, name)
        return view is None or tool in view or tool == EMIT_EVENT


def _reasons(verdict: GateVerdict) -> tuple[str, ...]:
    return tuple(map(str, verdict.deciding)) or ("the call passes every rule",)


def _coalition(line: ExpectCoalition, proof: Proof) -> Iterator[FailedExpectation]:
    words = {True: "admissible", False: "inadmissible"}
    undecided = any(gate.status == "undecided" for gate in proof.gates) and not proof.failed
    expected, got = words[line.admissible], "undecided" if undecided else words[proof.admissible]
    if got != expected:
        reasons = (f"{gate.gate}: {gate.reason}" for gate in proof.gates if gate.status in ("failed", "undecided"))
        message = f"expected {line.coalition} to be {expected}, and it is {got}"
        yield FailedExpectation(line.span, expected, got, message, tuple(reasons) or ("every gate passes",))

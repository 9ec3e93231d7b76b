"""Runs a program's `test` blocks through the gate, with no tool executed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, assert_never

from cc2.compiler.analysis import FIRST_THREAD, START
from cc2.compiler.model import (
    ExpectCall,
    ExpectCoalition,
    ExpectNever,
    Given,
    PolicyTest,
    Program,
    Say,
    SetClock,
    SwitchThread,
    TestLine,
    Wait,
)
from cc2.compiler.prover import Proof
from cc2.compiler.semantics import show, show_call
from cc2.compiler.source import Span

from ..evidence import collect_evidence
from ..questions import ProposedCall, Situation
from ..steps import step_arguments, step_value
from ..thread import BadReport, CallEnded, Outcome, RunStarted
from ..verdicts import GateVerdict
from .simulation import AgentGates, Simulation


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
    """The result of one `test` block, which passed if it has no failures. `verdicts` has each one with its agent."""

    test: PolicyTest
    failures: tuple[FailedExpectation, ...]
    verdicts: tuple[tuple[str, GateVerdict], ...] = ()


@dataclass(frozen=True, slots=True)
class TriedCall:
    """The verdict on a test's last line, with the evidence that a certificate would keep of it."""

    verdict: GateVerdict
    evidence: Mapping[str, Any]
    earlier_failures: tuple[FailedExpectation, ...]


def run_tests(program: Program, proofs: Mapping[str, Proof]) -> list[TestResult]:
    gates = AgentGates(program)
    in_order = sorted(program.tests, key=lambda test: test.span or Span("", 0))
    return [_TestRun(gates, proofs).result(test) for test in in_order]


def try_last_call(program: Program, proofs: Mapping[str, Proof], test: PolicyTest) -> TriedCall:
    """Runs a test that ends in a call, whatever outcome that line expects."""
    *earlier, last = test.lines
    assert isinstance(last, ExpectCall)
    run = _TestRun(AgentGates(program), proofs)
    failures = run.result(replace(test, lines=tuple(earlier))).failures
    return TriedCall(*run.judged(last), failures)


class _TestRun:
    """Runs the lines of one test, which share a clock and their threads."""

    def __init__(self, gates: AgentGates, proofs: Mapping[str, Proof]) -> None:
        self._gates, self._proofs = gates, proofs
        self._world = Simulation(gates, START, FIRST_THREAD)
        self._verdicts: list[tuple[str, GateVerdict]] = []

    def result(self, test: PolicyTest) -> TestResult:
        failures = tuple(failure for line in test.lines for failure in self._run(line))
        return TestResult(test, failures, tuple(self._verdicts))

    def judged(self, line: ExpectCall) -> tuple[GateVerdict, dict[str, Any]]:
        world, call = self._world, self._proposed(line)
        verdict = world.judge(line.agent, call, line.callers)
        return verdict, collect_evidence(self._gates.of(line.agent), world.state(line.agent), call, verdict=verdict)

    def _run(self, line: TestLine) -> Iterator[FailedExpectation]:
        world = self._world
        match line:
            case Given():
                # Unlike a run's starting facts, these override what calls did, as a person's answer does.
                world.record(RunStarted())
                world.record(CallEnded(id="given", ending="raised", changes=line.facts))
            case SetClock():
                world.now = line.time
            case Wait():
                world.now += line.seconds
            case SwitchThread():
                world.switch(line.name, user=line.user, tenant=line.tenant)
            case Say():
                world.say(line.text)
            case ExpectCall():
                yield from self._call(line)
            case ExpectNever():
                yield from _never(line, self._gates.program)
            case ExpectCoalition():
                yield from _coalition(line, self._proofs[line.coalition])
            case _:
                assert_never(line)

    def _proposed(self, line: ExpectCall) -> ProposedCall:
        world = self._world
        return world.proposed(line.call.tool, step_arguments(world.state(line.agent), line.call.arguments, Situation()))

    def _call(self, line: ExpectCall) -> Iterator[FailedExpectation]:
        call = self._proposed(line)
        verdict = self._world.judge(line.agent, call, line.callers)
        self._verdicts += ((agent, verdict) for agent in (line.agent, *line.callers))
        if (got := verdict.outcome) != line.outcome:
            message = f"expected :{line.outcome} for {show_call(line.call)}, and got :{got}"
            yield FailedExpectation(line.span, line.outcome, got, message, _reasons(verdict))
        if got == "allow":
            try:
                self._make(line, call)
            except BadReport as error:
                yield FailedExpectation(line.span, line.outcome, "bad report", str(error))

    def _make(self, line: ExpectCall, call: ProposedCall) -> None:
        """Records the call as returned. A `may_` fact that the line does not report keeps its value."""
        world, gate = self._world, self._gates.of(line.agent)
        value = None if line.returns is None else step_value(world.state(line.agent), line.returns, Situation())
        started = world.started(line.agent, call, line.callers)
        ended = gate.returned(started, Outcome(value, facts=line.reports))
        changed = {*gate.capability(call.tool).certain, *line.reports}
        could_set, could_clear = (
            tuple(name for name in names if name in changed) for names in (started.could_set, started.could_clear)
        )
        world.record(replace(started, could_set=could_set, could_clear=could_clear))
        world.record(replace(ended, changes={name: ended.changes[name] for name in changed}))


def _reasons(verdict: GateVerdict) -> tuple[str, ...]:
    return tuple(map(str, verdict.deciding)) or ("the call passes every rule",)


def _never(line: ExpectNever, program: Program) -> Iterator[FailedExpectation]:
    from .never import check_never

    if unproved := check_never(program, line):
        found = "these calls end in one:" if unproved.outcome == "refuted" else "that is undecided"
        message = (
            f"expected {line.agent} never to be allowed a call with `{show(line.condition, by_rule=True)}`, and {found}"
        )
        yield FailedExpectation(line.span, "never", unproved.outcome, message, unproved.lines)


def _coalition(line: ExpectCoalition, proof: Proof) -> Iterator[FailedExpectation]:
    words = {True: "admissible", False: "inadmissible"}
    undecided = any(gate.status == "undecided" for gate in proof.gates) and not proof.failed
    expected, got = words[line.admissible], "undecided" if undecided else words[proof.admissible]
    if got != expected:
        reasons = (f"{gate.gate}: {gate.reason}" for gate in proof.gates if gate.status in ("failed", "undecided"))
        message = f"expected {line.coalition} to be {expected}, and it is {got}"
        yield FailedExpectation(line.span, expected, got, message, tuple(reasons) or ("every gate passes",))

"""Decides an `expect :never` line. The solver proves it, or proposes calls that the real gates then confirm."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from cc2.compiler.analysis import FIRST_THREAD, MAX_REFUTING_CALLS, START, Undecided
from cc2.compiler.analysis.never import LABEL, NeverClaim, RefutingStep, is_proved, refutations
from cc2.compiler.model import ExpectNever, Program
from cc2.compiler.semantics import reads_of, show_atom, show_concrete_call, show_value

from ..questions import ProposedCall, Situation
from ..thread import BadReport, Moved, Outcome, RunStarted
from .simulation import AgentGates, Simulation

_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


class Unproved(NamedTuple):
    """Why a claim does not pass. For one that is refuted, `lines` are the calls, written as the lines of a test."""

    outcome: Literal["refuted", "undecided"]
    lines: tuple[str, ...]


def check_never(program: Program, line: ExpectNever) -> Unproved | None:
    """None if the claim is proved."""
    claim = NeverClaim(program, line.agent, line.condition)
    if not (open_calls := [final for final in claim.final_calls if not is_proved(claim, final)]):
        return None
    why = f"no proof was found, and no run of up to {MAX_REFUTING_CALLS} steps that refutes it"
    try:
        gates = AgentGates(claim.probe)
        for steps in refutations(claim, open_calls):
            if (outcomes := _confirmed(gates, steps)) is not None:
                return Unproved("refuted", (*_as_test(steps, outcomes), *_advice(gates, line, steps[-1])))
    except Undecided as limit:
        why = f"no proof was found, and in looking for calls that refute it {limit}"
    return Unproved("undecided", (f"for {', '.join(final.tool for final in open_calls)}, {why}",))


def _confirmed(gates: AgentGates, steps: Sequence[RefutingStep]) -> list[str] | None:
    """The outcome of each step, if none is denied, and the last is allowed though the claim's condition holds of it."""
    world, outcomes = Simulation(gates, START, FIRST_THREAD), []
    holds = False
    for step in steps:
        world.switch(step.thread)
        world.now = step.at
        for text in step.said:
            world.say(text)
        if step.tool is None:
            moved = step.move and Moved(actor=step.agent, move=step.move, changes=step.facts)
            world.record(moved or RunStarted(facts=step.facts))
            outcomes.append("allow")
            continue
        world.record(RunStarted())
        gate, call = gates.of(step.agent), ProposedCall(step.tool, step.arguments, Situation(now=step.at, **step.host))
        verdict = world.judge(step.agent, call, step.callers)
        if verdict.outcome == "deny":
            return None
        holds = any(each.label == LABEL and each.status == "true" for each in verdict.findings)
        outcomes.append("escalate" if any(each.label != LABEL for each in verdict.findings) else "allow")
        world.record(started := world.started(step.agent, call, step.callers))
        reports = {name: value for name, value in step.facts.items() if value is not None}
        try:
            ended = gate.returned(started, Outcome(step.returns, facts=reports))
        except BadReport:
            return None
        world.record(gate.failed(world.state(step.agent), started) if step.raises else ended)
    return outcomes if holds and outcomes[-1] == "allow" else None


def _as_test(steps: Sequence[RefutingStep], outcomes: Sequence[str]) -> Iterator[str]:
    now: float = START
    thread, hosts = FIRST_THREAD, {step.thread: step.host for step in steps if step.host}
    for index, (step, outcome) in enumerate(zip(steps, outcomes, strict=True)):
        whose = {key: value for key, value in hosts.pop(step.thread, {}).items() if key != "input"}
        if step.at != now:
            time = datetime.fromtimestamp(step.at, UTC).isoformat().replace("+00:00", "Z")
            yield f"wait {_duration(step.at - now)}" if index else f'at "{time}"'
        if step.thread != thread or whose:
            yield ", ".join([f"thread {show_value(step.thread)}", *_options(whose)])
        now, thread = step.at, step.thread
        yield from (f"say {show_value(text)}" for text in step.said)
        facts = ", ".join(_options(step.facts))
        if step.tool is None:
            move = f"  # {step.move} by the environment {step.agent}" if step.move else ""
            yield from [f"given {facts}{move}"] if facts else []
            continue
        parts = [f"expect :{outcome}", show_atom(step.agent), show_concrete_call(step.tool, step.arguments)]
        parts += [f"for: [{', '.join(map(show_atom, step.callers))}]"] * bool(step.callers)
        notes = ["a person approves"] * (outcome == "escalate") + ["the tool raises"] * step.raises
        notes += [f"input is {show_value(step.host['input'])}"] if "input" in step.host else []
        if not step.raises:
            parts += _options({"returns": step.returns}) + [f"reports: [{facts}]"] * bool(facts)
        yield ", ".join(parts) + (f"  # {', '.join(notes)}" if notes else "")


def _options(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {show_value(value)}" for key, value in values.items() if value is not None]


def _duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds % each[1] == 0), ("seconds", 1))
    return f"{unit}({show_value(round(seconds / size, 6))})"


def _advice(gates: AgentGates, line: ExpectNever, last: RefutingStep) -> Iterator[str]:
    declared = gates.of(last.agent).capability(last.tool or "").args
    reads = reads_of(line.condition)
    if declared is not None and not any(read.source == "calling" for read in reads):
        for name in sorted({read.path[0] for read in reads if read.source == "args" and read.path} - declared.keys())[
            :1
        ]:
            yield f"# {last.tool} declares no {name}; to speak of one tool, begin with `calling(:tool) and`"

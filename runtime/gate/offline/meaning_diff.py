"""Diffs of meaning. The solver proposes each example, and the real gates of both revisions confirm it."""

from collections.abc import Collection
from dataclasses import replace

from cc2.compiler.analysis import FIRST_THREAD, CallHistory, Witness, WitnessStep
from cc2.compiler.analysis.diff import (
    SEVERITIES,
    AgentVersion,
    Comparison,
    DecisionPoint,
    PeerCall,
    PeerStep,
    ProgramDiff,
    VerdictComparer,
    compare_agent,
)
from cc2.compiler.model import ROOT_SCOPE, TRUE, Capability, Program
from cc2.compiler.prover.strategy_diff import StrategyDiff
from cc2.compiler.semantics import VerdictPlan

from ..gate import Gate
from ..questions import Deliberation, EndOfRun, ProposedCall, Situation
from ..thread import Moved, Outcome, RunStarted, ThreadState, log_event


def compare_programs(old: Program, new: Program) -> ProgramDiff:
    """The comparison behind every command and page."""
    return ProgramDiff(old, new, _verdicts(), StrategyDiff)


def compare(
    old: VerdictPlan,
    new: VerdictPlan,
    *,
    old_tools: Collection[str] | None = None,
    new_tools: Collection[str] | None = None,
) -> Comparison:
    """Two plans of an agent that is alone on its threads. The tools are those that its views show, or None for all."""
    views = [None if tools is None else frozenset(tools) for tools in (old_tools, new_tools)]
    return compare_agent(AgentVersion(old, views[0]), AgentVersion(new, views[1]), _verdicts())


def _verdicts() -> VerdictComparer:
    return VerdictComparer(judge=outcome_after)


def outcome_after(version: AgentVersion, point: DecisionPoint, witness: Witness) -> str:
    """What this version's gate answers after the witness's steps."""
    if point.tool is not None and not version.sees(point.tool):
        return "deny"
    gate, (start, *steps) = Gate(version.plan), witness.steps
    behavior = point.behavior if point.behavior in version.plan.behaviors else None
    situation, log = (
        Situation(behavior=behavior, now=start.earlier.now, **start.host),
        start.earlier.call_log(version.expressions(), _path(version)),
    )
    state = gate.state([RunStarted(facts=start.facts)], coalition=version.coalition, thread=FIRST_THREAD, past=log)
    _load_history(state, start.earlier)
    for index, step in enumerate(steps[:-1] if point.tool else steps):
        if step.tool is None:
            state.advance(Moved(actor="", move="", changes=step.facts))
        else:
            caller = _peer_gate(version, PeerCall(step.actor, step.tool)) if isinstance(step, PeerStep) else gate
            call = caller.started(str(index), ProposedCall(step.tool, step.arguments, situation))
            for event in (call, caller.returned(call, _reported(caller.capability(step.tool), step))):
                log_event(log, FIRST_THREAD, event)
                state.advance(event)
    if point.tool is not None:
        return gate.judge(state, ProposedCall(point.tool, steps[-1].arguments, situation)).outcome
    if point.ends:
        return gate.judge(state, EndOfRun(situation)).outcome
    outcomes = (gate.judge(state, Deliberation(step, situation)).outcome for step in point.pauses(version))
    return max(outcomes, key=SEVERITIES.index, default="allow")


def _path(version: AgentVersion) -> str:
    """A path for the agent that is within each scope whose rules bind it."""
    scopes = (scope for rule in version.rules(None) if rule.audience for scope in rule.audience.scopes)
    return max(scopes, key=len, default=ROOT_SCOPE)


def _peer_gate(version: AgentVersion, call: PeerCall) -> Gate:
    capability = replace(version.peers[call], requires=TRUE)
    return Gate(VerdictPlan(agent=call.actor, revision="", capabilities={call.tool: capability}))


def _load_history(state: ThreadState, earlier: CallHistory) -> None:
    state.tally = earlier.tally()
    state.shared = state.tally if state.coalition is None and not earlier.by_others else state.tally.copy()
    for tool, (calls, cost) in earlier.by_others.items():
        state.shared.calls[tool] = state.shared.calls.get(tool, 0) + calls
        state.shared.spent[tool] = state.shared.spent.get(tool, 0) + cost
    state.last, state.result, state.confidence = dict(earlier.last), earlier.result, earlier.confidence


def _reported(capability: Capability, step: WitnessStep) -> Outcome:
    facts = {
        name: bool(value)
        for name, value in step.facts.items()
        if name in (capability.may_set if value else capability.may_clear)
    }
    return Outcome(step.returns, facts=facts)

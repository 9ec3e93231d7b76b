"""Diffs of meaning. The solver proposes each example, and the real gates of both revisions confirm it."""

from collections.abc import Collection
from dataclasses import replace

from cc2.compiler.meaning.comparison import Comparison, compare_sides
from cc2.compiler.meaning.direction import SEVERITIES
from cc2.compiler.meaning.sides import Question, Side, tool_view
from cc2.compiler.meaning.witnesses import Earlier, Moment, Witness
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Clause, Program
from cc2.compiler.model.verdict_plan import Rule, VerdictPlan, scopes_along

from .coalitions import plan_for
from .floors import evaluate, tally_of
from .gate import Gate
from .history import Moved, Outcome, RunStarted
from .questions import Deliberation, EndOfRun, ProposedCall, Situation
from .state import ThreadState

__all__ = ["compare", "compare_coalitions", "tool_view"]

_COALITION_PARTS = {
    "compose": "pipeline",
    "claims": "owners",
    "against": "opposition",
    "common_knowledge": "common knowledge",
}


def compare(
    old: VerdictPlan,
    new: VerdictPlan,
    *,
    old_tools: Collection[str] | None = None,
    new_tools: Collection[str] | None = None,
) -> Comparison:
    """`old_tools` and `new_tools` are what each revision's views leave visible, or None for every tool."""
    views = [None if tools is None else frozenset(tools) for tools in (old_tools, new_tools)]
    return compare_sides([(Side(old, views[0]), Side(new, views[1]))], judge=outcome_after, evaluate=evaluate)


def compare_coalitions(old: Program, new: Program, name: str) -> Comparison:
    """Compares what each member may do in the coalition's runs, and when such a run may end."""
    before, after = old.coalitions[name], new.coalitions[name]
    pairs = [_pair(old, new, name, agent) for agent in sorted({*before.agents, *after.agents})]
    comparison = compare_sides(pairs, judge=outcome_after, evaluate=evaluate)
    changed = (what for part, what in _COALITION_PARTS.items() if getattr(before, part) != getattr(after, part))
    return replace(comparison, notes=(*comparison.notes, *(f"the {what} of {name} changed" for what in changed)))


def _pair(old: Program, new: Program, name: str, agent: str) -> tuple[Side, Side]:
    """Where the agent is not a member, it may call nothing."""
    sides = [_member(each, name, agent) for each in (old, new) if agent in each.coalitions[name].agents]
    absent = replace(sides[0], view=frozenset())
    if agent not in old.coalitions[name].agents:
        return absent, sides[0]
    return sides[0], sides[1] if len(sides) > 1 else absent


def _member(program: Program, name: str, agent: str) -> Side:
    coalition = program.coalitions[name]
    # To ask more of a run before it may end is to be stricter, so the goal is compared as a floor.
    goal = Clause(kind="floor", condition=ex.Eventually(coalition.ensure.condition))
    plan, declared = plan_for(program, agent, coalition=name), program.agents[agent]
    facts = {fact: program.facts[fact] for fact in sorted(ex.facts_in(goal.condition).union(plan.facts))}
    facts |= {fact: replace(facts[fact], known_to=None) for fact in coalition.broadcast if fact in facts}
    visible = tool_view(declared, scopes_along(program, declared.scope))
    return Side(
        replace(plan, rules=(*plan.rules, Rule(clause=goal, holder_kind="coalition", holder=name)), facts=facts),
        visible,
        name,
    )


def outcome_after(side: Side, question: Question, witness: Witness) -> str:
    """What this side's gate answers after the witness's steps."""
    if question.tool is not None and not side.sees(question.tool):
        return "deny"
    gate, (start, *steps) = Gate(side.plan), witness.moments
    situation = Situation(
        behavior=question.behavior if question.behavior in side.plan.behaviors else None, **start.host
    )
    state = gate.state([RunStarted(facts=start.facts)], coalition=side.coalition)
    _recall(state, start.earlier)
    for index, moment in enumerate(steps[:-1] if question.tool else steps):
        if moment.tool is None:
            state.advance(Moved(actor="", move="", changes=moment.facts))
        else:
            state.advance(call := gate.started(str(index), ProposedCall(moment.tool, moment.arguments, situation)))
            state.advance(gate.returned(call, _reported(gate.capability(moment.tool), moment)))
    if question.tool is not None:
        return gate.judge(state, ProposedCall(question.tool, steps[-1].arguments, situation)).outcome
    if question.ends:
        return gate.judge(state, EndOfRun(situation)).outcome
    outcomes = (gate.judge(state, Deliberation(step, situation)).outcome for step in question.pauses(side))
    return max(outcomes, key=SEVERITIES.index, default="allow")


def _recall(state: ThreadState, earlier: Earlier) -> None:
    state.tally = tally_of(earlier)
    state.shared = state.tally if state.coalition is None and not earlier.by_others else state.tally.copy()
    for tool, (calls, cost) in earlier.by_others.items():
        state.shared.calls[tool] = state.shared.calls.get(tool, 0) + calls
        state.shared.spent[tool] = state.shared.spent.get(tool, 0) + cost
    state.last, state.result, state.confidence = dict(earlier.last), earlier.result, earlier.confidence


def _reported(capability: Capability, moment: Moment) -> Outcome:
    facts = {
        name: bool(value)
        for name, value in moment.facts.items()
        if name in (capability.may_set if value else capability.may_clear)
    }
    return Outcome(moment.returns, facts=facts)

"""Evaluates a behavior's steps: the values of their arguments, and which option of a `choose` to take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cc2.arith.govern import Option, Requirement, govern
from cc2.compiler.model import Pipeline, Step
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Frame, Rule, condition, fault_of, plain, reader, show_pipeline, unpack, value_at

from .checks import Origin, for_audience
from .gate import Gate, frame_for
from .questions import ProposedCall, Situation
from .thread import ThreadState
from .verdicts import GateVerdict

_SCORE_PLACES = 9


@dataclass(frozen=True, slots=True)
class RankedOptions:
    """The result of ranking a `choose`. `index` is None when every option is denied. A denied option has no score."""

    index: int | None
    verdicts: tuple[GateVerdict, ...]
    scores: tuple[float | None, ...]


def step_arguments(state: ThreadState, written: Mapping[str, ex.Expression], situation: Situation) -> dict[str, Any]:
    """The values of a step's arguments, or of an event's fields. One that is missing is left out, and `nil` is kept."""
    values = {name: step_value(state, node, situation) for name, node in written.items()}
    return {name: value for name, value in values.items() if value is not None or written[name] == ex.Nil()}


def step_value(state: ThreadState, node: ex.Expression, situation: Situation) -> Any:
    return _value(node, frame_for(state.for_judging(), situation))


def _value(node: ex.Expression, frame: Frame) -> Any:
    """As the evaluator gives it, except that a part of the input is passed on as the host gave it."""
    if isinstance(node, ex.ListOf):
        return [_value(item, frame) for item in node.items]
    if isinstance(node, ex.MapOf):
        return {key: _value(item, frame) for key, item in zip(node.keys, node.items, strict=True)}
    if isinstance(node, ex.Field) and node.root == "input":
        return value_at(frame.input, node.keys)
    return _as_json(reader(node)(frame))


def _as_json(value: Any) -> Any:
    """A computed value for a tool: a fraction becomes the nearest float, and what is withheld nil."""
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return float(value) if isinstance(value, Fraction) else plain(value)


def infeasible(gate: Gate, step: Step, behavior: str | None) -> GateVerdict | None:
    """The denial of a pipeline that is infeasible, none of whose calls may be made. None for any other step."""
    if not isinstance(step, Pipeline):
        return None
    if (fault := fault_of(step, gate.plan.capabilities, (rule.clause for rule in gate.rules(behavior)))) is None:
        return None
    origin = Origin("pipeline", show_pipeline(step), "behavior", behavior or "", step.span)
    return GateVerdict("deny", "the pipeline", None, ("pipeline",), (origin.finding("false", fault),))


def choose(
    gate: Gate, state: ThreadState, options: Sequence[Sequence[ProposedCall]], *, written: Sequence[Step] = ()
) -> RankedOptions:
    """Ranks the options of a `choose`, each given as its calls in order, and in `written` as the plan has it.

    An option is out if its pipeline is infeasible, its first call is denied, or a budget cannot pay for all its calls.
    """
    state = state.for_judging()
    behavior = next((call.situation.behavior for calls in options for call in calls), None)
    denials = {index: infeasible(gate, step, behavior) for index, step in enumerate(written)}
    verdicts = [denials.get(index) or _feasibility(gate, state, calls) for index, calls in enumerate(options)]
    feasible = {index: options[index] for index, verdict in enumerate(verdicts) if verdict.outcome != "deny"}
    scores = dict.fromkeys(feasible, 0.0)
    for rule in gate.rules(behavior):
        if rule.clause.kind in ("prefer", "soft"):
            for index, score in _preference_scores(gate, state, rule, feasible).items():
                scores[index] += rule.clause.weight * score
    # Rounded, so that noise in the last digit cannot break a tie.
    scores = {index: round(score, _SCORE_PLACES) for index, score in scores.items()}
    best = govern([Option(str(index), utility=score) for index, score in scores.items()], Requirement(), ()).decision
    return RankedOptions(
        None if best is None else int(best.id), tuple(verdicts), tuple(map(scores.get, range(len(options))))
    )


def _feasibility(gate: Gate, state: ThreadState, calls: Sequence[ProposedCall]) -> GateVerdict:
    if not calls:
        return GateVerdict("allow", "id", None)
    verdict = gate.judge(state, calls[0])
    if verdict.outcome == "deny":
        return verdict
    checks = [gate.checks(call.tool, call.situation.behavior) for call in calls]
    charges = [(call.tool, each.cost) for call, each in zip(calls, checks, strict=True)]
    budgets = {budget.origin: budget for each in checks for budget in each.budgets}
    found = tuple(filter(None, (budget.overdraft(state.frame(), charges) for budget in budgets.values())))
    return verdict._replace(outcome="deny", findings=found) if found else verdict


def _preference_scores(
    gate: Gate, state: ThreadState, rule: Rule, options: Mapping[int, Sequence[ProposedCall]]
) -> dict[int, float]:
    clause = rule.clause
    covered = {index: [call for call in calls if clause.covers(call.tool)] for index, calls in options.items()}
    if isinstance(clause.condition, ex.Application) and (score := unpack(clause.condition)[0].score):
        scored = (index for index in options if covered[index] or clause.on is None)
        raw = {index: score([gate.capability(call.tool) for call in options[index]]) for index in scored}
        low, high = min(raw.values(), default=0), max(raw.values(), default=0)
        return {index: float((value - low) / (high - low)) if high > low else 1 for index, value in raw.items()}
    holds = condition(clause.condition)
    firsts = {index: calls[0] for index, calls in covered.items() if calls}
    frames = {index: gate.call_frame(state, call, gate.checks(call.tool, None)) for index, call in firsts.items()}
    return {index: holds(for_audience(frame, rule.audience)) is True for index, frame in frames.items()}

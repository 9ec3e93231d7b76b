"""Steps at which a new denial does not end the run, but makes it take another call."""

from collections.abc import Iterator
from dataclasses import replace

from ..meaning.comparison import Comparison, Verdicts
from ..meaning.invariants import remembers
from ..meaning.sides import Side
from ..model import expressions as ex
from ..model.plans import Choose, Pipeline
from ..proofs.operators import fault_of
from .behaviors import binding_clauses, calls_in


def rerouted(old: Side, new: Side, verdicts: Verdicts) -> Iterator[Comparison]:
    """The sides must have the same behaviors, with the same steps."""
    forks = [(name, tool, then) for name in new.plan.behaviors for tool, then in _forks(old, name)]
    denied = verdicts.not_ruled_out(_denials(new), _denials(old)) if forks else set()
    for name, tool, then in forks:
        if not denied.isdisjoint({(name, tool), (None, tool)}):
            yield _doubt(f"{tool} may be newly denied in behavior {name}, which then {then}")
    for name, behavior in new.plan.behaviors.items():
        for option in (one for step in behavior.steps if isinstance(step, Choose) for one in step.options):
            if isinstance(option, Pipeline):
                was, now = (
                    fault_of(option, side.plan.capabilities, binding_clauses(side, name)) for side in (old, new)
                )
                if now and not was:
                    yield _doubt(f"an option of a `choose` in behavior {name} is infeasible, so another is taken")


def _doubt(reason: str) -> Comparison:
    return Comparison(doubts=(("looser", reason),))


def _forks(side: Side, name: str) -> Iterator[tuple[str, str]]:
    behavior = side.plan.behaviors[name]
    ranked = any(clause.kind in ("prefer", "soft") for clause in binding_clauses(side, name))
    for step in behavior.steps:
        if isinstance(step, Choose) and len(step.options) > 1:
            # With no preference, the last option is taken only when there is no other.
            for call in calls_in(step.options if ranked else step.options[:-1]):
                yield call.tool, "takes another option of its `choose`"
    for stage in (stage for pipeline in behavior.pipelines for stage in pipeline.stages if len(stage) > 1):
        for call in stage:
            if _can_stop_a_later_call(side, call.tool):
                yield call.tool, "makes the other calls of its stage first"


def _can_stop_a_later_call(side: Side, tool: str) -> bool:
    if any(each.kind == "budget" or (each.kind in ("floor", "shield") and remembers(each)) for each in side.clauses):
        return True
    if not side.reads.isdisjoint({*side.capability(tool).changes, ("last", tool), ex.Spent(), ex.ConfidenceBelow}):
        return True
    parts = (part for node in side.expressions() for part in ex.walk(node))
    return any(
        (isinstance(part, ex.Calls | ex.Total) and part.tool == tool)
        or (isinstance(part, ex.Field) and part.root == "result")
        for part in parts
    )


def _denials(side: Side) -> Side:
    """The side without its escalations, which leave a call in its place."""
    plan = side.plan
    behaviors = {
        name: replace(each, clauses=tuple(clause for clause in each.clauses if clause.kind != "escalate"))
        for name, each in plan.behaviors.items()
    }
    rules = tuple(rule for rule in plan.rules if rule.clause.kind != "escalate")
    return replace(side, plan=replace(plan, rules=rules, behaviors=behaviors))

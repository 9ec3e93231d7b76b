"""Calls whose denial or removal makes a run take another call, or lets a later one through."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Choose, Deliberate, Pipeline
from cc2.compiler.semantics.invariants import needs_monitor
from cc2.compiler.semantics.pipelines import fault_of
from cc2.compiler.semantics.polarity import SignedRead, fact_moves, signed_reads
from cc2.compiler.semantics.verdict_plan import step_expressions

from .behaviors import binding_clauses, calls_in, pair_behaviors
from .comparison import Comparison, VerdictComparer
from .versions import AgentVersion

_REORDERS = "makes the other calls of its stage first"


def compare_fallbacks(old: AgentVersion, new: AgentVersion, verdicts: VerdictComparer) -> Iterator[Comparison]:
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


def compare_stage_order(
    name: str, pipeline: Pipeline, owners: Mapping[str, tuple[AgentVersion, AgentVersion]], verdicts: VerdictComparer
) -> Iterator[Comparison]:
    """For a coalition's pipeline. `owners` maps each tool to the old and new side of the member that owns it."""
    members = list(dict.fromkeys(old for old, _ in owners.values()))
    for tool in _order_matters(pipeline, lambda tool: owners[tool][0].capability(tool), members):
        old, new = owners[tool]
        if (None, tool) in verdicts.not_ruled_out(_denials(new), _denials(old)):
            yield _doubt(f"{tool} may be newly denied in coalition {name}, which then {_REORDERS}")


def compare_dropped_steps(
    old: AgentVersion, new: AgentVersion, readers: Iterable[AgentVersion]
) -> Iterator[Comparison]:
    """A step that a behavior no longer takes may be what stopped a call in the thread's next run."""
    dropped = pair_behaviors(old, new).dropped
    for reader in readers if dropped else ():
        for tool in dropped:
            if _can_stop(old.capability(tool), reader):
                yield _doubt(f"a behavior ends before {tool}, which could stop a later call by {reader.plan.agent}")
                return


def _doubt(reason: str) -> Comparison:
    return Comparison(doubts=(("looser", reason),))


def _forks(side: AgentVersion, name: str) -> Iterator[tuple[str, str]]:
    behavior = side.plan.behaviors[name]
    ranked = any(clause.kind in ("prefer", "soft") for clause in binding_clauses(side, name))
    for step in behavior.steps:
        if isinstance(step, Choose) and len(step.options) > 1:
            # With no preference, the last option is taken only when there is no other.
            for call in calls_in(step.options if ranked else step.options[:-1]):
                yield call.tool, "takes another option of its `choose`"
    for pipeline in behavior.pipelines:
        yield from ((tool, _REORDERS) for tool in _order_matters(pipeline, side.capability, [side]))


def _order_matters(
    pipeline: Pipeline, capability: Callable[[str], Capability], readers: list[AgentVersion]
) -> Iterator[str]:
    """The tools of each stage that, by going last, could let a stopped call run."""
    for stage in (stage for stage in pipeline.stages if len(stage) > 1):
        held = [capability(call.tool) for call in stage]
        writers = Counter(fact for each in held for fact in each.changes)
        for each in held:
            if any(writers[fact] > 1 for fact in each.changes) or any(_can_stop(each, side) for side in readers):
                yield each.name


def _can_stop(capability: Capability, reader: AgentVersion) -> bool:
    """Whether a call of the capability can lead to a later call of the reader being denied or sent to a person."""
    tool = capability.name
    for each in reader.clauses:
        charged = each.calls is not None or (each.cost is not None and capability.cost > 0)
        # What is only owed by the end, as a coalition's goal is, stops no call.
        owed = isinstance(each.condition, ex.Eventually) and not ex.is_temporal(each.condition.operand)
        if (charged and each.covers(tool)) or (each.kind in ("floor", "shield") and needs_monitor(each) and not owed):
            return True
    if not _harms(reader).isdisjoint(fact_moves(capability)):
        return True
    if not reader.reads.isdisjoint({("last", tool), ex.Spent(), ex.ConfidenceBelow}):
        return True
    parts = (part for node in reader.expressions() for part in ex.walk(node))
    return any(
        (isinstance(part, ex.Calls | ex.Total) and part.tool == tool)
        or (isinstance(part, ex.Field) and part.root == "result")
        for part in parts
    )


def _harms(side: AgentVersion) -> set[SignedRead]:
    """The moves of facts that can stop one of the side's calls, or change a step's arguments."""
    needed = [each.requires for each in side.plan.capabilities.values()]
    needed += [ex.Not(each.condition) if each.kind == "escalate" else each.condition for each in side.clauses]
    steps = [step for behavior in side.plan.behaviors.values() for step in behavior.steps]
    needed += [ex.Not(step.condition) for step in steps if isinstance(step, Deliberate)]
    helpful = signed_reads(needed)
    either = {each.fact for each in helpful if each.reading == "knowledge"}.union(
        *map(ex.facts_in, step_expressions(step for step in steps if not isinstance(step, Deliberate)))
    )
    return {each.opposite for each in helpful} | {
        SignedRead("fact", way, fact) for fact in either for way in (True, False)
    }


def _denials(side: AgentVersion) -> AgentVersion:
    """The side without its escalations, which leave a call in its place."""
    plan = side.plan
    behaviors = {
        name: replace(each, clauses=tuple(clause for clause in each.clauses if clause.kind != "escalate"))
        for name, each in plan.behaviors.items()
    }
    rules = tuple(rule for rule in plan.rules if rule.clause.kind != "escalate")
    return replace(side, plan=replace(plan, rules=rules, behaviors=behaviors))

"""Finds the cases in which a stricter rule can loosen a run, by making it take another call or let a later one through.

If a `choose` between `ask` and `delete` used to take `ask`, a new denial of `ask` makes it call `delete`. Such a change
is reported as undecided in the looser direction.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from cc2.compiler.model import Capability, Choose, Deliberate, Pipeline
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Read,
    SignedRead,
    fact_moves,
    facts_in,
    fault_of,
    needs_monitor,
    reads_of,
    signed_reads,
    step_calls,
    step_expressions,
)

from .behaviors import binding_clauses, pair_behaviors
from .comparison import Comparison
from .verdicts import VerdictComparer
from .versions import AgentVersion

_REORDERS = "makes the other calls of its stage first"


def compare_fallbacks(old: AgentVersion, new: AgentVersion, verdicts: VerdictComparer) -> Iterator[Comparison]:
    """Finds new denials that change a behavior's path. The versions must have the same behaviors and steps."""
    branch_points = [(name, tool, then) for name in new.plan.behaviors for tool, then in _branch_points(old, name)]
    denied = verdicts.possibly_stricter(_denials(new), _denials(old)) if branch_points else set()
    for name, tool, then in branch_points:
        if not denied.isdisjoint({(name, tool), (None, tool)}):
            yield _unresolved_looser(f"{tool} may be newly denied in behavior {name}, which then {then}")
    for name, behavior in new.plan.behaviors.items():
        for option in (one for step in behavior.steps if isinstance(step, Choose) for one in step.options):
            if isinstance(option, Pipeline):
                was, now = (
                    fault_of(option, version.plan.capabilities, binding_clauses(version, name))
                    for version in (old, new)
                )
                if now and not was:
                    yield _unresolved_looser(
                        f"an option of a `choose` in behavior {name} is infeasible, so another is taken"
                    )


def compare_stage_order(
    name: str, pipeline: Pipeline, owners: Mapping[str, tuple[AgentVersion, AgentVersion]], verdicts: VerdictComparer
) -> Iterator[Comparison]:
    """Finds new denials that reorder a stage of a coalition's pipeline.

    `owners` maps each tool to its owner's versions.
    """
    members = list(dict.fromkeys(old for old, _ in owners.values()))
    for tool in _order_matters(pipeline, lambda tool: owners[tool][0].capability(tool), members):
        old, new = owners[tool]
        if (None, tool) in verdicts.possibly_stricter(_denials(new), _denials(old)):
            yield _unresolved_looser(f"{tool} may be newly denied in coalition {name}, which then {_REORDERS}")


def compare_dropped_steps(
    old: AgentVersion, new: AgentVersion, readers: Iterable[AgentVersion]
) -> Iterator[Comparison]:
    """Finds steps that a behavior has dropped, and that could have stopped a call in the thread's next run."""
    dropped = pair_behaviors(old, new).dropped
    for reader in readers if dropped else ():
        for tool in dropped:
            if _can_stop(old.capability(tool), reader):
                yield _unresolved_looser(
                    f"a behavior ends before {tool}, which could stop a later call by {reader.plan.agent}"
                )
                return


def _unresolved_looser(reason: str) -> Comparison:
    return Comparison(unresolved=(("looser", reason),))


def _branch_points(version: AgentVersion, name: str) -> Iterator[tuple[str, str]]:
    behavior = version.plan.behaviors[name]
    ranked = any(clause.kind in ("prefer", "soft") for clause in binding_clauses(version, name))
    for step in behavior.steps:
        if isinstance(step, Choose) and len(step.options) > 1:
            # With no preference, the last option is taken only when there is no other.
            for call in step_calls(step.options if ranked else step.options[:-1]):
                yield call.tool, "takes another option of its `choose`"
    for pipeline in behavior.pipelines:
        yield from ((tool, _REORDERS) for tool in _order_matters(pipeline, version.capability, [version]))


def _order_matters(
    pipeline: Pipeline, capability: Callable[[str], Capability], readers: list[AgentVersion]
) -> Iterator[str]:
    """The tools of each stage that, by going last, could let a stopped call run."""
    for stage in (stage for stage in pipeline.stages if len(stage) > 1):
        held = [capability(call.tool) for call in stage]
        writers = Counter(fact for each in held for fact in each.changes)
        for each in held:
            if any(writers[fact] > 1 for fact in each.changes) or any(_can_stop(each, version) for version in readers):
                yield each.name


def _can_stop(capability: Capability, reader: AgentVersion) -> bool:
    """Whether a call of the capability can lead to a later call of the reader being denied or sent to a person."""
    tool = capability.name
    for each in reader.clauses:
        charged = each.calls is not None or (each.cost is not None and capability.cost > 0)
        # What is only owed by the end, as a coalition's goal is, stops no call.
        owed = isinstance(each.condition, ex.TemporalEventually) and not ex.is_temporal(each.condition.operand)
        if (charged and each.covers(tool)) or (each.kind in ("floor", "shield") and needs_monitor(each) and not owed):
            return True
    if not _harmful_moves(reader).isdisjoint(fact_moves(capability)):
        return True
    if not reader.reads.isdisjoint({Read("last", tool), Read("last", ""), Read("spent"), Read("confidence")}):
        return True
    return any(
        read.source == "result" or (read.source in ("calls", "total") and read.name == tool)
        for node in reader.expressions()
        for read in reads_of(node)
    )


def _harmful_moves(version: AgentVersion) -> set[SignedRead]:
    """The moves of facts that can stop one of the version's calls, or change a step's arguments."""
    needed = [each.requires for each in version.plan.capabilities.values()]
    needed += [ex.Negation(each.condition) if each.kind == "escalate" else each.condition for each in version.clauses]
    steps = [step for behavior in version.plan.behaviors.values() for step in behavior.steps]
    needed += [ex.Negation(step.condition) for step in steps if isinstance(step, Deliberate)]
    helpful = signed_reads(needed)
    either = {each.fact for each in helpful if each.reading == "knowledge"}.union(
        *map(facts_in, step_expressions(step for step in steps if not isinstance(step, Deliberate)))
    )
    return {each.opposite for each in helpful} | {
        SignedRead("fact", direction, fact) for fact in either for direction in (True, False)
    }


def _denials(version: AgentVersion) -> AgentVersion:
    """The version without its escalations, which pause a call but do not reroute the run."""
    return version.escalating_only(None)

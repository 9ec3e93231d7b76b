"""Compares the behaviors of two versions of an agent: which one each event starts, and which steps it takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import assert_never

from cc2.compiler.model import EMIT_EVENT, Behavior, Call, Choose, Clause, Deliberate, Emit, Pipeline, Step, codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import BUILTINS, fault_of, show_call, show_pipeline, step_calls, step_expressions

from .comparison import Comparison, Direction
from .divergence import StateDivergence
from .versions import AgentVersion


@dataclass(frozen=True)
class PairedBehaviors:
    """Two versions whose behaviors have the same names and steps, and the differences found in aligning them.

    `dropped` holds the tools of the steps that only the old version goes on to.
    """

    old: AgentVersion
    new: AgentVersion
    found: Comparison
    dropped: tuple[str, ...]


def pair_behaviors(old: AgentVersion, new: AgentVersion) -> PairedBehaviors:
    """Pairs the behaviors that one event starts, whatever their names, and cuts each pair to the steps it shares."""
    before, after = old.plan.behaviors, new.plan.behaviors
    names, found = _pairs(before, after, new.plan.agent)
    kept: tuple[dict[str, Behavior], dict[str, Behavior]] = ({}, {})
    dropped: list[str] = []
    for was, now in names:
        label = now if was == now else f"{was} (now {now})"
        kept[0][label], kept[1][label], steps = _shared_steps(before[was], after[now], label)
        found.append(steps)
        if steps.stricter:
            lost = before[was].steps[len(kept[0][label].steps) :]
            dropped += [*(call.tool for call in step_calls(lost)), *(EMIT_EVENT for s in lost if isinstance(s, Emit))]
    old, new = (
        replace(version, plan=replace(version.plan, behaviors=each))
        for version, each in zip((old, new), kept, strict=True)
    )
    divergence = StateDivergence(old, new)
    for name, behavior in new.plan.behaviors.items():
        found += _feasibility(old, new, name)
        found += _choices(old, new, name, divergence)
        found += compare_arguments(old, new, step_calls(behavior.steps), divergence, f"behavior {name}")
    return PairedBehaviors(old, new, Comparison.combined(found), tuple(dropped))


def compare_arguments(
    old: AgentVersion, new: AgentVersion, calls: Iterable[Call], divergence: StateDivergence, where: str
) -> Iterator[Comparison]:
    """Finds the calls that are written alike in both versions, but may pass different arguments."""
    for call in calls:
        listed = [{*(version.capability(call.tool).args or ())} for version in (old, new)]
        for name in sorted((listed[0] ^ listed[1]) - {*call.arguments}):
            yield Comparison.undecided(f"`args:` changes whether {where} fills in {name} of {call.tool} by name")
        if any(map(divergence.touches, call.arguments.values())):
            yield Comparison.undecided(f"the arguments of `{show_call(call)}` in {where} read something that changed")


def started_by(behaviors: Mapping[str, Behavior], event: str) -> str | None:
    """The behavior that the event starts, or None when a run with that event is refused."""
    found = [name for name, behavior in behaviors.items() if event in behavior.triggers_on]
    if event in behaviors and (not found or event in found):
        return event
    return found[0] if len(found) == 1 else None


def _pairs(
    before: Mapping[str, Behavior], after: Mapping[str, Behavior], agent: str
) -> tuple[list[tuple[str, str]], list[Comparison]]:
    triggers = {event for each in (*before.values(), *after.values()) for event in each.triggers_on}
    started = {event: (started_by(before, event), started_by(after, event)) for event in {*triggers, *before, *after}}
    pairs = {(was, now) for was, now in started.values() if was and now}
    if len(before) == len(after) == 1:
        # A run needs no event to start an agent's only behavior.
        pairs.add((*before, *after))  # type: ignore[arg-type]
    found = []
    if bool(before) != bool(after):
        found.append(Comparison.undecided(f"with no behavior, {agent} hands every event to a runtime"))
    for event, (was, now) in sorted(started.items(), key=lambda item: (item[0] not in triggers, item[0])):
        renamed = event not in triggers and any(was == one or now == other for one, other in pairs)
        if bool(was) != bool(now) and not renamed:
            does = (
                f"started no behavior of {agent} and now starts {now}" if now else f"started {was} and now starts none"
            )
            found.append(Comparison.declared(f"the event {event} {does}", looser=bool(now)))
    return sorted(pairs), found


def _shared_steps(old: Behavior, new: Behavior, name: str) -> tuple[Behavior, Behavior, Comparison]:
    """Both behaviors cut to their common steps, and what the rest means.

    A step can stop all that follow it, so only steps at the very end can be dropped or added with a known effect.
    """
    was, now = ([step for step in each.steps if not isinstance(step, Deliberate)] for each in (old, new))
    shared = min(len(was), len(now))
    if codec.digest(tuple(was[:shared])) != codec.digest(tuple(now[:shared])):
        # Pauses are matched by their place among the steps, which means nothing here.
        changed = Comparison.undecided(f"the steps of behavior {name} changed, or their order")
        return replace(old, steps=()), replace(new, steps=()), changed
    if len(was) == len(now):
        return old, new, Comparison()
    looser = len(now) > shared
    does = "now goes on to" if looser else "now ends before"
    sentence = f"behavior {name} {does} `{_shown((now if looser else was)[shared])}`"
    shorter = old if looser else new
    ends_in_pause = bool(shorter.steps) and isinstance(shorter.steps[-1], Deliberate)
    old, new = (_first_steps(each, shared, pause=ends_in_pause) for each in (old, new))
    return old, new, Comparison.declared(sentence, looser=looser)


def _first_steps(behavior: Behavior, count: int, *, pause: bool) -> Behavior:
    """With `pause`, the `deliberate` steps that follow the last of them are kept too."""
    steps: list[Step] = []
    for step in behavior.steps:
        if count == 0 and not (pause and isinstance(step, Deliberate)):
            break
        count -= not isinstance(step, Deliberate)
        steps.append(step)
    return replace(behavior, steps=tuple(steps))


def _shown(step: Step) -> str:
    match step:
        case Call():
            return show_call(step)
        case Pipeline():
            return show_pipeline(step)
        case Emit():
            return f"emit_event :{step.event}"
        case Choose():
            return "choose"
        case Deliberate():
            return "deliberate"
        case _:
            assert_never(step)


def binding_clauses(version: AgentVersion, behavior: str) -> list[Clause]:
    return [*(rule.clause for rule in version.plan.rules), *version.plan.behaviors[behavior].clauses]


def _feasibility(old: AgentVersion, new: AgentVersion, name: str) -> Iterator[Comparison]:
    """Pipelines that are infeasible in only one version. The solver misses them, as it judges one call at a time."""
    for pipeline in new.plan.behaviors[name].pipelines:
        was, now = (
            fault_of(pipeline, version.plan.capabilities, binding_clauses(version, name)) for version in (old, new)
        )
        if bool(was) != bool(now):
            direction: Direction = "looser" if was else "stricter"
            reason = f"`{show_pipeline(pipeline)}` in behavior {name} is {'now' if was else 'no longer'} feasible"
            yield Comparison(unresolved=((direction, reason),))


def _choices(old: AgentVersion, new: AgentVersion, name: str, divergence: StateDivergence) -> Iterator[Comparison]:
    """Compares how a `choose` ranks its options. Preferences stop no call, but they decide which option is taken."""
    steps = new.plan.behaviors[name].steps
    tools = sorted({call.tool for call in step_calls(step for step in steps if isinstance(step, Choose))})
    rankings = []
    for version in (old, new):
        terms = [clause for clause in binding_clauses(version, name) if clause.kind in ("prefer", "soft")]
        measures = sorted(each.condition.name for each in terms if isinstance(each.condition, ex.Measure))
        scores = [score for measure in measures if (score := BUILTINS[measure].score)]
        quantities = [score([version.capability(tool)]) for tool in tools for score in scores]
        rankings.append((sorted(map(codec.digest, terms)), quantities))
    if tools and (rankings[0] != rankings[1] or any(divergence.touches(each.condition) for each in terms)):
        yield Comparison.undecided(f"a `choose` in behavior {name} ranks its options differently")
    elif rankings[0] != rankings[1]:
        yield Comparison(remarks=(f"the preferences in behavior {name} changed, but it has no `choose`",))
    if any(map(divergence.touches, step_expressions(step for step in steps if isinstance(step, Emit)))):
        yield Comparison.undecided(f"an event of behavior {name} carries something that changed")

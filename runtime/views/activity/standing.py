"""Where a live coalition's run stands: its goal, who owns each task, and which steps still win."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from cc2.compiler.semantics import show
from cc2.errors import Cc2Error
from cc2.runtime.calls import ThreadHistory
from cc2.runtime.gate import CoalitionState
from cc2.runtime.registry import LruCache, Registry
from cc2.runtime.runs import PinCache, Run, missing_endings, thread_events

_KEPT_RUNS = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskStanding:
    """A task with its owner. `distance` is the number of steps to the goal that begin with it, if it still wins."""

    task: str
    owner: str
    distance: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStanding:
    """`sentence` says where the run stands. A pipeline has the `stages` that are left, and any other has `tasks`.

    `possible` has, for each hidden fact, the value that the members know it to have, or None.
    """

    goal: str
    sentence: str
    tasks: Sequence[TaskStanding] = ()
    stages: Sequence[Sequence[str]] = ()
    possible: Mapping[str, bool | None] = field(default_factory=dict)


# A page is asked for every few seconds, and solving a game can take longer than that.
_KEPT: WeakKeyDictionary[Registry, LruCache[RunStanding]] = WeakKeyDictionary()


def of_run(registry: Registry, run: Run) -> RunStanding | None:
    """None unless it is a coalition's live run. Call it outside any transaction, as it may solve the game."""
    if run.kind != "coalition" or not run.live:
        return None
    with registry.store.read() as tx:
        pin = PinCache(registry).at(tx, run.generation, run.kind, run.agent)
        history = ThreadHistory(pin, thread_events(tx, run.thread), thread=run.thread)
        history.advance(missing_endings(tx, history))
    if (team := history.team) is None:
        return None
    kept = _KEPT.setdefault(registry, LruCache(_KEPT_RUNS))
    return kept.get((run.id, history.overall.position), lambda: _standing(team))


def _standing(team: CoalitionState) -> RunStanding:
    standing = RunStanding(goal=show(team.gates.plan.ensure.condition), sentence="")
    try:
        follower = team.require_follower()
        book, position = follower.playbook, follower.position
        groups = book.knowledge(position, book.coalition.agents[0])[0].groups if book.hidden else ()
        read = {fact for member in book.coalition.agents for fact in team.gates.gate(member).plan.facts}
        values = {fact: {row[fact] for row in rows} for rows in groups for fact in rows[0] if fact in read}
        standing = replace(
            standing, possible={fact: min(one) if len(one) == 1 else None for fact, one in values.items()}
        )
        if (pipeline := book.coalition.compose) is not None:
            stages = [[call.tool for call in stage] for stage in pipeline.stages[position.stage :]]
            stages[:1] = [[tool for at, tool in enumerate(one) if at not in position.done] for one in stages[:1]]
            left = "These steps of its pipeline are left." if stages else "Its pipeline is complete."
            return replace(standing, sentence=_capitalized(team.failed_proof) or left, stages=stages)
        now = team.standing()
        # While a step is under way, the page shows the position from which it was taken.
        shown = replace(now, obstacle=team.failed_proof)
        distances = {step.task: step.distance for step in shown.winning_steps}
    except Cc2Error as error:
        return replace(standing, sentence=_capitalized(str(error)))
    tasks = [TaskStanding(task=task, owner=owner, distance=distances.get(task)) for task, owner in book.owners.items()]
    tasks.sort(key=lambda each: (each.distance is None, each.distance, each.task))
    if now.won:
        sentence = "It has reached its goal."
    elif not distances:
        sentence = _capitalized(now.obstacle) or "It can no longer force its goal."
    else:
        steps = min(distances.values())
        sentence = f"The goal is within reach, {steps} {'step' if steps == 1 else 'steps'} away."
        sentence = f"Before the step that has not been settled: {sentence.lower()}" if now.obstacle else sentence
    return replace(standing, sentence=sentence, tasks=tasks)


def _capitalized(clause: str) -> str:
    return clause and f"{clause[0].upper()}{clause[1:]}."

"""What an operator's action would touch. Nothing here writes."""

from dataclasses import dataclass, field, replace
from typing import Any

from cc2.compiler.rendering import diagnostic_json
from cc2.errors import Refused

from ..composition.inspect.inspector import Inspector
from ..operations import publishing
from ..operations.targets import LiveWorkers
from ..registry import history, revocations
from ..registry.changes.change import Candidate, Change
from ..registry.records import RevisedKind, generation_label
from ..registry.registry import Registry
from ..runs.stored import reads
from ..runs.stored.records import Run
from ..store.transactions import Transaction
from .activity import runs
from .paging import Page
from .published.comparisons import ComparisonView, of_candidate


@dataclass(frozen=True, slots=True, kw_only=True)
class Consequences:
    """With `problems` the action would be refused. Send `expected` back with it, so that a stale look is refused.

    `coalitions` are those that must retire too, and `tools` those that could be revoked. `comparison` is what
    a rollback means, against what is live.
    """

    effects: list[str]
    runs: Page[Run]
    expected: dict[str, int | str]
    problems: list[dict[str, Any]] = field(default_factory=list)
    coalitions: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    comparison: ComparisonView | None = None


def of_retiring(registry: Registry, kind: RevisedKind, name: str) -> Consequences:
    with registry.store.read() as tx:
        standing = history.status(tx, kind, name)
        touched, count = _live_runs(tx, name)
    if standing.state == "retired":
        raise Refused(f"{name} is already retired, since {generation_label(standing.since)}")
    candidate = _previewed(registry, Change(retire=(name,), with_coalitions=True))
    teams = [delta.name for delta in candidate.deltas if delta.kind == "coalition" and delta.name != name]
    effects = [
        f"{generation_label(candidate.generation)} is published without {name}@{standing.revision}. No new run starts.",
        *(f"The coalition {team} needs {name}, so it must retire too." for team in teams),
        f"{count} on to the end, still pinned." if count else "No run is live, so none is touched.",
        "It stays retired until a new revision is published or it is rolled back. Its floors are remembered.",
    ]
    return _of_change(candidate, effects, touched, teams)


def of_rolling_back(registry: Registry, kind: RevisedKind, name: str, revision: str) -> Consequences:
    with registry.store.read() as tx:
        standing = history.status(tx, kind, name)
        history.revision(tx, kind, name, revision)
        touched, count = _live_runs(tx, name)
    if (standing.state, standing.revision) == ("live", revision):
        raise Refused(f"{name}@{revision} is already live")
    candidate = _previewed(registry, Change(rollback=(name, revision)))
    instead = f"in place of {name}@{standing.revision}" if standing.state == "live" else "which ends its retirement"
    effects = [
        f"{generation_label(candidate.base + 1)} is published with {name}@{revision}, {instead}. New runs get it.",
        f"{count} on with the revision that it started on." if count else "No run is live, so none is touched.",
        *(f"The coalition {team} is proved again." for team in candidate.proofs),
    ]
    comparison = None if candidate.problems else of_candidate(registry, candidate)
    return replace(_of_change(candidate, effects, touched, []), comparison=comparison)


def of_revoking(tx: Transaction, registry: Registry, name: str) -> Consequences:
    standing = history.status(tx, "agent", name)
    revoked = {each.tool for each in revocations.active(tx, name)}
    if None in revoked:
        raise Refused(f"the agent {name} is already revoked")
    tools = [tool for tool in known_tools(tx, registry, name) if tool not in revoked]
    touched, count = _live_runs(tx, name)
    effects = [
        "What you revoke is denied from the next call on, in every revision. A call in flight finishes.",
        f"{count} on, but cannot make those calls." if count else "No run is live, so none is touched now.",
        "If you revoke the whole agent, no new run of it or of its coalitions starts.",
        "No generation is published. It holds until someone lifts it.",
    ]
    expected: dict[str, int | str] = {"expected_revision": standing.revision}
    return Consequences(effects=effects, runs=touched, expected=expected, tools=tools)


def known_tools(tx: Transaction, registry: Registry, name: str) -> list[str]:
    """Those that the agent's latest revision names, or is known to see."""
    explained = Inspector(registry).explain_agent(tx, name)
    view = registry.agent(tx, name, explained.generation)
    assert view is not None
    return sorted({*view.verdict_plan.capabilities, *(view.plan.composition.tool_view or ()), *explained.visible_tools})


def of_lifting(tx: Transaction, name: str, tool: str | None) -> Consequences:
    history.status(tx, "agent", name)
    revocation = next((each for each in revocations.active(tx, name) if each.tool == tool), None)
    if revocation is None:
        raise Refused(f"{f'the tool {tool} of ' if tool else ''}{name} is not revoked")
    effects = [f"Now {revocation.sentence}.", "Once that is lifted, each run's own rules judge these calls again."]
    expected: dict[str, int | str] = {"expected_certificate": revocation.certificate}
    return Consequences(effects=effects, runs=_live_runs(tx, name)[0], expected=expected)


def of_cancelling(tx: Transaction, run_id: str) -> Consequences:
    run = reads.run(tx, run_id)
    if not run.live or run.state == "cancelling":
        raise Refused(f"run {run_id} is already {run.state}")
    effects = [
        "The run starts no more calls, and cannot be resumed. What it has already done is not undone.",
        *(["A call in flight is cut off, and what it did may be unknown."] if run.state == "running" else []),
        *(
            f"This is withdrawn, and never runs: {step.sentence}"
            if step.state == "waiting"
            else f"This must still be settled: {step.sentence}"
            for step in reads.waiting(tx, run_id)
        ),
        f"It lets go of {run.generation_id}, and its thread is free for a new run. No other run is touched.",
    ]
    return Consequences(effects=effects, runs=Page([run], None), expected={"expected_state": run.state})


def of_resuming(tx: Transaction, run_id: str) -> Consequences:
    run = reads.run(tx, run_id)
    if run.state not in ("lost", "paused"):
        raise Refused(f"run {run_id} is {run.state}")
    effects = [
        f"A worker takes the run up from its last checkpoint, on {run.identity}.",
        "No finished call runs again.",
    ]
    return Consequences(effects=effects, runs=Page([run], None), expected={})


def _previewed(registry: Registry, change: Change) -> Candidate:
    return publishing.preview(LiveWorkers(registry), change, review=False).candidate


def _of_change(candidate: Candidate, effects: list[str], touched: Page[Run], teams: list[str]) -> Consequences:
    return Consequences(
        effects=[*effects, *candidate.notes],
        runs=touched,
        expected={"expected_generation": candidate.base},
        problems=[diagnostic_json(problem) for problem in candidate.problems],
        coalitions=teams,
    )


def _live_runs(tx: Transaction, name: str) -> tuple[Page[Run], str]:
    """The first of them, and the start of a sentence about all of them."""
    count = sum(runs.pinned(tx).get(name, {}).values())
    words = "" if count == 0 else "The 1 live run goes" if count == 1 else f"Each of the {count:,} live runs goes"
    return runs.listing(tx, state="live", agent=name), words

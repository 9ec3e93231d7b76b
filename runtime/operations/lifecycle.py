"""Retiring and rolling back an agent or coalition. Each publishes a generation."""

from typing import Unpack

from cc2.errors import Refused

from ..registry import Registry, RevisedKind, generation_label, history
from ..registry.changes import Candidate, Change
from .previews import ActionPreview, count_live_runs, live_runs_sentence
from .publishing import ChangeOptions, FailOn, preview, publish_without_app
from .results import PublishResult
from .targets import LiveWorkers


def retire(
    registry: Registry,
    name: str,
    *,
    kind: RevisedKind | None = None,
    with_coalitions: bool = False,
    dry_run: bool = False,
    fail_on: FailOn = None,
    **options: Unpack[ChangeOptions],
) -> PublishResult:
    """Stops new runs. `with_coalitions` also retires the live coalitions that need the agent.

    `kind` is needed where a live agent and a live coalition share the name.
    """
    change = Change(retire=(name,), kind=kind, with_coalitions=with_coalitions, **options)
    return publish_without_app(registry, change, dry_run=dry_run, fail_on=fail_on)


def preview_retire(registry: Registry, kind: RevisedKind, name: str) -> ActionPreview:
    with registry.store.read() as tx:
        status = history.status(tx, kind, name)
        runs = live_runs_sentence(count_live_runs(tx, kind, name), " to the end, still pinned")
    if status.state == "retired":
        raise Refused(f"{name} is already retired, since {generation_label(status.since)}")
    candidate = _checked(registry, Change(retire=(name,), kind=kind, with_coalitions=True))
    coalitions = [delta.name for delta in candidate.deltas if (kind, delta.kind) == ("agent", "coalition")]
    effects = [
        f"{generation_label(candidate.generation)} is published without {name}@{status.revision}. "
        f"No new run of the {kind} starts.",
        *(f"The coalition {coalition} needs {name}, so it must retire too." for coalition in coalitions),
        runs,
        "It stays retired until a new revision is published or it is rolled back. Its floors are remembered.",
        *(f"Note: {note}." for note in candidate.notes),
    ]
    return ActionPreview(
        effects=effects, expected={"expected_generation": candidate.base}, candidate=candidate, coalitions=coalitions
    )


def roll_back(
    registry: Registry,
    name: str,
    revision: str,
    *,
    kind: RevisedKind | None = None,
    dry_run: bool = False,
    fail_on: FailOn = None,
    **options: Unpack[ChangeOptions],
) -> PublishResult:
    """Makes an earlier revision live again. `kind` is needed where an agent and a coalition both have it."""
    change = Change(rollback=(name, revision), kind=kind, **options)
    return publish_without_app(registry, change, dry_run=dry_run, fail_on=fail_on)


def preview_roll_back(registry: Registry, kind: RevisedKind, name: str, revision: str) -> ActionPreview:
    with registry.store.read() as tx:
        status = history.status(tx, kind, name)
        history.revision(tx, kind, name, revision)
        runs = live_runs_sentence(count_live_runs(tx, kind, name), " with the revision that it started on")
    if (status.state, status.revision) == ("live", revision):
        raise Refused(f"{name}@{revision} is already live")
    candidate = _checked(registry, Change(rollback=(name, revision), kind=kind))
    instead = f"in place of {name}@{status.revision}" if status.state == "live" else "which ends its retirement"
    effects = [
        f"{generation_label(candidate.base + 1)} is published with {name}@{revision}, {instead}. "
        f"New runs of the {kind} get it.",
        runs,
        *(f"The coalition {coalition} is proved again." for coalition in candidate.proofs),
        *(f"Note: {note}." for note in candidate.notes),
    ]
    return ActionPreview(effects=effects, expected={"expected_generation": candidate.base}, candidate=candidate)


def _checked(registry: Registry, change: Change) -> Candidate:
    return preview(LiveWorkers(registry), change, review=False).candidate

"""An action's preview as the dashboard shows it: with the runs that it touches, and a rollback's diff."""

from dataclasses import dataclass, field
from typing import Any

from cc2.compiler.rendering import diagnostic_json

from ..operations import ActionPreview, lifecycle, revoking, run_control
from ..registry import Registry, RevisedKind
from ..runs import Run, reads
from ..store import Transaction
from .activity import runs
from .paging import PAGE_SIZE, Page, paged
from .published import ComparisonView, of_candidate


@dataclass(frozen=True, slots=True, kw_only=True)
class Consequences:
    """What an action would do.

    With `problems` it would be refused. Send `expected` back with the action, so that it is refused if things have
    changed. `coalitions` are those that must retire too, and `tools` those that can be revoked. `tool_notes` says
    which are in an older revision only, undeclared or already revoked. `comparison` is what a rollback means against
    what is live.
    """

    effects: list[str]
    runs: Page[Run]
    expected: dict[str, int | str]
    problems: list[dict[str, Any]] = field(default_factory=list)
    coalitions: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    tool_notes: dict[str, str] = field(default_factory=dict)
    comparison: ComparisonView | None = None


def of_retiring(registry: Registry, kind: RevisedKind, name: str) -> Consequences:
    preview = lifecycle.preview_retire(registry, kind, name)
    with registry.store.read() as tx:
        return _shown(preview, _live_runs(tx, kind, name))


def of_rolling_back(registry: Registry, kind: RevisedKind, name: str, revision: str) -> Consequences:
    preview = lifecycle.preview_roll_back(registry, kind, name, revision)
    with registry.store.read() as tx:
        touched = _live_runs(tx, kind, name)
    candidate = preview.candidate
    comparison = of_candidate(registry, candidate) if candidate and not candidate.problems else None
    return _shown(preview, touched, comparison)


def of_revoking(tx: Transaction, registry: Registry, name: str) -> Consequences:
    preview = revoking.preview_revoke(tx, registry, name)
    return _shown(preview, _reached_runs(tx, preview))


def of_lifting(tx: Transaction, registry: Registry, name: str, tool: str | None) -> Consequences:
    preview = revoking.preview_lift(tx, registry, name, tool)
    return _shown(preview, _reached_runs(tx, preview))


def of_cancelling(tx: Transaction, run_id: str) -> Consequences:
    run = reads.run(tx, run_id)
    return _shown(run_control.preview_cancel(tx, run), Page([run], None))


def of_resuming(tx: Transaction, run_id: str) -> Consequences:
    run = reads.run(tx, run_id)
    return _shown(run_control.preview_wake(tx, run), Page([run], None))


def _shown(preview: ActionPreview, touched: Page[Run], comparison: ComparisonView | None = None) -> Consequences:
    return Consequences(
        effects=preview.effects,
        runs=touched,
        expected=preview.expected,
        problems=[diagnostic_json(problem) for problem in (preview.candidate.problems if preview.candidate else ())],
        coalitions=preview.coalitions,
        tools=preview.tools,
        tool_notes=preview.tool_notes,
        comparison=comparison,
    )


def _live_runs(tx: Transaction, kind: RevisedKind, name: str) -> Page[Run]:
    return runs.listing(tx, state="live", kind=kind, agent=name)


def _reached_runs(tx: Transaction, preview: ActionPreview) -> Page[Run]:
    return paged([reads.run(tx, run) for run in preview.runs[: PAGE_SIZE + 1]], PAGE_SIZE, lambda run: run.id)

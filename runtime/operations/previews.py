"""The record that the preview of an action returns."""

from dataclasses import dataclass, field

from ..registry import RevisedKind
from ..registry.changes import Candidate
from ..store import Transaction
from ..store.repositories import reports


@dataclass(frozen=True, slots=True, kw_only=True)
class ActionPreview:
    """What an action would do, in sentences. Making one writes nothing.

    Pass `expected` to the action as keyword arguments, and it is refused if things have changed since. `candidate` is
    the generation that it would publish, `coalitions` those that must retire too, and `tools` those to choose from.
    `tool_notes` remarks on some of those. `runs` are the ids of the live runs that a revocation reaches, newest first.
    """

    effects: list[str]
    expected: dict[str, int | str]
    candidate: Candidate | None = None
    coalitions: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    tool_notes: dict[str, str] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)


def count_live_runs(tx: Transaction, kind: RevisedKind, name: str) -> int:
    return sum((row.kind, row.agent) == (kind, name) for row in reports.pinned_revisions(tx))


def live_runs_sentence(count: int, how: str) -> str:
    """Says that so many live runs go on, and `how`."""
    if count == 0:
        return "No run is live, so none is touched."
    return f"The 1 live run goes on{how}." if count == 1 else f"Each of the {count:,} live runs goes on{how}."

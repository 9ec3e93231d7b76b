"""The review of one changed agent, coalition, scope or app entry, as a record and as text."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from cc2.compiler.analysis.diff import Comparison
from cc2.compiler.diagnostics import Diagnostic

from ..composition import FieldChange
from ..registry import Kind, generation_label
from ..runs import Run, reads
from ..store import Transaction
from .flipped_calls import FlippedCalls

MAX_RUNS = 200
_MAX_SHOWN = 20


@dataclass(frozen=True, slots=True)
class PinnedRun:
    """A live run, and the revision and generation that it is pinned to."""

    id: str
    state: str
    identity: str
    generation: int

    @staticmethod
    def of(run: Run) -> "PinnedRun":
        return PinnedRun(run.id, run.state, run.identity, run.generation)

    def __str__(self) -> str:
        return f"{self.id}  {self.state}  {self.identity}  {generation_label(self.generation)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """What a change means for one subject: for all possible calls, for stored calls and for live runs.

    `old` and `new` are the same revision when only a scope, a fact or a coalition around it changes. One is None for
    what is added or retired, and both are for a scope or an entry of the app. `changes` is the structure, and `runs`
    are the live ones that stay on the old plan.
    """

    kind: Kind
    name: str
    old: str | None = None
    new: str | None = None
    meaning: Comparison
    replay: FlippedCalls = field(default_factory=FlippedCalls)
    runs: tuple[PinnedRun, ...] = ()
    changes: tuple[FieldChange, ...] = ()

    @property
    def heading(self) -> str:
        if self.replaces:
            return f"{self.kind} {self.name}@{self.old} -> {self.name}@{self.new}"
        if self.old or self.new:
            return f"the {'new' if self.new else 'retired'} {self.kind} {self.name}@{self.old or self.new}"
        return f"scope {self.name}, for runtimes with no agent" if self.kind == "scope" else f"app entry {self.name}"

    @property
    def replaces(self) -> bool:
        return self.old is not None and self.new is not None

    @property
    def unaffected(self) -> bool:
        """Whether the revision is the same, and what changed around it makes no difference to it."""
        return self.old == self.new and self.meaning.relation == "equivalent" and not self.meaning.notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "old": self.old,
            "new": self.new,
            **self.meaning.to_json(),
            "changes": [asdict(change) for change in self.changes],
            "replayed": self.replay.replayed,
            "replayed_all": not self.replay.partial,
            "flips": [asdict(flip) | {"sentence": flip.sentence} for flip in self.replay.flips],
            "runs": [asdict(run) for run in self.runs],
        }

    def structure(self) -> list[str]:
        return [self.heading, *(line for change in self.changes for line in change.lines())]

    def lines(self) -> Iterator[str]:
        yield from meaning_lines(self.meaning)
        if not self.replaces:
            return
        replay = self.replay
        latest = " (the latest)" if replay.partial else ""
        yield f"stored decisions: {replay.replayed} replayed{latest}, {len(replay.flips)} would flip"
        yield from listed([f"{flip.sentence} [{flip.certificate}]" for flip in replay.flips])
        yield f"live runs that stay on the old plan: {count_of(self.runs)}"
        yield from listed(list(map(str, self.runs)))

    @property
    def loosening(self) -> Diagnostic | None:
        """The error for `--fail-on looser`. What cannot be decided counts as looser."""
        if not self.meaning.may_be_looser:
            return None
        how = f"is looser: {self.meaning.looser.sentence}" if self.meaning.looser else "cannot be shown to be no looser"
        return Diagnostic("error", "looser", f"{self.heading} {how}", notes=self.meaning.notes)


def meaning_lines(meaning: Comparison) -> Iterator[str]:
    yield f"meaning: {meaning.relation}"
    examples = (("looser", meaning.looser), ("stricter", meaning.stricter))
    yield from (f"  {direction}: {example.sentence}" for direction, example in examples if example)
    yield from (f"  note: {note}" for note in meaning.notes)


def overall(reviews: Iterable[Review]) -> Comparison:
    """The meaning of the whole change. Its examples say whose calls they are."""
    return Comparison.combined(each.meaning.by(each.name) if each.kind == "agent" else each.meaning for each in reviews)


def listed(items: list[str]) -> Iterator[str]:
    """The first few items as indented lines."""
    yield from (f"  {item}" for item in items[:_MAX_SHOWN])
    if len(items) > _MAX_SHOWN:
        yield f"  … and {len(items) - _MAX_SHOWN} more, which --json lists"


def count_of(runs: tuple[PinnedRun, ...]) -> str:
    return f"{MAX_RUNS} or more" if len(runs) == MAX_RUNS else str(len(runs))


def live_runs(
    tx: Transaction, kind: Kind, name: str, revision: str | None, generations: Iterable[int | None] = (None,)
) -> tuple[PinnedRun, ...]:
    """The live runs of the agent or coalition, and of the coalitions that the agent is in.

    Given `generations`, only those that are pinned to one of them.
    """
    wanted: dict[str, Any] = {"state": "live", "kind": kind, "agent": name, "revision": revision, "limit": MAX_RUNS}
    found = (run for generation in generations for run in reads.runs(tx, generation=generation, **wanted))
    return tuple(map(PinnedRun.of, islice(found, MAX_RUNS)))

"""Compares two revisions, two generations, or a draft with what is live: in meaning, structure and source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cc2.compiler.analysis.diff import comparison
from cc2.compiler.source import Source
from cc2.runtime.composition import FieldChange, Impact, Inspector, scope_changes
from cc2.runtime.registry import PLAN_TYPES, REVISED_KINDS, Binding, Delta, Registry, RevisedKind, bindings, history
from cc2.runtime.registry.changes import Candidate
from cc2.runtime.review import ChangeReview, PinnedRun, Review, review_revisions
from cc2.runtime.store import Transaction

from ..excerpts import Excerpt, declaration, excerpt_of
from ..paging import PAGE_SIZE, Page

DIFFERENCES_A_PAGE = 6
# Past this many changed agents and coalitions, a page compares only those that it shows.
MAX_COMPARED = 50


@dataclass(frozen=True, slots=True)
class ExampleView:
    """A call that the real gates of both sides have confirmed, or a difference that the declarations show."""

    direction: str
    sentence: str
    steps: list[str]


@dataclass(frozen=True, slots=True)
class FlippedCallView:
    """A stored call that the new plan would decide differently."""

    sentence: str
    certificate: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FindingView:
    """Whether a change is equivalent, stricter or looser, with examples."""

    relation: comparison.Relation
    examples: list[ExampleView]
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class MeaningView(FindingView):
    """The finding for one agent or coalition, with its effect on stored calls and live runs.

    `flips` are the first few stored decisions that would go otherwise. `runs` stay on the old plan.
    """

    replayed: int
    replayed_all: bool
    flip_count: int
    flips: list[FlippedCallView]
    runs: tuple[PinnedRun, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class DifferenceView:
    """One thing that differs.

    An agent may differ with no new revision, when a scope, a fact or a coalition around it changes.
    """

    delta: Delta
    meaning: MeaningView | None
    structure: tuple[FieldChange, ...]
    old: Excerpt | None
    new: Excerpt | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparisonView:
    """A page of differences.

    `overall` is the meaning of the whole change. It is None for two revisions, and when too much changed.
    """

    differences: Page[DifferenceView]
    count: int
    impact: Impact | None
    overall: FindingView | None = None


def of_revisions(registry: Registry, kind: RevisedKind, name: str, old: str, new: str) -> ComparisonView:
    with registry.store.read() as tx:
        history.status(tx, kind, name)
        generations = [history.revision(tx, kind, name, revision).generation for revision in (old, new)]
        sides = [bindings.at(tx, kind, name, generation) for generation in generations]
        sources = [source_of(tx, side) for side in sides]
        impact = Inspector(registry).diff_agents(tx, name, old, new).impact if kind == "agent" else None
    review = review_revisions(registry, name, old, new, kind=kind)
    only = difference(Delta(kind, name, "changed", old, new), review, sides, sources)
    return ComparisonView(differences=Page([only], None), count=1, impact=impact)


def of_generations(registry: Registry, old: int, new: int, *, skip: int = 0) -> ComparisonView:
    """Generation 0 is the empty store. The cursor is the number of differences to skip."""
    with registry.store.read() as tx:
        whole = Inspector(registry).diff_generations(tx, old, new)
    change = ChangeReview.of_generations(registry, old, new)
    deltas, end = _with_affected(whole.deltas, change), skip + DIFFERENCES_A_PAGE
    shown = []
    for delta in deltas[skip:end]:
        with registry.store.read() as tx:
            sides = [bindings.at(tx, delta.kind, delta.name, generation) for generation in (old, new)]
            sources = [source_of(tx, side) for side in sides]
        shown.append(difference(delta, _review_of(change, delta), sides, sources))
    page = Page(shown, str(end) if end < len(deltas) else None)
    return ComparisonView(differences=page, count=len(deltas), impact=whole.impact, overall=_overall(change))


def of_candidate(registry: Registry, candidate: Candidate, texts: Sequence[Source] | None = None) -> ComparisonView:
    """What is live against what the change would make live. `texts` are those that a draft was compiled from."""
    change = ChangeReview.of_candidate(registry, candidate)
    deltas, shown = _with_affected(candidate.deltas, change), []
    for delta in deltas[:DIFFERENCES_A_PAGE]:
        with registry.store.read() as tx:
            before = bindings.at(tx, delta.kind, delta.name, candidate.base)
            after = candidate.bound.get((delta.kind, delta.name), before)
            new = source_of(tx, after) if texts is None or after is before else _written(after, texts)
            sources = source_of(tx, before), new
        shown.append(difference(delta, _review_of(change, delta), (before, after), sources))
    return ComparisonView(differences=Page(shown, None), count=len(deltas), impact=None, overall=_overall(change))


def in_reading_order(deltas: Iterable[Delta]) -> list[Delta]:
    """Additions come last, so that no number of them pushes a change to what is live off the first page.

    An edit comes before the agents that it only reaches.
    """

    def place(delta: Delta) -> int:
        reached = delta.before is not None and delta.before == delta.after
        return ("changed", "removed", "reached", "added").index("reached" if reached else delta.action)

    return sorted(deltas, key=lambda delta: (place(delta), delta.kind not in REVISED_KINDS, delta))


def source_of(tx: Transaction, binding: Binding | None) -> Excerpt | None:
    return declaration(tx, binding.plan.span, binding.files) if binding and binding.kind in PLAN_TYPES else None


def difference(
    delta: Delta, review: Review | None, sides: Sequence[Binding | None], sources: Sequence[Excerpt | None]
) -> DifferenceView:
    before, after = sides
    structure = review.changes if review else ()
    if delta.kind == "scope" and before and after:
        structure = scope_changes(before.plan, after.plan)
    meaning = _meaning(review) if review else None
    return DifferenceView(delta=delta, meaning=meaning, structure=structure, old=sources[0], new=sources[1])


def _with_affected(deltas: Sequence[Delta], change: ChangeReview) -> list[Delta]:
    named = {(delta.kind, delta.name) for delta in deltas}
    affected = (Delta(*key, "changed", *change.revisions(*key)) for key in change.subjects if key not in named)
    return in_reading_order([*deltas, *affected])


def _review_of(change: ChangeReview, delta: Delta) -> Review | None:
    return change.review(delta.kind, delta.name) if (delta.kind, delta.name) in change.subjects else None


def _overall(change: ChangeReview) -> FindingView | None:
    if sum(None not in change.revisions(*subject) for subject in change.subjects) > MAX_COMPARED:
        return None
    whole = change.whole()
    return FindingView(relation=whole.relation, examples=_examples(whole), notes=whole.notes)


def _written(binding: Binding | None, texts: Sequence[Source]) -> Excerpt | None:
    span = binding.plan.span if binding else None
    text = next((source.text for source in texts if span and source.path == span.file), None)
    return excerpt_of(text, span.file, "", span.line, max(span.line, span.end_line)) if span and text else None


def _examples(meaning: comparison.Comparison) -> list[ExampleView]:
    found = (("looser", meaning.looser), ("stricter", meaning.stricter))
    return [ExampleView(way, each.sentence, each.steps) for way, each in found if each]


def _meaning(review: Review) -> MeaningView:
    meaning, replay = review.meaning, review.replay
    return MeaningView(
        relation=meaning.relation,
        examples=_examples(meaning),
        notes=meaning.notes,
        replayed=replay.replayed,
        replayed_all=not replay.partial,
        flip_count=len(replay.flips),
        flips=[FlippedCallView(flip.sentence, flip.certificate) for flip in replay.flips[:PAGE_SIZE]],
        runs=review.runs,
    )

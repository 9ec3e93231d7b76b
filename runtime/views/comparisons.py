"""Two revisions, two generations, or a draft and what is live: their meaning, structure and source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cc2.compiler.meaning import comparison
from cc2.compiler.model.plans import lineage

from ..composition.diffs import FieldChange, scope_changes
from ..composition.impact import Impact
from ..composition.inspection import Inspector
from ..registry import bindings, history
from ..registry.bindings import PLAN_TYPES, Binding
from ..registry.records import REVISED_KINDS, Delta, RevisedKind
from ..registry.registry import Registry
from ..review.reviews import PinnedRun, Review, review_generations, review_revisions
from ..store.transactions import Transaction
from .excerpts import Excerpt, declaration
from .paging import PAGE_SIZE, Page

DIFFERENCES_A_PAGE = 6


@dataclass(frozen=True, slots=True)
class Example:
    """A concrete call, which the real gates of both sides have confirmed."""

    direction: str
    sentence: str
    steps: list[str]


@dataclass(frozen=True, slots=True)
class Flipped:
    sentence: str
    certificate: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Meaning:
    """`flips` are the first few stored decisions that would go otherwise. `runs` stay on the old plan."""

    relation: comparison.Relation
    examples: list[Example]
    notes: tuple[str, ...]
    replayed: int
    replayed_all: bool
    flip_count: int
    flips: list[Flipped]
    runs: tuple[PinnedRun, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """An agent may differ with no new revision, when a scope above it changes."""

    delta: Delta
    meaning: Meaning | None
    structure: tuple[FieldChange, ...]
    old: Excerpt | None
    new: Excerpt | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    differences: Page[Difference]
    count: int
    impact: Impact | None


def of_revisions(registry: Registry, kind: RevisedKind, name: str, old: str, new: str) -> Comparison:
    with registry.store.read() as tx:
        history.standing(tx, kind, name)
        generations = [history.revision(tx, kind, name, revision).generation for revision in (old, new)]
        sides = [bindings.at(tx, kind, name, generation) for generation in generations]
        sources = [source_of(tx, side) for side in sides]
        impact = Inspector(registry).diff_agents(tx, name, old, new).impact if kind == "agent" else None
    review = review_revisions(registry, name, old, new, kind=kind)
    only = difference(Delta(kind, name, "changed", old, new), review, sides, sources)
    return Comparison(differences=Page([only], None), count=1, impact=impact)


def of_generations(registry: Registry, old: int, new: int, *, skip: int = 0) -> Comparison:
    """Generation 0 is the empty store. The cursor is the number of differences to skip."""
    with registry.store.read() as tx:
        whole = Inspector(registry).diff_generations(tx, old, new)
        deltas = in_reading_order([*whole.deltas, *_under_changed_scopes(tx, whole.deltas, new)])
    end = skip + DIFFERENCES_A_PAGE
    shown = [_between(registry, delta, old, new) for delta in deltas[skip:end]]
    page = Page(shown, str(end) if end < len(deltas) else None)
    return Comparison(differences=page, count=len(deltas), impact=whole.impact)


def in_reading_order(deltas: Iterable[Delta]) -> list[Delta]:
    """Additions come last, so that no number of them pushes a change to what is live off the first page."""
    place = ("changed", "removed", "added").index
    return sorted(deltas, key=lambda delta: (place(delta.action), delta.kind not in REVISED_KINDS, delta))


def source_of(tx: Transaction, binding: Binding | None) -> Excerpt | None:
    return declaration(tx, binding.plan.span, binding.files) if binding and binding.kind in PLAN_TYPES else None


def difference(
    delta: Delta, review: Review | None, sides: Sequence[Binding | None], sources: Sequence[Excerpt | None]
) -> Difference:
    before, after = sides
    structure = review.changes if review else ()
    if delta.kind == "scope" and before and after:
        structure = scope_changes(before.plan, after.plan)
    meaning = _meaning(review) if review else None
    return Difference(delta=delta, meaning=meaning, structure=structure, old=sources[0], new=sources[1])


def _between(registry: Registry, delta: Delta, old: int, new: int) -> Difference:
    with registry.store.read() as tx:
        sides = [bindings.at(tx, delta.kind, delta.name, generation) for generation in (old, new)]
        sources = [source_of(tx, side) for side in sides]
    review = None
    if delta.kind in REVISED_KINDS and all(sides):
        review = review_generations(registry, delta.kind, delta.name, old, new)
    return difference(delta, review, sides, sources)


def _under_changed_scopes(tx: Transaction, deltas: Sequence[Delta], generation: int) -> list[Delta]:
    scopes = {delta.name for delta in deltas if delta.kind == "scope"}
    listed = {delta.name for delta in deltas if delta.kind == "agent"}
    return [
        bindings.delta(agent, agent)
        for agent in (bindings.all_at(tx, "agent", generation) if scopes else ())
        if agent.name not in listed and scopes.intersection(lineage(agent.scope or ""))
    ]


def _meaning(review: Review) -> Meaning:
    meaning, replay = review.meaning, review.replay
    examples = (("looser", meaning.looser), ("stricter", meaning.stricter))
    return Meaning(
        relation=meaning.relation,
        examples=[Example(way, each.sentence, list(each.witness.lines)) for way, each in examples if each],
        notes=meaning.notes,
        replayed=replay.replayed,
        replayed_all=not replay.partial,
        flip_count=len(replay.flips),
        flips=[Flipped(flip.sentence, flip.certificate) for flip in replay.flips[:PAGE_SIZE]],
        runs=review.runs,
    )

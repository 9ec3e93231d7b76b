"""The result of a publish, as Python returns it and as `--json` prints it."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

from cc2.compiler.analysis.diff import Comparison
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.pipeline import Compilation, with_warnings
from cc2.compiler.prover import diagnostics_of, summary
from cc2.compiler.rendering import diagnostic_json

from ..composition import Impact
from ..composition.reconcile import MountReport
from ..registry import Delta, PublishRefused, generation_label
from ..registry.changes import Candidate
from ..review import PinnedRun, Review, overall


@dataclass(frozen=True, kw_only=True)
class PublishResult:
    """What a publish, retirement or rollback did, or after a dry run would do.

    `reviews` is None unless meaning was compared, which a dry run and `fail_on` do. `runs` are the live runs of what
    is retired or replaced, except those that a review lists. `plugins` is None without an app.
    """

    candidate: Candidate = field(repr=False)
    dry_run: bool = False
    certificate: str | None = None
    refusal: PublishRefused | None = None
    reviews: tuple[Review, ...] | None = None
    runs: tuple[PinnedRun, ...] = ()
    plugins: MountReport | None = None

    def unless_refused(self) -> Self:
        if self.refusal:
            raise self.refusal
        return self

    @property
    def changed(self) -> bool:
        return bool(self.changes)

    @property
    def changes(self) -> tuple[Delta, ...]:
        return () if self.refusal else self.candidate.deltas

    @property
    def generation(self) -> int:
        """The generation that serves afterwards."""
        return self.candidate.base if self.refusal else self.candidate.generation

    @property
    def generation_id(self) -> str:
        return generation_label(self.generation)

    @property
    def meaning(self) -> Comparison | None:
        """The meaning of the whole change."""
        return None if self.reviews is None else overall(self.reviews)

    @property
    def notes(self) -> tuple[str, ...]:
        """A refused change has none, since they say what was entrenched or accepted."""
        return () if self.refusal else (*self.candidate.notes, *(self.plugins.notes if self.plugins else ()))

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The likely mistakes in the files, and the obligations that the proofs leave open.

        They take the solver, so they are worked out when first read.
        """
        change = self.candidate.change
        compiled = Compilation(tuple(change.sources), change.files, tuple(change.warnings))
        linted = with_warnings(compiled, limits=change.limits).diagnostics
        proved = (found for proof in self.candidate.proofs.values() for found in diagnostics_of(proof))
        return (*linted, *(found for found in proved if found.severity == "warning"))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (*self.warnings, *self.candidate.problems)

    @cached_property
    def impact(self) -> Impact:
        return self.plugins.impact if self.plugins else Impact()

    @property
    def mounted(self) -> tuple[str, ...]:
        return self.plugins.mounted if self.plugins else ()

    @property
    def reused(self) -> tuple[str, ...]:
        return self.impact.reused

    @property
    def rewired(self) -> tuple[str, ...]:
        return self.impact.rewired

    @property
    def closed(self) -> tuple[str, ...]:
        return self.impact.closed

    def to_dict(self) -> dict[str, Any]:
        meaning = self.meaning
        return {
            "ok": self.refusal is None,
            "dry_run": self.dry_run,
            "changed": self.changed,
            "generation": None if self.refusal else self.generation,
            "generation_id": None if self.refusal else self.generation_id,
            "certificate": self.certificate,
            "changes": [asdict(delta) for delta in self.changes],
            "notes": list(self.notes),
            "diagnostics": [diagnostic_json(found) for found in self.diagnostics],
            "coalitions": {name: summary(proof) for name, proof in self.candidate.proofs.items()},
            "meaning": meaning and meaning.to_json(),
            "reviews": [review.to_dict() for review in self.reviews or ()],
            "runs": [asdict(run) for run in self.runs],
            "impact": self.impact.to_dict() if self.plugins else None,
        }

"""What the commands that change a generation print."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import typer

from cc2.cli.output import echo, print_json, wants_color
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.prover.reporting import diagnostics_of, summary
from cc2.compiler.rendering import diagnostic_json, inert, render_diagnostics
from cc2.runtime.composition.resolve.impact import Impact
from cc2.runtime.registry.changes.change import Candidate, Change
from cc2.runtime.registry.errors import PublishRefused
from cc2.runtime.registry.records import REVISED_KINDS, generation_label
from cc2.runtime.review.reviews import PinnedRun, Review, count_of, listed, meaning_lines, overall


@dataclass(kw_only=True)
class PublishReport:
    """Filled in as a command goes. `refusal` is set when the answer is no, and `reviews` once meaning is compared."""

    change: Change
    dry_run: bool = False
    warnings: Sequence[Diagnostic] = ()
    candidate: Candidate | None = None
    certificate: str | None = None
    refusal: PublishRefused | None = None
    reviews: Sequence[Review] | None = None
    runs: tuple[PinnedRun, ...] = ()
    impact: Impact | None = None

    def finish(self, *, as_json: bool) -> None:
        if as_json:
            print_json(self._to_dict())
        else:
            if diagnostics := self._diagnostics():
                echo(render_diagnostics(diagnostics, self.change.sources, color=wants_color(err=True)) + "\n", err=True)
            for line in itertools.dropwhile(lambda line: not line, self._details()):
                echo(inert(line))
            echo(inert(self._verdict()), err=self.refusal is not None)
        if self.refusal:
            raise typer.Exit(self.refusal.exit_code)

    def _diagnostics(self) -> list[Diagnostic]:
        proofs = self.candidate.proofs.values() if self.candidate else ()
        obligations = (found for proof in proofs for found in diagnostics_of(proof) if found.severity == "warning")
        return [*self.warnings, *obligations, *(self.refusal.problems if self.refusal else ())]

    def _notes(self) -> list[str]:
        """A refused change entrenches nothing."""
        return list(self.candidate.notes) if self.candidate and not self.refusal else []

    def _details(self) -> Iterator[str]:
        if self.candidate and not self.refusal:
            deltas = sorted(self.candidate.deltas, key=lambda delta: delta.kind not in REVISED_KINDS)
            yield from (line.strip() for line in listed(list(map(str, deltas))))
            yield from (
                f"proved coalition {p.coalition}@{p.revision} admissible" for p in self.candidate.proofs.values()
            )
        yield from self._meaning()
        if self.impact and (self.impact.mounted or self.impact.rewired or self.impact.closed):
            yield from ("", *self.impact.to_text().splitlines())
        if self.runs:
            yield f"live runs that stay pinned: {count_of(self.runs)}"
            yield from listed(list(map(str, self.runs)))
        yield from [""] if self.reviews else ()
        yield from (f"note: {note}" for note in self._notes())

    def _meaning(self) -> Iterator[str]:
        """What is added or retired has its line among the changes, so it shows only in the overall meaning."""
        reviews = self.reviews or []
        added_or_retired = (
            {(d.kind, d.name) for d in self.candidate.deltas if d.action != "changed"} if self.candidate else ()
        )
        shown = [
            review for review in reviews if review.kind == "scope" or (review.kind, review.name) not in added_or_retired
        ]
        for review in shown:
            yield from ("", *review.structure())
            yield from (f"  {line}" for line in review.lines())
        if len(reviews) > 1 or len(shown) < len(reviews):
            first, *rest = meaning_lines(overall(reviews))
            yield from ("", f"overall {first}", *rest)

    def _verdict(self) -> str:
        if self.refusal or self.candidate is None:
            recorded = f" ({self.refusal.certificate})" if self.refusal and self.refusal.certificate else ""
            return f"{'would be refused' if self.dry_run else 'refused'}: nothing was changed{recorded}"
        label = generation_label(self.candidate.generation)
        if self.candidate.empty:
            moved = self.candidate.moved and not self.dry_run
            state = f"{label} is still current" if self.candidate.base else "the store holds no generation"
            return f"nothing to publish: {state}" + ("; its source lines now follow these files" if moved else "")
        if self.dry_run:
            return f"dry run: would publish {label}; nothing was written"
        return f"published {label} ({self.certificate})"

    def _to_dict(self) -> dict[str, Any]:
        accepted = None if self.refusal else self.candidate
        proofs = self.refusal.proofs if self.refusal else self.candidate.proofs if self.candidate else {}
        return {
            "ok": self.refusal is None,
            "dry_run": self.dry_run,
            "changed": accepted is not None and not accepted.empty,
            "generation": accepted and accepted.generation,
            "generation_id": accepted and generation_label(accepted.generation),
            "certificate": self.refusal.certificate if self.refusal else self.certificate,
            "changes": [asdict(delta) for delta in (accepted.deltas if accepted else ())],
            "notes": self._notes(),
            "diagnostics": [diagnostic_json(found) for found in self._diagnostics()],
            "coalitions": {name: summary(proof) for name, proof in proofs.items()},
            "meaning": None if self.reviews is None else overall(self.reviews).to_json(),
            "reviews": [review.to_dict() for review in self.reviews or ()],
            "runs": [asdict(run) for run in self.runs],
            "impact": self.impact and self.impact.to_dict(),
        }

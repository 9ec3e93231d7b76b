"""Carrying a change out for a command: against the live workers, or through the operator's app."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from cc2.cli.app_loading import harness_with_app
from cc2.compiler.analysis.limits import MAX_REFUSALS
from cc2.compiler.diagnostics import Diagnostic
from cc2.runtime.composition.reconcile.live_workers import live_worker_check
from cc2.runtime.composition.resolve.generation import StoredAppInfo
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.changes.change import Candidate, Change
from cc2.runtime.registry.errors import PublishRefused, Stale
from cc2.runtime.registry.registry import Registry
from cc2.runtime.review.changes import review_change
from cc2.runtime.review.reviews import live_runs
from cc2.runtime.store.store import Store

from .report import PublishReport

if TYPE_CHECKING:
    from cc2.runtime.harness.harness import Harness


@contextmanager
def _noting_refusal(report: PublishReport) -> Iterator[None]:
    try:
        yield
    except PublishRefused as refusal:
        report.refusal = refusal


def rehearse(store: Store, report: PublishReport, *, no_looser: bool = False) -> None:
    """Every check, with nothing written."""
    registry = Registry(store)
    candidate = candidates.preview(registry, report.change)
    found = [*(() if candidate.problems else live_worker_check(registry)(candidate))]
    found += _review(registry, candidate, report, no_looser=no_looser)
    report.candidate = candidate = candidates.with_problems(candidate, found)
    _note_runs(store, report)
    if candidate.problems:
        report.refusal = PublishRefused(candidate.problems, proofs=candidate.proofs)


def carry_out(store: Store, report: PublishReport, *, no_looser: bool = False) -> None:
    """A candidate that was rehearsed is committed as it is, unless the store has moved on."""
    registry = Registry(store)

    def check(candidate: Candidate) -> list[Diagnostic]:
        found = live_worker_check(registry)(candidate)
        return found + _review(registry, candidate, report, no_looser=True) if no_looser else found

    with _noting_refusal(report):
        try:
            published = report.candidate and candidates.commit(registry, report.candidate)
        except Stale:
            published = None
        published = published or candidates.apply(registry, report.change, check=check)
        report.candidate, report.certificate = published.candidate, published.certificate
        _note_runs(store, report)


async def through_app(store: Store, report: PublishReport, app: str, *, no_looser: bool) -> None:
    async def publish(change: Change, *, dry_run: bool) -> Candidate:
        done = await harness.composer.publish(change, dry_run=dry_run)
        report.candidate, report.certificate, report.impact = done.candidate, done.certificate, done.impact
        assert done.candidate is not None
        return done.candidate

    change = report.change
    async with harness_with_app(store, app) as harness:
        await store.call(_drop_former_entries, harness)
        with _noting_refusal(report):
            if report.dry_run or no_looser:
                candidate = await publish(change, dry_run=True)
                if looser := _review(harness.registry, candidate, report, no_looser=no_looser):
                    if report.dry_run:
                        raise PublishRefused(looser, proofs=candidate.proofs)
                    candidates.refuse(harness.registry, candidate, looser)
                # It is known to be no looser only than the generation that it was compared with.
                change = replace(change, expected_generation=candidate.base)
            if not report.dry_run:
                await publish(change, dry_run=False)
            _note_runs(store, report)


def _drop_former_entries(harness: "Harness") -> None:
    """An app that is named speaks for all root entries, even when it gives none."""
    with harness.store.read() as tx:
        stored = StoredAppInfo(harness.registry, tx, harness.registry.current(tx)).host
    for name in stored.keys() - harness.composer.host.keys():
        harness.composer.draft.host[name] = None


def _review(registry: Registry, candidate: Candidate, report: PublishReport, *, no_looser: bool) -> list[Diagnostic]:
    reviews = review_change(registry, candidate, mounted=report.impact.mounted if report.impact else ())
    report.reviews = [review for review in reviews if not review.uneventful]
    return [found for review in report.reviews if no_looser and (found := review.loosening)][:MAX_REFUSALS]


def _note_runs(store: Store, report: PublishReport) -> None:
    """Those of what is retired or replaced, unless a review lists them."""
    reviewed = {review.name for review in report.reviews or () if review.replaces}
    left = [d for d in (report.candidate.deltas if report.candidate else ()) if d.before and d.name not in reviewed]
    with store.read() as tx:
        report.runs = tuple(dict.fromkeys(run for delta in left for run in live_runs(tx, delta.name, delta.before)))

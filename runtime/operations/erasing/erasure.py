"""The stages of an erasure.

It first marks threads as erased, after which nothing can be added to them. Then it removes their rows, and last it
rewrites the database's files. The marks say which stages remain, so any later erasure finishes one that was killed.
"""

from collections.abc import Sequence
from typing import TypedDict

from cc2.errors import StoreError
from cc2.runtime import counts
from cc2.runtime.runs import abandon, delete_expired
from cc2.runtime.store import Store, Transaction, follower, hashing, rewriting, text_index
from cc2.runtime.store.repositories import call_indexes, requesters, runs, threads, workers
from cc2.runtime.store.repositories.erasing import candidates, certificate_rows, erased_threads, rows
from cc2.runtime.store.repositories.erasing.erased_threads import ErasedThreadRow
from cc2.runtime.store.repositories.registry import registry_state

from .batches import CERTIFICATES, ROWS, THREADS, certificate_batches, in_batches, writing
from .certifying import ErasureCertifier
from .choosing import ErasureTarget, ThreadSurvey, survey
from .clearing import clear
from .quotes import quoting_certificates
from .reports import ErasureIncomplete, ErasureReport

# Live calls wait while this much is copied, which must take much less than a lease.
LARGEST_REWRITE_IN_USE = 250_000_000
# A store with no worker is still in use for this long after a call.
_IDLE_SECONDS = 60
_ADVICE = "Repeat the command with --rewrite at a quiet time"


class ErasureOptions(TypedDict, total=False):
    """The options of `erase`."""

    dry_run: bool
    rewrite: bool | None
    reason: str
    reviewer: str


def erase(
    store: Store,
    target: ErasureTarget,
    *,
    dry_run: bool = False,
    rewrite: bool | None = None,
    reason: str = "",
    reviewer: str = "",
) -> ErasureReport:
    """Erases the target's threads but for those with a live run. Raises `ErasureIncomplete` if bytes may remain.

    `rewrite` says whether to rewrite the database's files. By default it does, unless the store is large and in use.
    """
    report = ErasureReport(dry_run=dry_run)
    with store.read() as tx:
        began, report.resumed_threads = tx.now(), len(erased_threads.unfinished(tx))
        names = target.threads(tx, began)
        if target.by == "thread" and not names:
            report.similar_threads = candidates.threads_ending_in(tx, f"/{target.name}", limit=3)
    if dry_run:
        _preview(store, target, names, began, report)
        return report
    if names:
        # An erased certificate does not say which call it is about, nor whether an answer edited that.
        follower.catch_up(store, counts.TABLE)
    certifier = ErasureCertifier(target, reason, reviewer)
    for batch in in_batches(names, THREADS):
        with writing(store) as tx:
            for name in batch:
                threads.lock(tx, name)
            found = survey(tx, target, batch, began)
            _mark(tx, found, target, certifier)
        found.add_to(report, target)
    if target.by == "user":
        with writing(store) as tx:
            requesters.forget(tx, target.name)
    with store.read() as tx:
        marked = erased_threads.unfinished(tx)
    report.quoting_certificates = _erase_quotes(store, marked, certifier)
    if named := [each.name for each in marked if each.name is not None]:
        clear(store, named, certifier)
    delete_expired(store)
    report.certificate, report.in_files = certifier.first, bool(marked) and store.kind != "memory"
    if marked and rewrite is not False:
        _rewrite(store, marked, report, forced=bool(rewrite))
    return report


def _preview(store: Store, target: ErasureTarget, names: Sequence[str], began: float, report: ErasureReport) -> None:
    erasable: list[str] = []
    for batch in in_batches(names, THREADS):
        with store.read() as tx:
            found = survey(tx, target, batch, began)
        found.add_to(report, target)
        erasable += found.erasable
    if target.kind == "erase":
        report.quoting_certificates = len(quoting_certificates(store, erasable))


def _mark(tx: Transaction, found: ThreadSurvey, target: ErasureTarget, certifier: ErasureCertifier) -> None:
    if not found.erasable:
        return
    for idle_guard in sorted(run.id for run in found.runs if run.is_live):
        if (row := runs.get(tx, idle_guard, lock=True)).live_thread is not None:
            abandon(tx, row)
    rows.close_threads(tx, found.erasable)
    # So that a small erasure has one certificate.
    sizes = certificate_rows.sizes_of_runs(tx, [run.id for run in found.runs[:ROWS]], most=CERTIFICATES)
    certificate = certifier.begin(tx, len(found.erasable), len(found.runs), next(certificate_batches(sizes), []))
    marks = [
        ErasedThreadRow(hashing.thread_alias(name, tx.alias_key), name, tx.now(), target.kind, certificate)
        for name in found.erasable
    ]
    erased_threads.insert(tx, marks)


def _erase_quotes(store: Store, marked: Sequence[ErasedThreadRow], certifier: ErasureCertifier) -> int:
    """A prune leaves them, as a certificate is kept for its own age."""
    if not (names := [each.name for each in marked if each.name is not None and each.kind == "erase"]):
        return 0
    # Waits for the verdicts that may have read the threads before they were marked. No later one can.
    with store.write() as tx:
        registry_state.lock(tx)
    quoting = quoting_certificates(store, names)
    for batch in certificate_batches(quoting):
        with writing(store) as tx:
            certifier.erase_evidence(tx, batch)
    return len(quoting)


def _rewrite(store: Store, marked: Sequence[ErasedThreadRow], report: ErasureReport, *, forced: bool) -> None:
    if not forced and (size := rewriting.bytes_at_once(store)) > LARGEST_REWRITE_IN_USE and _is_in_use(store):
        cause = f"rewriting {size // 1_000_000:,} MB would hold up the calls that use the store"
        raise ErasureIncomplete(f"{cause}. {_ADVICE}", report)
    try:
        text_index.compact(store)
        rewriting.rewrite_files(store, give_way=not forced)
    except rewriting.GaveWay as error:
        raise ErasureIncomplete(f"{error}. {_ADVICE}", report) from None
    except StoreError as error:
        raise ErasureIncomplete(f"{error}. Repeat the command to finish", report) from None
    for batch in in_batches(marked, ROWS):
        with writing(store) as tx:
            erased_threads.finish(tx, [each.alias for each in batch])
    report.in_files = False


def _is_in_use(store: Store) -> bool:
    with store.read() as tx:
        status, _ = call_indexes.status_and_covering(tx, (), "", until=tx.now())
        return bool(workers.live(tx)) or (status.latest_at or 0) > tx.now() - _IDLE_SECONDS

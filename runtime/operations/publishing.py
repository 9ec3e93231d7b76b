"""Publishing a change: the one preview and the one commit loop.

Publishing files, installing from Python, retiring and rolling back all come through here. One attempt:

1. Check the change against the current generation: revisions, floors and proofs.
2. With `fail_on="looser"`, review what it means.
3. Have the target mount it.
4. Commit it, or certify the refusal. If another publisher came first, start again.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, TypeAlias, TypedDict, Unpack

from cc2.compiler.analysis import MAX_REFUSALS
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.pipeline import analyze
from cc2.compiler.prover import ProofLimits
from cc2.errors import BadInput

from ..composition.reconcile import Composer
from ..registry import Delta, PublishRefused, Registry, Stale
from ..registry.changes import Candidate, Change, candidates
from ..review import ChangeReview, live_runs
from ..sources import StrPath, read_sources
from .results import PublishResult
from .targets import LiveWorkers, PublishTarget

FailOn: TypeAlias = Literal["looser"] | None

MAX_ATTEMPTS = 50


class ChangeOptions(TypedDict, total=False):
    """The fields of `Change` that any action may set."""

    accept_model_change: str | None
    reason: str
    reviewer: str
    expected_generation: int | None
    limits: ProofLimits
    progress: Callable[[str], None] | None


def change_of_files(
    paths: StrPath | Iterable[StrPath],
    *,
    contracts: StrPath | None = None,
    prune: bool | None = False,
    **options: Unpack[ChangeOptions],
) -> Change:
    """Reads and compiles a whole program.

    Its coalitions are proved when the change is checked, against the agents installed from Python too.
    """
    compiled = analyze(read_sources(paths, contracts=contracts))
    program = compiled.require_program()
    return Change(files=program, sources=compiled.sources, warnings=compiled.diagnostics, prune=prune, **options)


async def publish(
    target: PublishTarget,
    change: Change,
    *,
    dry_run: bool = False,
    fail_on: FailOn = None,
    checked: Candidate | None = None,
) -> PublishResult:
    """Commits the change as a new generation, or previews it. A refusal is returned in the result, not raised.

    `checked` is a candidate that was already made of this change. It spares the first attempt its proofs.
    """
    if fail_on not in (None, "looser"):
        raise BadInput(f'fail_on is "looser" or None, not {fail_on!r}')
    if dry_run:
        return await target.call(preview, target, change, fail_on=fail_on)
    for _ in range(MAX_ATTEMPTS):
        try:
            return await _attempt(target, change, fail_on, checked)
        except Stale:
            if change.expected_generation is not None:
                raise
            checked = None
    raise Stale(f"other publishers came first {MAX_ATTEMPTS} times in a row; nothing was changed")


async def publish_with_app(
    composer: Composer, change: Change, *, dry_run: bool = False, fail_on: FailOn = None
) -> PublishResult:
    """`publish` through a harness, together with its pending changes."""
    async with composer.publication(dry_run=dry_run) as target:
        return await publish(target, change, dry_run=dry_run, fail_on=fail_on)


async def publish_pending(target: PublishTarget) -> None:
    """Publishes only a harness's pending changes, and raises a refusal. A harness does this before a run."""
    (await publish(target, Change())).unless_refused()


def publish_without_app(
    registry: Registry,
    change: Change,
    *,
    dry_run: bool = False,
    fail_on: FailOn = None,
    checked: Candidate | None = None,
) -> PublishResult:
    """`publish` as a blocking call, for a process that has no app to mount."""
    # `LiveWorkers` never suspends, so one step runs the coroutine to its end. Under an event loop, Ctrl-C could not
    # interrupt a proof.
    try:
        publish(LiveWorkers(registry), change, dry_run=dry_run, fail_on=fail_on, checked=checked).send(None)
    except StopIteration as finished:
        result: PublishResult = finished.value
        return result
    raise AssertionError("publishing without an app waited for an event loop")


def preview(target: PublishTarget, change: Change, *, fail_on: FailOn = None, review: bool = True) -> PublishResult:
    """Runs every check, and mounts and writes nothing. Without `review`, meaning is left for the caller to compare."""
    result = _predict(target, PublishResult(candidate=_check(target, change), dry_run=True))
    if review:
        result = _review(target.registry, result, fail_on)
    result = _with_pinned_runs(target.registry, result)
    return _refused(result, certificate=None) if result.candidate.problems else result


async def _attempt(target: PublishTarget, change: Change, fail_on: FailOn, checked: Candidate | None) -> PublishResult:
    registry = target.registry
    await target.catch_up()
    result = PublishResult(candidate=checked or await target.call(_check, target, change))
    if fail_on and not result.candidate.problems:
        result = await target.call(lambda: _review(registry, _predict(target, result), fail_on))
    if not result.candidate.problems:
        result = _with_problems(result, await target.mount(result.candidate))
    if result.candidate.problems:
        await target.on_refusal(result.candidate)
        return _refused(result, certificate=await target.call(candidates.certify_refusal, registry, result.candidate))
    committed, plugins = await target.commit(result.candidate)
    result = replace(result, candidate=committed.candidate, certificate=committed.certificate, plugins=plugins)
    return await target.call(_with_pinned_runs, registry, result) if _replaced(result) else result


def _check(target: PublishTarget, change: Change) -> Candidate:
    return candidates.check(target.registry, target.with_pending(change))


def _predict(target: PublishTarget, result: PublishResult) -> PublishResult:
    if result.candidate.problems:
        return result
    problems, plugins = target.predict(result.candidate)
    return _with_problems(replace(result, plugins=plugins), problems)


def _review(registry: Registry, result: PublishResult, fail_on: FailOn) -> PublishResult:
    every = ChangeReview.of_candidate(registry, result.candidate, mounted=result.mounted).reviews()
    reviews = tuple(review for review in every if not review.unaffected)
    looser = [error for review in reviews if fail_on and (error := review.loosening)]
    return _with_problems(replace(result, reviews=reviews), looser[:MAX_REFUSALS])


def _with_problems(result: PublishResult, problems: Iterable[Diagnostic]) -> PublishResult:
    return replace(result, candidate=result.candidate.with_problems(problems))


def _replaced(result: PublishResult) -> list[Delta]:
    """The changes by which a revision stops being live, except those whose review lists their runs already."""
    reviewed = {(review.kind, review.name) for review in result.reviews or () if review.replaces}
    deltas = result.candidate.deltas
    return [delta for delta in deltas if delta.before and (delta.kind, delta.name) not in reviewed]


def _with_pinned_runs(registry: Registry, result: PublishResult) -> PublishResult:
    with registry.store.read() as tx:
        runs = [run for each in _replaced(result) for run in live_runs(tx, each.kind, each.name, each.before)]
    return replace(result, runs=tuple(dict.fromkeys(runs)))


def _refused(result: PublishResult, *, certificate: str | None) -> PublishResult:
    candidate = result.candidate
    refusal = PublishRefused(
        candidate.problems, sources=candidate.change.sources, proofs=candidate.proofs, certificate=certificate
    )
    return replace(result, refusal=refusal, certificate=certificate)

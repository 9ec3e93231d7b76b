"""Prints the result of `cc2 publish`, `retire` or `rollback`."""

import itertools
from collections.abc import Iterator

import typer

from cc2.cli.output import echo, print_json, wants_color
from cc2.compiler.rendering import inert, render_diagnostics
from cc2.runtime.operations import PublishResult
from cc2.runtime.registry import REVISED_KINDS
from cc2.runtime.review import count_of, listed, meaning_lines, overall


def print_result(result: PublishResult, *, as_json: bool) -> None:
    """Exits with the refusal's code if there is one."""
    if as_json:
        print_json(result.to_dict())
    else:
        if result.diagnostics:
            sources = result.candidate.change.sources
            echo(render_diagnostics(result.diagnostics, sources, color=wants_color(err=True)) + "\n", err=True)
        for line in itertools.dropwhile(lambda line: not line, _details(result)):
            echo(inert(line))
        echo(inert(_last_line(result)), err=result.refusal is not None)
    if result.refusal:
        raise typer.Exit(result.refusal.exit_code)


def _details(result: PublishResult) -> Iterator[str]:
    if not result.refusal:
        changes = sorted(result.changes, key=lambda delta: delta.kind not in REVISED_KINDS)
        yield from (line.strip() for line in listed(list(map(str, changes))))
        for proof in result.candidate.proofs.values():
            yield f"proved coalition {proof.coalition}@{proof.revision} admissible"
    yield from _meaning(result)
    if result.mounted or result.rewired or result.closed:
        yield from ("", *result.impact.to_text().splitlines())
    if result.runs:
        yield f"live runs that stay pinned: {count_of(result.runs)}"
        yield from listed(list(map(str, result.runs)))
    if result.reviews:
        yield ""
    yield from (f"note: {note}" for note in result.notes)


def _meaning(result: PublishResult) -> Iterator[str]:
    """What is added or retired has its line among the changes, so it shows only in the overall meaning."""
    reviews = result.reviews or ()
    added_or_retired = {(delta.kind, delta.name) for delta in result.candidate.deltas if delta.action != "changed"}
    shown = [each for each in reviews if each.kind == "scope" or (each.kind, each.name) not in added_or_retired]
    for review in shown:
        yield from ("", *review.structure())
        yield from (f"  {line}" for line in review.lines())
    if len(reviews) > 1 or len(shown) < len(reviews):
        first, *rest = meaning_lines(overall(reviews))
        yield from ("", f"overall {first}", *rest)


def _last_line(result: PublishResult) -> str:
    if result.refusal:
        recorded = f" ({result.certificate})" if result.certificate else ""
        return f"{'would be refused' if result.dry_run else 'refused'}: nothing was changed{recorded}"
    if not result.changed:
        moved = result.candidate.moved and not result.dry_run
        state = f"{result.generation_id} is still current" if result.generation else "the store holds no generation"
        return f"nothing to publish: {state}" + (
            "; its messages and source lines now follow these files" if moved else ""
        )
    if result.dry_run:
        return f"dry run: would publish {result.generation_id}; nothing was written"
    return f"published {result.generation_id} ({result.certificate})"

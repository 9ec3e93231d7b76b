"""`cc2 runs`: list runs, or show the steps of one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.options import StoreOption, open_store
from cc2.cli.output import Json, echo, print_json
from cc2.compiler.rendering import inert
from cc2.runtime.calls import StepRecord
from cc2.runtime.wording import age

from .shared import print_waiting, repeated_options

if TYPE_CHECKING:
    from cc2.runtime.store import Store


def runs(
    run: Annotated[str | None, typer.Argument(help="Show this run's steps and facts.", metavar="[RUN]")] = None,
    state: Annotated[str | None, typer.Option(help="live, running, paused, lost, completed, failed...")] = None,
    agent: Annotated[
        str | None, typer.Option(help="Only the runs that pin this agent or coalition: NAME or NAME@REVISION.")
    ] = None,
    thread: Annotated[str | None, typer.Option(help="Only the runs of this thread.")] = None,
    user: Annotated[str | None, typer.Option(help="Only the runs for this user.")] = None,
    since: Annotated[
        str | None, typer.Option(help="Only the runs started from then: 2h, 7d, a date or a time.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Only the runs started until then. A date is included.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many of the newest to list.")] = 50,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """List runs with their pins, and what waits for a person."""
    from cc2.runtime.runs import mark_lost, reads
    from cc2.runtime.views import runs as run_views

    with open_store(store) as opened:
        mark_lost(opened)
        if run is not None:
            return _show(opened, run, as_json, repeated_options(store))
        with opened.read() as tx:
            page = run_views.listing(
                tx, state=state, agent=agent, thread_id=thread, user=user, since=since, until=until, limit=limit
            )
            found, waiting, now = page.items, reads.waiting(tx, limit=None), tx.now()
        if filtered := state or agent or thread or user or since or until:
            listed = {each.id for each in found}
            waiting = [step for step in waiting if step.run in listed]
        _warn_of_damage(opened, waiting[:limit])
    if page.next:
        echo(f"note: there are more runs than these {limit}; raise --limit to list them", err=True)
    if as_json:
        return print_json({"runs": [each.to_dict() for each in found], "pending": [each.to_dict() for each in waiting]})
    if not found:
        return echo("No run matches." if filtered else "No runs. Start one with: cc2 run NAME")
    rows = [
        (
            each.id,
            each.identity + " (guard)" * each.is_guard,
            each.generation_id,
            each.state + " (answered)" * each.ready,
            age(now - each.started_at),
            each.thread_id or "",
        )
        for each in found
    ]
    _print_table([("RUN", "PIN", "GENERATION", "STATE", "AGE", "THREAD"), *rows])
    for step in waiting[:limit]:
        print_waiting(step, repeated_options(store))
    return None


def _show(store: Store, run_id: str, as_json: bool, options: str) -> None:
    from cc2.runtime.registry import Registry
    from cc2.runtime.runs import inbox, reads
    from cc2.runtime.views import runs as run_views

    with store.read() as tx:
        run_id = run_views.whole_id(tx, run_id)
        run, steps = reads.run(tx, run_id), reads.steps(tx, run_id, limit=None)
        facts = inbox.facts(tx, Registry(store), run_id)
    _warn_of_damage(store, [step for step in steps if step.open])
    if as_json:
        print_json({**run.to_dict(), "steps": [step.to_dict() for step in steps], "facts": facts})
        return
    echo(inert(f"{run.id} of {run.identity} in {run.generation_id}: {run.state}"))
    words = {True: "true", False: "false", None: "unknown"}
    notes = {
        "thread": run.thread_id,
        "members": ", ".join(f"{name}@{revision}" for name, revision in run.members.items()),
        "cause": run.error,
        "facts": ", ".join(f"{name}={words[value]}" for name, value in facts.items()),
    }
    _print_table([(f"  {name}:", note) for name, note in notes.items() if note])
    _print_table([(f"  {step.number}", step.id, step.state, _made_for(step) + step.sentence) for step in steps])
    for step in (step for step in steps if step.open):
        print_waiting(step, options)
    is_unsettled = any(step.holds_run if run.ready else step.state == "unknown" for step in steps)
    if (run.state == "lost" or run.ready) and not is_unsettled:
        echo("\n" + inert(f"To go on: cc2 run --resume {run.id}{options} --app MODULE:FUNCTION"))


def _warn_of_damage(store: Store, waiting: Sequence[StepRecord]) -> None:
    from cc2.runtime.store import display

    with store.read() as tx:
        shown = {step.id: display.named(tx, step.certificate) for step in waiting if step.certificate}
    for step_id, certificate in shown.items():
        if certificate.warning:
            echo(f"warning: the certificate of {step_id} {certificate.warning}; run `cc2 audit verify`", err=True)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo(inert("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()))


def _made_for(step: StepRecord) -> str:
    return " > ".join(step.path.split("/")) + ": " if step.parent else ""

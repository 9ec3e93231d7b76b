"""`cc2 approve`, `deny`, `settle` and `cancel`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.cli.app_loading import AppOption
from cc2.cli.options import DryRunOption, ReasonOption, ReviewerOption, StoreOption, open_store, reviewer_name
from cc2.cli.output import Json, echo, print_json
from cc2.compiler.rendering import inert
from cc2.errors import BadInput

from .shared import FactOption, follow, parse_facts, repeated_options, with_harness

if TYPE_CHECKING:
    from cc2.runtime.calls import Reviewer, StepRecord
    from cc2.runtime.harness import Harness
    from cc2.runtime.observability import Redactor
    from cc2.runtime.operations import Answered, Forecast
    from cc2.runtime.store import Store

CallArgument = Annotated[
    str, typer.Argument(metavar="CALL", help="The id that `cc2 runs` shows, or that of a run with one waiting call.")
]
GroupOption = Annotated[
    list[str] | None,
    typer.Option("--group", "--groups", help="A group that the reviewer is in, for `by:`. Repeatable."),
]


def approve(
    call: CallArgument,
    arguments: Annotated[
        str | None, typer.Option("--args", "--arguments", metavar="JSON", help="Run it with these arguments instead.")
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change one argument. Repeatable.")
    ] = None,
    fact: FactOption = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    group: GroupOption = None,
    dry_run: DryRunOption = False,
    app: AppOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Approve a waiting call. With all its approvals, the gate judges it again. With --app, also resume its run."""
    from cc2.runtime.operations import answers, exact_json
    from cc2.runtime.registry import Registry
    from cc2.runtime.runs import reads

    edited, facts = None if arguments is None else exact_json("--args", arguments), parse_facts(fact)
    if arguments is not None and not isinstance(edited, dict):
        raise BadInput("--args must be a JSON object that holds all of the call's arguments")

    def given_for(step: StepRecord) -> dict[str, Any] | None:
        return _changed(step.arguments if edited is None else edited, changes) if changes else edited

    if dry_run:
        with open_store(store) as opened, opened.read() as tx:
            step, who = reads.named_step(tx, call), _stated(reviewer, group)
            forecast = answers.preview_approve(tx, Registry(opened), step, given_for(step), reviewer=who)
        return print_json(asdict(forecast)) if as_json else echo(_in_words("If you approve this", forecast))

    def answer(opened: Store, known: Redactor | None) -> Answered:
        with opened.read() as tx:
            step = reads.named_step(tx, call)
        return answers.approve(
            opened,
            step.id,
            arguments=given_for(step),
            facts=facts,
            reason=reason,
            reviewer=_stated(reviewer, group),
            expected_version=step.version,
            known=known,
        )

    return _answer(answer, store, app, as_json)


def deny(
    call: CallArgument,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    group: GroupOption = None,
    app: AppOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Refuse a waiting call. The model is told why. With --app, also resume its run."""
    from cc2.runtime.operations import answers

    def answer(opened: Store, known: Redactor | None) -> Answered:
        return answers.deny(opened, call, reason=reason, reviewer=_stated(reviewer, group), known=known)

    _answer(answer, store, app, as_json)


def settle(
    call: CallArgument,
    happened: Annotated[
        bool | None, typer.Option("--happened/--did-not-happen", help="Whether the call took effect.")
    ] = None,
    result: Annotated[str, typer.Option(metavar="JSON", help="What the tool would have returned.")] = "null",
    fact: FactOption = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    app: AppOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Say what became of a call that timed out or was cut off. With --app, also resume the run that waits for it."""
    from cc2.runtime.operations import answers, exact_json

    if happened is None:
        raise BadInput("say whether the call took effect: --happened or --did-not-happen")
    found = {"happened": happened, "result": exact_json("--result", result), "facts": parse_facts(fact)}

    def answer(opened: Store, known: Redactor | None) -> Answered:
        return answers.settle(opened, call, reason=reason, reviewer=reviewer_name(reviewer), known=known, **found)

    _answer(answer, store, app, as_json)


def cancel(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The id that `cc2 runs` shows.")],
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """End one run. It starts no further call."""
    from cc2.runtime.operations import run_control

    with open_store(store) as opened:
        ended = run_control.cancel(opened, run, reason=reason, reviewer=reviewer_name(reviewer)).run
    if as_json:
        print_json(ended.to_dict())
    else:
        outcome = "cancelled" if ended.state == "cancelled" else "cancelled; its worker is stopping it"
        echo(inert(f"{ended.id} of {ended.identity}: {outcome}"))


def _stated(reviewer: str | None, groups: Sequence[str] | None) -> Reviewer:
    from cc2.runtime.calls import Reviewer

    return Reviewer(reviewer_name(reviewer), tuple(name.strip() for each in groups or () for name in each.split(",")))


def _changed(arguments: Mapping[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    """A value that replaces text is text. Any other is read as JSON."""
    from cc2.runtime.operations import exact_json

    changed = dict(arguments)
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals or not name:
            raise BadInput(f"--set {change}: write it as NAME=VALUE")
        changed[name] = text if isinstance(arguments.get(name), str) else exact_json(f"--set {name}", text)
    return changed


def _answer(
    answer: Callable[[Store, Redactor | None], Answered], store: str | None, app: str | None, as_json: bool
) -> None:
    from cc2.runtime.operations import answers
    from cc2.runtime.registry import Registry
    from cc2.runtime.runs import reads

    async def answer_and_resume(harness: Harness) -> None:
        from cc2.runtime.runs import ThreadBusy

        step, _ = await harness.store.call(answer, harness.store, harness.redactor)
        if (run := await harness.store.aread(reads.ready_after, step)) is None:
            return _print_answer(step, as_json, None)
        if not as_json:
            echo(inert(step.sentence))
        try:
            await follow(harness, harness.runs.resume(run), as_json=as_json, store=store, app=app)
        except ThreadBusy:
            print_json(step.to_dict()) if as_json else echo(f"A worker is resuming {run}.")
        return None

    if app is not None:
        return with_harness(store, app, answer_and_resume)
    with open_store(store) as opened:
        step, _ = answer(opened, None)
        with opened.read() as tx:
            ready, outlook = reads.ready_after(tx, step), answers.outlook(tx, Registry(opened), step)
    if outlook is not None and outlook.outcome in ("deny", "escalate"):
        echo(_in_words("As things stand, it will not run", outlook), err=True)
    if step.notes.fingerprint and step.state == "approved":
        return _print_answer(step, as_json, "It is judged again, and runs, when the agent next asks for it.")
    command = f"cc2 run --resume {ready}{repeated_options(store)} --app MODULE:FUNCTION"
    return _print_answer(step, as_json, f"A worker will resume the run. With none: {command}" if ready else None)


def _in_words(heading: str, forecast: Forecast) -> str:
    return "\n".join(map(inert, [f"{heading}: {forecast.sentence}.", *forecast.notes]))


def _print_answer(step: StepRecord, as_json: bool, advice: str | None) -> None:
    if as_json:
        print_json(step.to_dict())
    else:
        echo("\n".join(map(inert, filter(None, (step.sentence, advice)))))

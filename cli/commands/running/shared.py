"""Option parsing and run reports that `run`, `runs` and the answering commands share."""

from __future__ import annotations

import json
import shlex
from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.cli.app_loading import harness_with_app
from cc2.cli.options import open_store
from cc2.cli.output import echo, echo_inert, json_text, print_json
from cc2.compiler.escapes import spelt_out
from cc2.compiler.rendering import inert
from cc2.compiler.semantics import show_concrete_call
from cc2.errors import BadInput, Cc2Error, StoreError
from cc2.runtime.wording import until

if TYPE_CHECKING:
    from cc2.runtime.calls import StepRecord
    from cc2.runtime.harness import Harness
    from cc2.runtime.runs import AgentResult

PAUSED = 3
LONGEST_CALL = 300

FactOption = Annotated[
    list[str] | None, typer.Option("--fact", metavar="NAME=VALUE", help="A fact's value: true or false. Repeatable.")
]


def parse_json(option: str, text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        hint = "; write straight double quotes" if text[error.pos : error.pos + 1] in tuple("'“”‘’") else ""
        raise BadInput(
            f"{option} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}{hint}"
        ) from None
    except (ValueError, RecursionError):
        raise BadInput(f"{option} is nested too deeply, or holds too long a number") from None


def parse_facts(given: Sequence[str] | None) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            parsed = value.lower() == "true" if value.lower() in ("true", "false") else float(value)
        except ValueError:
            raise BadInput(f"--fact {text}: write it as {name or 'NAME'}=true or {name or 'NAME'}=false") from None
        if facts.setdefault(name.removeprefix(":"), parsed) != parsed:
            raise BadInput(f"--fact gives {name} two values")
    return facts


def with_harness(
    store: str | None, app: str | None, work: Callable[[Harness], Awaitable[None]], **options: Any
) -> None:
    """Opens the store, loads the app into a harness, and runs `work` with it."""
    import asyncio

    async def main() -> None:
        async with harness_with_app(opened, app, **options) as harness:
            await work(harness)

    with open_store(store) as opened:
        asyncio.run(main())


async def follow(
    harness: Harness, running: Awaitable[AgentResult], *, as_json: bool, store: str | None, app: str | None
) -> None:
    """Waits for a run to end or pause and reports it. Exits with 3 if it paused."""
    from cc2.runtime.calls import readable
    from cc2.runtime.runs import RunStopped

    try:
        result = await running
    except RunStopped as stopped:
        if not as_json:
            await _print_unknown(harness, stopped.run_id, (), repeated_options(store, app))
            raise
        try:
            run = await harness.runs.get(stopped.run_id)
        except Cc2Error:
            # The store is what failed, and the first error names the run.
            raise stopped from None
        echo_inert(f"error: {stopped}", err=True)
        print_json({"ok": False, **run.to_dict(), "run_id": run.id, "error": str(stopped)})
        raise typer.Exit(stopped.exit_code) from None
    except Cc2Error:
        raise
    except Exception as error:
        raise Cc2Error(f"the run failed: {harness.redactor.error(error)}") from None
    run = await harness.runs.get(result.run_id)
    approvals = {step.id for step in result.pending}
    asked = [each.value for each in result.interrupts if not approvals.intersection(_texts(each.value))]
    asked = harness.redactor.value(readable(asked))
    if as_json:
        events = [{"name": event.name, "fields": event.fields} for event in result.events]
        found = {"events": events, "facts": result.facts, "interrupts": asked}
        pending = [step.to_dict() for step in result.pending]
        print_json({"ok": not result.interrupted, **run.to_dict(), "run_id": run.id, **found, "pending": pending})
    else:
        echo(inert(f"{run.id} of {run.identity} in {run.generation_id}: {run.state}"))
        for event in result.events:
            echo(inert(f"emitted {event.name} {json.dumps(event.fields, ensure_ascii=False)}"))
        if result.interrupted:
            _print_next(run.id, result.pending, asked, repeated_options(store, app))
        elif shown := harness.redactor.text(result.text or "") or (run.output and json_text(run.output)):
            echo("\n".join(map(inert, shown.splitlines())))
        await _print_unknown(harness, run.id, approvals, repeated_options(store, app))
    if result.interrupted:
        raise typer.Exit(PAUSED)


def repeated_options(store: str | None, app: str | None = None) -> str:
    """The options that the next command needs too. A URL may hold a password, so it is not echoed."""
    given = {"--store": "URL" if store and "://" in store else store, "--app": app}
    return "".join(f" {option} {shlex.quote(value)}" for option, value in given.items() if value)


def print_waiting(step: StepRecord, options: str) -> None:
    echo("\n" + spelt_out(step.sentence))
    call, shown = show_concrete_call(step.tool, step.arguments), step.sentence
    if step.state == "unknown":
        echo("  " + spelt_out(shown := call[:LONGEST_CALL]))
    if step.kind == "call" and call not in shown:
        echo(f"  Its arguments are cut short here. `cc2 runs {step.run} --json` has them whole.")
    facts = "".join(f" --fact {name}=true|false" for name in step.details.get("needs_facts", ()))
    if step.state == "waiting" and step.wait.has_terms:
        echo(inert(f"  It needs {step.wait.remaining}{until(step.expires_at)}."))
        if any(need.terms.by or need.terms.approvals > 1 for need in step.wait.needs):
            options = f" --reviewer NAME [--group GROUP]{options}"
    ways = ("--happened", "--did-not-happen")
    commands = (
        [f"settle {step.id} {way}" for way in ways]
        if step.state == "unknown"
        else [f"approve {step.id}{facts}", f"deny {step.id}"]
    )
    for command in commands:
        echo(inert(f"  cc2 {command}{options}"))


async def _print_unknown(harness: Harness, run_id: str, shown: Container[str], options: str) -> None:
    """A run may go on, and end, with a call whose outcome a person has yet to settle."""
    with suppress(StoreError):
        for step in await harness.runs.pending(run_id):
            if step.state == "unknown" and step.id not in shown:
                print_waiting(step, options)


def _print_next(run_id: str, pending: Sequence[StepRecord], asked: Sequence[Any], options: str) -> None:
    for step in pending:
        print_waiting(step, options)
    for question in asked:
        echo("\n" + inert(f"the graph asks: {json.dumps(question, ensure_ascii=False)}"))
    if asked:
        echo(inert(f"  cc2 run --resume {run_id} --answer JSON{options}"))


def _texts(value: object) -> list[str]:
    return [item for item in value.values() if isinstance(item, str)] if isinstance(value, dict) else []

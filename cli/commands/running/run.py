"""`cc2 run`: start or resume a run, and report how it ended."""

from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.app_loading import AppOption
from cc2.cli.options import StoreOption
from cc2.cli.output import Json
from cc2.errors import BadInput

from .shared import FactOption, follow, parse_facts, parse_json, with_harness

if TYPE_CHECKING:
    from cc2.runtime.harness import Harness


def run(
    name: Annotated[str | None, typer.Argument(help="A published agent or coalition.", metavar="NAME")] = None,
    event: Annotated[str | None, typer.Option(help="The event that picks the agent's behavior.")] = None,
    input: Annotated[str | None, typer.Option(metavar="JSON", help="The run's input.", show_default="{}")] = None,
    thread: Annotated[str | None, typer.Option(help="Go on with this thread's facts, totals and budgets.")] = None,
    fact: FactOption = None,
    user: Annotated[str | None, typer.Option(help="What rules read as `user`.")] = None,
    tenant: Annotated[str | None, typer.Option(help="What rules read as `tenant`.")] = None,
    resume: Annotated[str | None, typer.Option(metavar="RUN", help="Resume a paused or lost run instead.")] = None,
    answer: Annotated[
        str | None, typer.Option(metavar="JSON", help="With --resume: the answer to the graph's own interrupt.")
    ] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Repeated with this key, the command reports the same run.")
    ] = None,
    app: AppOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Run an agent or a coalition. Exits with 3 when the run pauses for a person."""
    if resume is None and (name is None or answer is not None):
        raise BadInput("name an agent or a coalition to run, or a run to go on with: cc2 run --resume RUN")
    if resume is not None and any((name, event, input, thread, fact, user, tenant)):
        raise BadInput("--resume goes on with a run as it was started, so it takes no name and no new input")
    given, facts = parse_json("--input", input or "{}"), parse_facts(fact)
    answers = {} if answer is None else {"resume": parse_json("--answer", answer)}

    async def work(harness: "Harness") -> None:
        if resume is not None:
            running = harness.runs.resume(resume, idempotency_key=idempotency_key, **answers)
        else:
            running = harness.runs.invoke(
                name or "",
                given,
                event=event,
                thread_id=thread,
                facts=facts,
                user_id=user,
                tenant_id=tenant,
                idempotency_key=idempotency_key,
            )
        await follow(harness, running, as_json=as_json, store=store, app=app)

    with_harness(store, app, work)

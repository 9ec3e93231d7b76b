"""`cc2 erase` and `cc2 prune`: remove users' data from the store."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.options import DryRunOption, ReasonOption, ReviewerOption, StoreOption, open_store, reviewer_name
from cc2.cli.output import Json, echo_inert, print_json
from cc2.errors import BadInput

if TYPE_CHECKING:
    from cc2.runtime.operations import ErasureOptions, ErasureTarget

Rewrite = Annotated[
    bool | None,
    typer.Option(
        "--rewrite/--no-rewrite",
        help="Rewrite the database's files, which holds up other writers, or leave that to a later erase or prune.",
        show_default="yes, unless the store is large and in use",
    ),
]


def erase(
    user: Annotated[list[str] | None, typer.Option(metavar="ID", help="Every thread that this user has used.")] = None,
    tenant: Annotated[list[str] | None, typer.Option(metavar="ID", help="Every thread of this tenant.")] = None,
    thread: Annotated[list[str] | None, typer.Option(metavar="ID", help="One thread, or a run that has none.")] = None,
    dry_run: DryRunOption = False,
    rewrite: Rewrite = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Erase the data of a user, a tenant or a thread, for good. Live runs are spared."""
    from cc2.runtime.operations import ErasureTarget

    # They are lists only so that a repeated option is refused: the last would win, and the others look erased.
    owners = {"user": user, "tenant": tenant, "thread": thread}
    given = [(by, name) for by, names in owners.items() for name in names or ()]
    if len(given) != 1:
        raise BadInput("give exactly one of --user, --tenant and --thread, once")
    options: ErasureOptions = {"dry_run": dry_run, "rewrite": rewrite, "reason": reason}
    _perform(ErasureTarget.of(**dict(given)), options | {"reviewer": reviewer_name(reviewer)}, store, as_json)


def prune(
    older_than: Annotated[list[str], typer.Option(metavar="AGE", help="How long a thread is unused, such as 90d.")],
    dry_run: DryRunOption = False,
    rewrite: Rewrite = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Erase the data of every thread that has not been used for some time, for good. Live runs are spared."""
    from cc2.runtime.operations import ErasureTarget

    if len(older_than) > 1:
        raise BadInput("give --older-than once")
    options: ErasureOptions = {"dry_run": dry_run, "rewrite": rewrite, "reason": reason}
    _perform(ErasureTarget.older_than(older_than[0]), options | {"reviewer": reviewer_name(reviewer)}, store, as_json)


def _perform(target: "ErasureTarget", options: "ErasureOptions", store: str | None, as_json: bool) -> None:
    from cc2.runtime.operations import erasing

    failure = None
    with open_store(store) as opened:
        try:
            report = erasing.erase(opened, target, **options)
        except erasing.ErasureIncomplete as error:
            report, failure = error.report, error
    if as_json:
        print_json({"ok": failure is None, **({"error": str(failure)} if failure else {}), **asdict(report)})
    else:
        echo_inert(
            "\n".join([*report.lines(), *([f"certificate: {report.certificate}"] if report.certificate else ())])
        )
    if failure is not None:
        echo_inert(f"error: {failure}", err=True)
        raise typer.Exit(failure.exit_code)

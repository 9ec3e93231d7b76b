"""`cc2 diff`: two revisions, by structure and by meaning."""

from typing import Annotated

import typer

from cc2.cli.options import FailOnOption, KindOption, NameArgument, StoreOption, open_store
from cc2.cli.output import Json, echo, print_json
from cc2.compiler.rendering import inert


def diff(
    name: NameArgument,
    old: Annotated[str, typer.Argument(help="A published revision.")],
    new: Annotated[str, typer.Argument(help="Another.")],
    kind: KindOption = None,
    store: StoreOption = None,
    fail_on: FailOnOption = None,
    as_json: Json = False,
) -> None:
    """Say whether NEW is equivalent to OLD, stricter, looser or both, and which stored decisions would flip."""
    from cc2.runtime.composition import Inspector
    from cc2.runtime.registry import Registry
    from cc2.runtime.review import review_revisions

    with open_store(store) as opened:
        registry = Registry(opened)
        review = review_revisions(registry, name, old, new, kind=kind.value if kind else None)
        with opened.read() as tx:
            structure = Inspector(registry).diff_agents(tx, name, old, new) if review.kind == "agent" else None
    failure = review.loosening if fail_on else None
    if as_json:
        impact = structure and structure.impact and structure.impact.to_dict()
        print_json({"ok": failure is None, **review.to_dict(), "impact": impact})
    else:
        for line in (*(structure.to_text().split("\n") if structure else review.structure()), "", *review.lines()):
            echo(inert(line))
        if failure:
            echo(inert(f"error: {failure.message}"), err=True)
    if failure:
        raise typer.Exit(1)

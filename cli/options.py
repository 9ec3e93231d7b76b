"""The options that several commands share."""

from __future__ import annotations

import getpass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from .output import wants_color

if TYPE_CHECKING:
    from cc2.runtime.store import Store

DEFAULT_STORE = ".cc2/store.db"

StoreOption = Annotated[
    str | None,
    typer.Option("--store", envvar="CC2_STORE", help="A file path or a database URL.", show_default=DEFAULT_STORE),
]
ReasonOption = Annotated[str, typer.Option("--reason", help="Why; the certificate records it.")]
ReviewerOption = Annotated[
    str | None, typer.Option("--reviewer", help="Who decided; the certificate records it.", show_default="your login")
]
NameArgument = Annotated[str, typer.Argument(help="An agent or a coalition.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and write nothing.")]
AcceptModelChangeOption = Annotated[
    str | None, typer.Option(metavar="REASON", help="Accept a change to how the facts behind a floor behave.")
]


class FailOnChoice(StrEnum):
    """The values of `--fail-on`."""

    LOOSER = "looser"


FailOnOption = Annotated[FailOnChoice | None, typer.Option(help="Exit 1 if a revision is looser, or might be.")]


class KindChoice(StrEnum):
    """The values of `--kind`."""

    AGENT = "agent"
    COALITION = "coalition"


KindOption = Annotated[KindChoice | None, typer.Option(help="Which NAME means, if an agent and a coalition share it.")]


def open_store(option: str | None, *, create: bool = False) -> Store:
    """Opens the store that `--store` names.

    It warns when it creates one, since publishing to a new store by mistake would bypass every floor.
    """
    from cc2.runtime.store import Store

    store = Store.open(DEFAULT_STORE if option is None else option, create=create)
    if store.created:
        where = store.address if store.kind == "sqlite" else store.name
        notice = (
            f"NOTE: created a NEW store at {where}\n"
            "      It remembers no earlier revision or floor. For an existing store, use --store or CC2_STORE."
        )
        typer.secho(notice, err=True, fg="yellow", bold=True, color=wants_color(err=True))
    return store


def reviewer_name(given: str | None) -> str:
    """The name given with `--reviewer`, or else the user's login."""
    try:
        return given or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"

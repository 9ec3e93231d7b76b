"""`cc2 lsp`: the language server."""

from typing import Annotated

import typer


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True, help="Some editors always pass this.")] = True,
) -> None:
    """Serve an editor over standard input and output, in the Language Server Protocol."""
    from cc2.cli.language_server import make_server

    make_server().start_io()

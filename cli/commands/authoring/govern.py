"""`cc2 govern`: one verdict, from a JSON request to a JSON certificate."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cc2.arith.document import BadInput, parse
from cc2.arith.wire import BAD_INPUT, judge
from cc2.compiler.escapes import spelt_out_lines
from cc2.compiler.rendering import inert


def govern(
    file: Annotated[str, typer.Argument(help="A JSON request, or - for standard input.")] = "-",
    quiet: Annotated[bool, typer.Option("--quiet", help="Print the certificate alone, with no summary.")] = False,
) -> None:
    """Choose among options under norms. Exit 0 decided, 1 nothing admissible, 2 bad input, 3 escalated."""
    try:
        certificate, exit_code = judge(parse(_read(file)))
    except BadInput as error:
        typer.echo(inert(f"error: {'standard input' if file == '-' else file}: {error}"), err=True)
        raise typer.Exit(BAD_INPUT) from None
    # Bytes, so that the certificate is UTF-8 whatever the locale.
    typer.echo(spelt_out_lines(json.dumps(certificate, indent=2, ensure_ascii=False)).encode())
    if not quiet:
        typer.echo(inert(certificate["note"]).encode(), err=True)
    raise typer.Exit(exit_code)


def _read(file: str) -> str:
    try:
        return (sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line}: not UTF-8; save it as UTF-8") from None

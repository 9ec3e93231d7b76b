"""`cc2 fmt`: one layout for .cc2 files."""

from pathlib import Path
from typing import Annotated

import typer

from cc2.cli.files import replace_file
from cc2.cli.output import Paths, echo
from cc2.compiler.rendering import inert


def fmt(
    paths: Paths,
    check: Annotated[bool, typer.Option("--check", help="Change nothing; exit 1 if a file would change.")] = False,
) -> None:
    """Lay out .cc2 files. Comments, line breaks inside statements and the meaning are kept."""
    from cc2.compiler.editing import format_source
    from cc2.compiler.pipeline import CompileError
    from cc2.runtime.sources import read_sources

    exit_code = 0
    for source in read_sources(paths):
        if source.path.endswith(".json"):
            continue
        try:
            formatted = format_source(source)
        except CompileError as error:
            echo(f"error: {error}\n", err=True)
            exit_code = 2
            continue
        if formatted != source.text:
            if check:
                exit_code = exit_code or 1
            else:
                replace_file(Path(source.path), [formatted.encode()])
            echo(f"{'would format' if check else 'formatted'} {inert(source.path)}")
    raise typer.Exit(exit_code)

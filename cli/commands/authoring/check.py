"""`cc2 check`: every error in a program, and each coalition's verdict."""

from enum import StrEnum
from typing import Annotated

import typer

from cc2.cli import output
from cc2.cli.output import DEFAULT_LIMITS, Contracts, Json, MaxNodes, MaxSeconds, Paths, Strict
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import github_annotation


class Format(StrEnum):
    """The values of `--format`."""

    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


def check(
    paths: Paths,
    strict: Strict = False,
    as_json: Json = False,
    style: Annotated[Format, typer.Option("--format", help="github prints annotations for a workflow.")] = Format.TEXT,
    contracts: Contracts = None,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
) -> None:
    """Check a program and prove its coalitions. Exit 0 fine, 1 refused, 2 bad source."""
    limits = ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds)
    compilation = output.compile_paths(paths, limits, contracts=contracts)
    exit_code = compilation.exit_code or int(strict and bool(compilation.diagnostics))
    if as_json or style is Format.JSON:
        from cc2.compiler.emit import report

        output.print_json(report(compilation, strict=strict))
    else:
        if style is Format.GITHUB:
            for found in compilation.diagnostics:
                output.echo(github_annotation(found))
        else:
            output.print_compilation(compilation)
        output.echo(f"{'failed' if exit_code else 'ok'}: {output.summary(compilation)}")
    raise typer.Exit(exit_code)

"""`cc2 test`: a program's `test` blocks, run through the gate."""

from typing import TYPE_CHECKING, Any

import typer

from cc2.cli import output
from cc2.cli.output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, Paths
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import diagnostic_json, inert, styled
from cc2.compiler.source import Span

if TYPE_CHECKING:
    from cc2.runtime.gate.offline import TestResult


def test(
    paths: Paths,
    as_json: Json = False,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
) -> None:
    """Run the test blocks through the gate, with no tool executed. Exit 0 passed, 1 failed, 2 bad source."""
    from cc2.runtime.gate.offline import run_tests

    compilation = output.compile_paths(paths, ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds))
    program = compilation.program
    results = [] if program is None else run_tests(program, compilation.proofs)
    failed = sum(bool(result.failures) for result in results)
    exit_code = 2 if program is None else int(failed > 0)
    if as_json:
        errors = [] if program else [diagnostic_json(found) for found in compilation.diagnostics]
        counts = {"passed": len(results) - failed, "failed": failed}
        output.print_json({"ok": not exit_code, **counts, "tests": list(map(_json, results)), "diagnostics": errors})
    elif program is None:
        output.print_diagnostics(compilation)
    else:
        for result in results:
            _print(result)
        output.echo(f"{len(results) - failed} passed, {failed} failed" if results else "there are no test blocks")
    raise typer.Exit(exit_code)


def _print(result: "TestResult") -> None:
    word, style = ("FAILED", "error") if result.failures else ("passed", "good")
    output.echo(f"{styled(word, style, color=output.wants_color())}  {inert(result.test.title)}")
    for failure in result.failures:
        output.echo(inert(f"  {failure.span}: {failure.message}"))
        for reason in failure.reasons:
            output.echo(inert(f"    {reason}"))


def _json(result: "TestResult") -> dict[str, Any]:
    failures = [
        {
            **_place(each.span),
            "expected": each.expected,
            "got": each.got,
            "message": each.message,
            "reasons": each.reasons,
        }
        for each in result.failures
    ]
    return {"title": result.test.title, **_place(result.test.span), "passed": not failures, "failures": failures}


def _place(span: Span | None) -> dict[str, Any]:
    return {} if span is None else {"file": span.file, "line": span.line}

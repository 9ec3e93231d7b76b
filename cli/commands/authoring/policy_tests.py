"""`cc2 test`: a program's `test` blocks, run through the gate."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.cli import output
from cc2.cli.output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, Paths
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import diagnostic_json, inert, styled
from cc2.compiler.semantics import show_clause
from cc2.compiler.source import Span
from cc2.runtime.wording import counted

if TYPE_CHECKING:
    from cc2.runtime.gate.offline import ClauseCoverage, TestResult


def test(
    paths: Paths,
    as_json: Json = False,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="List the clauses that the tests have not both passed and failed.")
    ] = False,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
) -> None:
    """Run the test blocks through the gate, with no tool executed. Exit 0 passed, 1 failed, 2 bad source."""
    from cc2.runtime.gate.offline import clause_coverage, run_tests

    compilation = output.compile_paths(paths, ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds))
    program = compilation.program
    results = [] if program is None else run_tests(program, compilation.proofs)
    failed = sum(bool(result.failures) for result in results)
    exit_code = 2 if program is None else int(failed > 0)
    clauses = clause_coverage(program, results) if program and coverage else []
    uncovered = [each for each in clauses if not (each.passed and each.failed)]
    if as_json:
        errors = [] if program else [diagnostic_json(found) for found in compilation.diagnostics]
        counts = {"passed": len(results) - failed, "failed": failed}
        report = {"ok": not exit_code, **counts, "tests": list(map(_json, results)), "diagnostics": errors}
        output.print_json(report | {"uncovered": list(map(_coverage_json, uncovered))} if coverage else report)
    elif program is None:
        output.print_diagnostics(compilation)
    else:
        for result in results:
            _print(result)
        output.echo(f"{len(results) - failed} passed, {failed} failed" if results else "there are no test blocks")
        if coverage:
            output.echo(
                f"\n{len(clauses) - len(uncovered)} of {counted(len(clauses), 'clause')} both passed and failed"
            )
            for clause, passed, stopped in uncovered:
                lack = "never failed" if passed else "never passed" if stopped else "never judged"
                output.echo(inert(f"  {clause.span}: {lack}: {show_clause(clause, by_rule=True)}"))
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


def _coverage_json(each: "ClauseCoverage") -> dict[str, Any]:
    text = show_clause(each.clause, by_rule=True)
    return {**_place(each.clause.span), "text": text, "passed": each.passed, "failed": each.failed}


def _place(span: Span | None) -> dict[str, Any]:
    return {} if span is None else {"file": span.file, "line": span.line}

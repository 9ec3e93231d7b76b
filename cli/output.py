"""Printing for all commands, and the options and report of those that compile a program."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.compiler.escapes import spelt_out_lines
from cc2.compiler.prover import RUNGS, Proof, ProofLimits
from cc2.compiler.rendering import inert, render_diagnostics, styled
from cc2.runtime.wording import counted

if TYPE_CHECKING:
    from cc2.compiler.pipeline import Compilation

DEFAULT_LIMITS = ProofLimits()

Paths = Annotated[
    list[Path], typer.Argument(help="The program's files and folders.", metavar="PATH...", readable=False)
]
Json = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")]
Contracts = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Check the hand-offs of CC1 agents against the contracts here.")
]
MaxNodes = Annotated[int, typer.Option(min=1, help="A proof that needs more decision-diagram nodes is undecided.")]
MaxSeconds = Annotated[float, typer.Option(min=0, help="A proof that needs longer is undecided.")]

_COLOR = re.compile(r"(\x1b\[(?:[012]|(?:1;)?3[1-4])m)")
_PROGRESS_SECONDS = 2
_STATUS_STYLES = {"passed": "good", "failed": "error", "undecided": "error", "skipped": "faint"}


def compile_paths(paths: Sequence[Path], limits: ProofLimits, *, contracts: Path | None = None) -> "Compilation":
    """Compiles and proves the files. A file that cannot be read is a source error like any other."""
    from cc2.compiler.pipeline import Compilation, compile_program
    from cc2.runtime.sources import UnreadableSource, read_sources

    try:
        sources = read_sources(paths, contracts=contracts)
    except UnreadableSource as error:
        return Compilation((), None, error.diagnostics)
    return compile_program(sources, limits=limits, progress=proof_progress())


def proof_progress() -> Callable[[str], None]:
    """Prints what the prover is doing on standard error, once it has taken a while, and then now and again."""
    started = shown = time.monotonic()

    def show(activity: str) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= _PROGRESS_SECONDS:
            shown = now
            echo(f"[{now - started:.0f} s] {inert(activity)}", err=True)

    return show


def echo(text: str, *, err: bool = False) -> None:
    """Writes UTF-8 whatever the locale, with every unseen character spelt out. Colours pass if they are wanted."""
    parts = _COLOR.split(text) if wants_color(err=err) else [text]
    shown = (part if number % 2 else spelt_out_lines(part) for number, part in enumerate(parts))
    typer.echo("".join(shown).encode(), err=err)


def echo_inert(text: str, *, err: bool = False) -> None:
    """Prints text that quotes a program, a model or a tool, with its control characters escaped."""
    echo("\n".join(map(inert, text.split("\n"))), err=err)


def json_text(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def print_json(value: object) -> None:
    echo(json_text(value))


def wants_color(*, err: bool = False) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stderr if err else sys.stdout).isatty()


def print_diagnostics(compilation: "Compilation") -> None:
    if compilation.diagnostics:
        text = render_diagnostics(compilation.diagnostics, compilation.sources, color=wants_color(err=True))
        echo(text + "\n", err=True)


def print_compilation(compilation: "Compilation") -> None:
    """Prints the diagnostics on standard error, and each coalition's verdict on standard output."""
    print_diagnostics(compilation)
    for proof in compilation.proofs.values():
        echo("\n".join(_verdict(proof, wants_color())) + "\n")


def summary(compilation: "Compilation") -> str:
    severities = [found.severity for found in compilation.diagnostics]
    counts = {"error": severities.count("error"), "warning": severities.count("warning")}
    if program := compilation.program:
        files = len(compilation.sources)
        counts = {"file": files, "agent": len(program.agents), "coalition": len(program.coalitions), **counts}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _verdict(proof: Proof, color: bool) -> Iterator[str]:
    outcome = "admissible" if proof.admissible else "not admissible" if proof.failed else "undecided"
    heading = styled(inert(f"coalition {proof.coalition}@{proof.revision}"), "strong", color=color)
    yield f"{heading}: {styled(outcome, 'good' if proof.admissible else 'error', color=color)}"
    for result in proof.gates:
        status = styled(f"{result.status:<9}", _STATUS_STYLES[result.status], color=color)
        reason = "see the error above" if result.status in ("failed", "undecided") else inert(result.reason)
        yield f"  {status} {result.gate:<16} {RUNGS[result.gate]:<9}  {reason}"
    if proof.admissible and proof.cost is not None:
        yield f"  cost {proof.cost:.10g}, confidence {proof.confidence:.6g}, latency {proof.latency:.10g}"
    if proof.worst_case:
        yield f"  worst case of the strategy: {proof.worst_case}"
    if proof.obligations:
        yield "  obligations: " + ", ".join(sorted({obligation.kind for obligation in proof.obligations}))
    for assumption in proof.particular_assumptions if proof.admissible else ():
        yield f"  assumes that {inert(assumption)}"
    if proof.recruit:
        yield "  recruit: " + inert(", or ".join(" and ".join(names) for names in proof.recruit))

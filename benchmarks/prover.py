"""Whole proofs of large coalitions against that of a tiny one, and against arith's explicit algorithm."""

import sys
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from cc2.compiler.prover.playbook import NextStep, Playbook
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move
from tests.compiler.prover.brute_force import BruteForce
from tests.support.programs import program

from .families import FAMILIES, Draft
from .measure import CC2, Usage, report, run_process, seconds_per_call
from .services import SHAPES, budgeted_services, flaky_services, services

# For each number of services: the most time, as a multiple of checking two, and the most megabytes.
TARGETS = {64: (6, 200), 256: (50, 1024)}


def check(draft: Draft, folder: Path, *, rounds: int = 1) -> Usage:
    """A whole `cc2 check` of the program, shuffled. A refusal is timed only after it is seen not to be undecided."""
    path = folder / "team.cc2"
    path.write_text(draft.text(seed=1), encoding="utf-8")
    usage = run_process([*CC2, "check", path], rounds=rounds)
    if usage.exit_code:
        assert prove(program(draft.text(seed=1)), "team").failed, "the proof was undecided"
    return usage


def plain_services(folder: Path, tiny: float) -> None:
    for size, (times, megabytes) in TARGETS.items():
        for shape in SHAPES:
            usage = check(services(shape, size), folder, rounds=3 if size == 64 else 1)
            detail = f"{usage.seconds:.2f} s"
            report(f"{size} {shape} services / 2 services", usage.seconds / tiny, "x", at_most=times, detail=detail)
            report(f"{size} {shape} services, memory", usage.megabytes, "MB", at_most=megabytes)


def retries_and_budgets(folder: Path, tiny: float) -> None:
    drafts = {
        "flaky tests": flaky_services(64),
        "a generous budget": budgeted_services(64, spare=300),
        "the least budget": budgeted_services(64, spare=0),
    }
    for name, draft in drafts.items():
        usage, row = check(draft, folder, rounds=3), f"64 services with {name}"
        assert not usage.exit_code
        report(f"{row} / 2 services", usage.seconds / tiny, "x", at_most=10, detail=f"{usage.seconds:.2f} s")
        report(f"{row}, memory", usage.megabytes, "MB", at_most=300)


def too_small_budgets(folder: Path, tiny: float) -> None:
    for size in (16, 32):
        usage = check(budgeted_services(size, spare=-1), folder)
        detail = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
        report(f"{size} services with too small a budget / 2 services", usage.seconds / tiny, "x", detail=detail)


def families(folder: Path, tiny: float, names: Iterable[str] = FAMILIES) -> None:
    for name in names:
        for size in (30,) if name == "recruits" else TARGETS:
            usage = check(FAMILIES[name](size), folder)
            detail = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
            target = 10 if name == "temporal shields" else None
            report(f"{name} of {size} / 2 services", usage.seconds / tiny, "x", at_most=target, detail=detail)


def beside_explicit_states() -> None:
    for size in (2, 3):
        checked = program(services("coupled", size).text())
        started = time.perf_counter()
        assert not BruteForce(checked, "team").verdict()["failed"]
        explicit = time.perf_counter() - started
        symbolic = seconds_per_call(partial(prove, checked, "team"))
        detail = f"{explicit:.2f} s against {symbolic * 1000:.1f} ms"
        report(f"{size} coupled services: explicit states / diagrams", explicit / symbolic, "x", detail=detail)


def seconds_per_step(size: int) -> float:
    """Choosing and recording a step, over a whole play, once the game is solved."""
    book = Playbook(program(services("coupled", size).text()), "team")
    position, steps = book.start({}), 0
    book.next_step(position)
    started = time.perf_counter()
    while isinstance(step := book.next_step(position), NextStep):
        position, steps = book.advance(position, Move(actor=step.owner, task=step.task)), steps + 1
    assert step.kind == "won"
    return (time.perf_counter() - started) / steps


CHECKS = {
    "services": plain_services,
    "retries": retries_and_budgets,
    "refusals": too_small_budgets,
    "families": families,
    "shields": partial(families, names=["temporal shields"]),
}


def main(chosen: list[str]) -> None:
    """Runs the named groups of `CHECKS`, or else everything."""
    with tempfile.TemporaryDirectory() as folder:
        tiny = check(services("coupled", 2), Path(folder), rounds=5).seconds
        report("cc2 check of 2 services", tiny, "s")
        for name in chosen or [name for name in CHECKS if name != "shields"]:
            CHECKS[name](Path(folder), tiny)
    if chosen:
        return
    beside_explicit_states()
    small, large = seconds_per_step(2), seconds_per_step(256)
    report("a strategy's step at 256 services / at 2", large / small, "x", detail=f"{large * 1000:.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1:])

"""Whole proofs of large coalitions against that of a tiny one, and against arith's explicit algorithm."""

import tempfile
import time
from functools import partial
from pathlib import Path

from cc2.compiler.prover.playbook import NextStep, Playbook
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move
from tests.compiler.prover.brute_force import BruteForce
from tests.support.programs import program

from .families import FAMILIES, Draft
from .measure import CC2, Usage, report, run_process, seconds_per_call
from .services import SHAPES, services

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


def whole_checks(folder: Path) -> None:
    tiny = check(services("coupled", 2), folder, rounds=5).seconds
    report("cc2 check of 2 services", tiny, "s")
    for size, (times, megabytes) in TARGETS.items():
        for shape in SHAPES:
            usage = check(services(shape, size), folder, rounds=3 if size == 64 else 1)
            detail = f"{usage.seconds:.2f} s"
            report(f"{size} {shape} services / 2 services", usage.seconds / tiny, "x", at_most=times, detail=detail)
            report(f"{size} {shape} services, memory", usage.megabytes, "MB", at_most=megabytes)
    for name, family in FAMILIES.items():
        for size in (30,) if name == "recruits" else TARGETS:
            usage = check(family(size), folder)
            detail = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
            report(f"{name} of {size} / 2 services", usage.seconds / tiny, "x", detail=detail)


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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole_checks(Path(folder))
    beside_explicit_states()
    small, large = seconds_per_step(2), seconds_per_step(256)
    report("a strategy's step at 256 services / at 2", large / small, "x", detail=f"{large * 1000:.2f} ms")


if __name__ == "__main__":
    main()

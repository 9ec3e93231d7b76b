"""Start-up of `cc2 check`, and the compiler beside Lark's bare parse of the same text."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from lark import Lark

from benchmarks.measure import CC2, report, run_process, seconds_per_call
from cc2.compiler.emit import documents
from cc2.compiler.limits import MAX_FILE_BYTES
from cc2.compiler.pipeline import compile_program
from cc2.compiler.source import Source
from cc2.compiler.syntax.parser import GRAMMAR

ROOT = Path(__file__).resolve().parents[1]
FLEET = ROOT.parent / "shared" / "fleet.py"
LIBRARIES = "import lark, oxidd.bcdd, typer"


def start_up() -> None:
    """In turns, so that a change in the machine's pace falls on both sides."""
    for name in ("support_desk", "release_train/release.cc2"):
        commands = [*CC2, "check", str(ROOT / "examples" / name)], [sys.executable, "-c", LIBRARIES]
        rounds = [[run_process(command, rounds=1) for command in commands] for _ in range(9)]
        assert all(each.exit_code == 0 for pair in rounds for each in pair)
        ratio = statistics.median(check.seconds / libraries.seconds for check, libraries in rounds)
        detail = f"{statistics.median(check.seconds for check, _ in rounds):.2f} s"
        report(f"check {name} / importing its libraries", ratio, "x", at_most=2.5, detail=detail)


def agents(count: int, folder: str) -> Path:
    path = Path(folder, f"agents{count}.cc2")
    path.write_bytes(subprocess.check_output([sys.executable, FLEET, "agents", str(count)]))
    return path


def whole_commands(usual: Path, large: Path) -> None:
    small, big = run_process([*CC2, "compile", usual]), run_process([*CC2, "compile", large], rounds=1)
    assert small.exit_code == big.exit_code == 0
    report(
        "cc2 compile, 1,000 agents: peak memory", small.megabytes, "MB", at_most=300, detail=f"{small.seconds:.2f} s"
    )
    detail = f"{big.seconds:.1f} s, {big.megabytes:.0f} MB"
    report("cc2 compile, 10,000 agents / 1,000", big.seconds / small.seconds, "x", at_most=12, detail=detail)


def beside_lark(path: Path) -> None:
    text = path.read_text("utf-8")
    parser = Lark(GRAMMAR.read_text("utf-8"), parser="lalr", lexer="basic")
    bare = seconds_per_call(lambda: parser.parse(text), rounds=3)
    ours = seconds_per_call(lambda: documents(compile_program([Source(path.name, text)])), rounds=3)
    report(
        "compile 1,000 agents / Lark's bare parse",
        ours / bare,
        "x",
        at_most=3,
        detail=f"{ours:.2f} s against {bare:.2f} s",
    )


def alternatives(folder: str) -> None:
    seconds = []
    for condition in (" or ".join(f"args.x == {n}" for n in range(2_000)), f"args.x in {list(range(2_000))}"):
        (path := Path(folder, "choice.cc2")).write_text(
            f"agent :a do\ncapability :t\ngovern do\nhard {condition}\nend\nend"
        )
        usage = run_process([*CC2, "check", path], rounds=7)
        assert usage.exit_code == 0
        seconds.append(usage.seconds)
    report("check 2,000 alternatives with `or` / as a list", seconds[0] / seconds[1], "x", at_most=2)


def misplaced_statements(folder: str) -> None:
    line = "hard args.amount <= 100\n"
    (path := Path(folder, "misplaced.cc2")).write_text(text := line * (MAX_FILE_BYTES // len(line)))
    ours = run_process([*CC2, "check", path])
    assert ours.exit_code == 2
    parser = Lark(GRAMMAR.read_text("utf-8"), parser="lalr", lexer="basic")
    bare = timeit.timeit(lambda: parser.parse(text), number=1)
    detail = f"{ours.seconds:.2f} s against {bare:.1f} s"
    report("refuse 8 MiB of misplaced statements / Lark's parse", ours.seconds / bare, "x", at_most=2, detail=detail)
    report("refuse 8 MiB of misplaced statements: peak memory", ours.megabytes, "MB", at_most=500)


if __name__ == "__main__":
    start_up()
    with tempfile.TemporaryDirectory() as scratch:
        alternatives(scratch)
        misplaced_statements(scratch)
    if not FLEET.is_file():
        sys.exit(f"the other benchmarks need {FLEET}")
    with tempfile.TemporaryDirectory() as scratch:
        usual = agents(1_000, scratch)
        whole_commands(usual, agents(10_000, scratch))
        beside_lark(usual)

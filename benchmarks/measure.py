"""Timing and reporting shared by the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

CC2 = (sys.executable, "-m", "cc2")


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    exit_code: int


def run_process(command: Sequence[str | Path], *, rounds: int = 3) -> Usage:
    """The quickest of a few runs of a whole process, with its peak memory."""
    runs = []
    for _ in range(rounds):
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        runs.append(Usage(time.perf_counter() - started, usage.ru_maxrss / 1024, process.returncode))
    return min(runs, key=lambda run: run.seconds)


def seconds_per_call(work: Callable[[], object], *, calls: int = 1, rounds: int = 5) -> float:
    """The median over rounds, after one call to warm up."""
    work()
    timings = []
    for _ in range(rounds):
        started = time.perf_counter()
        for _ in range(calls):
            work()
        timings.append((time.perf_counter() - started) / calls)
    return statistics.median(timings)


def report(
    name: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None, detail: str = ""
) -> None:
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        target = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{name:<58} {value:>9.2f} {unit:<5} {target:<22} {detail}".rstrip(), flush=True)

"""A run with one call under a keyed, windowed total, after 10,000 earlier calls against after 10.

The earlier calls are real ones. Name any of sqlite, postgresql, thread, across, same and many to run only those rows,
and give a number for another length of history.
"""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.measure import report
from cc2.runtime.store import CertificateFilter, certificates
from tests.support.stores import fresh_database, own_postgres
from tests.support.till import DAILY, Till, agent, pay

FEW, MANY, CALLS_PER_RUN = 10, 10_000, 100
PROCESSES, RUNS_PER_PROCESS = 5, 10
CHOICES = (("sqlite", "postgresql"), ("thread", "across"), ("same", "many"))


def thread_for(reach: str) -> str | None:
    return "long" if reach == "thread" else None


async def fill(store: str, reach: str, keys: str, calls: int) -> None:
    total = DAILY if reach == "across" else DAILY.replace(", across: :threads", "")
    async with Till(store) as till:
        await till.publish_text(agent(f"hard {total} <= 1_000_000, on: :pay"))
        for first in range(0, calls, CALLS_PER_RUN):
            numbers = range(first, min(calls, first + CALLS_PER_RUN))
            await till.make(*(pay(f"c{n if keys == 'many' else 0}", 1) for n in numbers), thread_id=thread_for(reach))


async def measure(store: str, reach: str) -> None:
    """Prints the seconds of this process's first run and of its later ones, and the size of a certificate."""
    timings = []
    async with Till(store) as till:
        for _ in range(RUNS_PER_PROCESS):
            started = time.perf_counter()
            if await till.allows(pay("c0", 1), thread_id=thread_for(reach)) != [True]:
                raise RuntimeError("the call was not allowed")
            timings.append(time.perf_counter() - started)
        with till.store.read() as tx:
            (newest,) = certificates.search(tx, CertificateFilter(kind="call"), limit=1)
    print(json.dumps([timings[0], statistics.median(timings[1:]), len(json.dumps(newest.data))]))


def compare(stores: list[str], kind: str, reach: str, keys: str, many: int) -> None:
    for store, calls in zip(stores, (FEW, many), strict=True):
        asyncio.run(fill(store, reach, keys, calls))
    results: list[list[Any]] = [[], []]
    # The two take turns, so that a busy machine slows both alike.
    for _, side in itertools.product(range(PROCESSES), range(2)):
        command = [sys.executable, "-m", "benchmarks.limits", "--measure", stores[side], reach]
        results[side].append(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    short, long = ([statistics.median(column) for column in zip(*side, strict=True)] for side in results)
    rows = [("cold", 1e3, "ms"), ("warm", 1e3, "ms"), ("certificate", 1, "bytes")]
    for (name, scale, unit), few, more in zip(rows, short, long, strict=True):
        detail = f"{more * scale:.1f} {unit} against {few * scale:.1f}"
        report(f"{kind}, {reach}, {keys} keys: {name}", more / few, "x", at_most=2, detail=detail)


def main(words: list[str]) -> None:
    many = next((int(word) for word in words if word.isdigit()), MANY)
    kinds, reaches, keys = ([each for each in choice if each in words] or choice for choice in CHOICES)
    with ExitStack() as stack:
        server = stack.enter_context(own_postgres(durable=True)) if "postgresql" in kinds else None
        for kind, reach, key in itertools.product(kinds, reaches, keys):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            stores = [
                stack.enter_context(fresh_database(server.url))
                if server and kind != "sqlite"
                else str(Path(folder, name))
                for name in ("few.db", "many.db")
            ]
            compare(stores, kind, reach, key, many)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        asyncio.run(measure(*sys.argv[2:]))
    else:
        main(sys.argv[1:])

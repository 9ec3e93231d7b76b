"""Live calls' latency beside an erasure in another process, against their latency with none.

Name sqlite or postgresql to run only that part, and a number to store that many calls.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from secrets import token_hex

from benchmarks.measure import CC2, report
from cc2 import Harness
from cc2.runtime.calls import ToolReturn
from cc2.runtime.runs import Guards
from cc2.runtime.store import rewriting
from tests.support.stores import own_postgres

CALLS, CALLS_PER_THREAD, QUIET_SECONDS, PAUSE_SECONDS = 20_000, 20, 3, 0.005
PROGRAM = """
agent :support do
  capability :refund, args: [who: :string, amount: :number, note: :string]
  govern do
    hard total(:refund, :amount, where: it.args.who == args.who, within: hours(24), across: :threads) < 1_000_000,
      on: [:refund]
  end
end
"""


def refund(guards: Guards, thread: str, tenant: str) -> None:
    guard = guards.live("support", thread_id=thread, tenant_id=tenant)
    decision = guard.authorize("refund", {"who": thread, "amount": 5, "note": token_hex(200)})
    guard.complete(decision, ToolReturn("refunded"))


def latencies(call: Callable[[], None], going_on: Callable[[], bool]) -> list[float]:
    """In milliseconds. A call that fails ends the benchmark."""
    found = []
    while going_on():
        started = time.perf_counter()
        call()
        found.append((time.perf_counter() - started) * 1e3)
        time.sleep(PAUSE_SECONDS)
    return found


def beside(call: Callable[[], None], store: str, option: str) -> tuple[list[float], float]:
    """The latencies while the command runs, and its seconds."""
    started = time.perf_counter()
    command = [*CC2, "erase", "--tenant", "gone", option, "--store", store]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as eraser:
        found = latencies(call, lambda: eraser.poll() is None)
    if eraser.returncode:
        sys.exit("the erasure failed")
    return found, time.perf_counter() - started


def compare(name: str, store: str, program: Path, calls: int) -> None:
    """Every other thread is erased."""
    harness = Harness(store=store)
    harness.run_sync(harness.publish(program))
    guards, numbers = Guards(harness.registry), count()
    for number in range(calls):
        thread = number // CALLS_PER_THREAD
        refund(guards, f"thread {thread}", "gone" if thread % 2 else "kept")

    def call() -> None:
        refund(guards, f"live {next(numbers) // CALLS_PER_THREAD}", "kept")

    until = time.monotonic() + QUIET_SECONDS
    quiet = statistics.quantiles(latencies(call, lambda: time.monotonic() < until), n=100)
    clearing, seconds = beside(call, store, "--no-rewrite")
    busy = statistics.quantiles(clearing, n=100)
    for title, place in (("median", 49), ("95th percentile", 94)):
        detail = f"{busy[place]:.1f} ms against {quiet[place]:.1f}"
        report(f"{name}: a call beside an erasure, {title}", busy[place] / quiet[place], "x", detail=detail)
    report(
        f"{name}: the slowest of those calls",
        max(clearing),
        "ms",
        detail=f"{calls // 2 / seconds:,.0f} erased a second",
    )
    size = f"{rewriting.bytes_at_once(harness.store) / 1e6:,.0f} MB at once"
    report(f"{name}: the slowest call beside the rewrite", max(beside(call, store, "--rewrite")[0]), "ms", detail=size)
    harness.run_sync(harness.stop())


def main() -> None:
    calls = next((int(each) for each in sys.argv[1:] if each.isdigit()), CALLS)
    parts = [each for each in sys.argv[1:] if not each.isdigit()] or ["sqlite", "postgresql"]
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "support.cc2")).write_text(PROGRAM)
        if "sqlite" in parts:
            compare("SQLite", str(Path(folder, "store.db")), program, calls)
        if "postgresql" in parts:
            with own_postgres(durable=True) as server:
                compare("PostgreSQL", server.url, program, calls)


if __name__ == "__main__":
    main()

"""Many runs at once that each call a blocking tool, on SQLite, or on the store that the first argument names."""

import asyncio
import math
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import report
from cc2 import Harness, RunFailed, ToolPolicy
from cc2.runtime.calls import DEFAULT_TOOL_THREADS

RUNS, TOOL_SECONDS, LIMIT_SECONDS = 200, 0.5, 3

PROGRAM = """
agent :printer do
  capability :print_page, args: [page: :number]
  behavior :print do
    sequence do
      print_page(page: input.page)
    end
  end
end
"""


def print_page(page: int) -> int:
    time.sleep(TOOL_SECONDS)
    return page


async def times_out(harness: Harness, page: int) -> bool:
    try:
        await harness.agents.invoke("printer", {"page": page})
    except RunFailed as failure:
        if "timed out" not in str(failure):
            raise
        return True
    return False


async def main(folder: Path) -> None:
    (program := folder / "printer.cc2").write_text(PROGRAM)
    async with Harness(store=sys.argv[1] if sys.argv[1:] else folder / "store.db") as harness:
        harness.install_tools(print_page, policies={"print_page": ToolPolicy(timeout_seconds=LIMIT_SECONDS)})
        await harness.publish(program)
        await times_out(harness, 0)
        started = time.perf_counter()
        timed_out = sum(await asyncio.gather(*(times_out(harness, page) for page in range(RUNS))))
        seconds = time.perf_counter() - started
    least = math.ceil(RUNS / DEFAULT_TOOL_THREADS) * TOOL_SECONDS
    report(f"of {RUNS} runs of a blocking tool, those that time out", timed_out, "runs", at_most=0)
    report(
        f"their time, to that of {DEFAULT_TOOL_THREADS} bare threads", seconds / least, "x", detail=f"{seconds:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))

"""The CPU time of a durable call on SQLite and PostgreSQL, against that of the first release in the same run.

Each side is a process of `call_worker.py` with a store of its own. They take turns, so a busy machine slows both alike.
Name sqlite or postgresql to run only that part.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import report
from tests.support.stores import fresh_database, own_postgres

BASELINE = "39ba5fd"
ROUNDS, WARM_UP_ROUNDS = 15, 2
ROOT = Path(__file__).resolve().parent.parent


@contextmanager
def worker(checkout: Path, store: str) -> Iterator[Callable[[], list[float]]]:
    """Gives a function that runs one round on that checkout's cc2, and returns a call's CPU and elapsed seconds."""
    # With -P the worker's own folder is not on its path, where `compiler.py` and the like could shadow a module.
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "call_worker.py"), store]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdin and child.stdout
        requests, replies = child.stdin, child.stdout
        if not (imported := replies.readline()).startswith(str(checkout)):
            raise RuntimeError(f"the worker did not start on the cc2 in {checkout}: {imported}")

        def run_round() -> list[float]:
            print(file=requests, flush=True)
            return [float(seconds) for seconds in replies.readline().split()]

        yield run_round


def compare(name: str, baseline: Path, our_store: str, their_store: str) -> None:
    with worker(ROOT, our_store) as ours, worker(baseline, their_store) as theirs:
        rounds = [(*ours(), *theirs()) for _ in range(WARM_UP_ROUNDS + ROUNDS)][WARM_UP_ROUNDS:]
    cpu, elapsed, old_cpu, old_elapsed = (statistics.median(column) * 1e3 for column in zip(*rounds, strict=True))
    ratio = statistics.median(our_cpu / their_cpu for our_cpu, _, their_cpu, _ in rounds)
    detail = f"CPU {cpu:.2f} ms against {old_cpu:.2f}; elapsed {elapsed:.2f} ms against {old_elapsed:.2f}"
    report(f"{name}: a durable call's CPU, against {BASELINE}", ratio, "x", at_most=2, detail=detail)


def main() -> None:
    parts = sys.argv[1:] or ["sqlite", "postgresql"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.run(["git", "archive", BASELINE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        if "sqlite" in parts:
            compare("SQLite", folder, str(folder / "ours.db"), str(folder / "theirs.db"))
        if "postgresql" in parts:
            with own_postgres(durable=True) as server, fresh_database(server.url) as other:
                compare("PostgreSQL", folder, server.url, other)


if __name__ == "__main__":
    main()

"""Searching and verifying certificates in a large store, beside a small one.

Give an empty PostgreSQL database's URL as the argument to measure that in place of SQLite.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from sqlalchemy import text

from benchmarks.measure import report, seconds_per_call
from cc2.runtime.store.audit import certificates, chain, verification
from cc2.runtime.store.audit.certificates import CertificateFilter
from cc2.runtime.store.store import Store

SMALL, LARGE = 10_000, 100_000
START = 1_700_000_000
SEARCHES = {
    "latest": CertificateFilter(),
    "by agent": CertificateFilter(agent="agent7"),
    "by outcome": CertificateFilter(outcome="deny"),
    "by rule": CertificateFilter(rule="rule0"),
    "by run": CertificateFilter(run="run12"),
    "by a rare kind": CertificateFilter(kind="publish"),
    "by time": CertificateFilter(since=START + 100, until=START + 900),
    "by agent and outcome": CertificateFilter(agent="agent0", outcome="deny"),
    "by agent and kind": CertificateFilter(agent="agent7", kind="call"),
}


def fill(store: Store, numbers: range) -> None:
    with store.write() as tx:
        for number in numbers:
            certificates.append(
                tx,
                kind="call" if number >= 50 else "publish",
                outcome="allow" if number % 10 else "deny",
                sentence=f"refund(amount: {number}) is allowed",
                data={"evidence": "x" * 800},
                agent=f"agent{number % 100}",
                generation=1,
                run=f"run{number // 10}",
                rule=None if number % 10 else f"rule{number % 70}",
                time=START + number,
            )
    chain.seal(store)
    if store.kind == "postgresql":
        with store.write() as tx:
            tx.run(text("ANALYZE"))


def timings(store: Store) -> dict[str, float]:
    def search(wanted: CertificateFilter) -> None:
        with store.read() as tx:
            assert certificates.search(tx, wanted)

    def chain_state() -> None:
        with store.read() as tx:
            chain.state(tx)

    found = {name: seconds_per_call(partial(search, wanted), calls=10) for name, wanted in SEARCHES.items()}
    started = time.perf_counter()
    assert verification.verify(store).ok
    return {"verify": time.perf_counter() - started, "chain's state": seconds_per_call(chain_state, calls=50), **found}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Store.open(*sys.argv[1:2] or [Path(folder) / "store.db"]) as store:
        fill(store, range(SMALL))
        small = timings(store)
        fill(store, range(SMALL, LARGE))
        for name, seconds in timings(store).items():
            label, limit = f"certificates, {name}: 100,000 against 10,000", 12 if name == "verify" else 3
            report(label, seconds / small[name], "x", at_most=limit, detail=f"{seconds * 1000:.2f} ms")


if __name__ == "__main__":
    main()

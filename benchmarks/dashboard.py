"""Each page on a store of 1,000,000 certificates, beside the same page on the demo's store."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
from sqlalchemy import text

from cc2.runtime.store import Store, StoreNotFound, certificates, chain, follower
from cc2.runtime.views import DERIVED_TABLES
from tests.support.stores import own_postgres

from .large_store import BUSY_AGENT, LONG_THREAD, RARE_TEXT, grow
from .measure import CC2, report

FLOOR_MILLISECONDS = 100
_SIZED = {"text index": "cc2_text_index%", "clauses' counts": "cc2_clause%", "certificates": "cc2_certificates"}
_INDEX_BYTES = {
    "sqlite": "SELECT sum(pgsize) FROM dbstat WHERE name IN (SELECT name FROM sqlite_master WHERE tbl_name LIKE :name)",
    "postgresql": "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname LIKE :name",
}


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    pid: int

    def seconds(self, address: str) -> float:
        started = time.perf_counter()
        self.client.get(address).raise_for_status()
        return time.perf_counter() - started

    def pages(self, agent: str, busy_agent: str, thread: str | None) -> dict[str, str]:
        waiting = self.client.get("/api/inbox").json()["items"][-1]
        run, generation = waiting["run"]["id"], self.client.get("/api/overview").json()["generation"]["number"]
        (longest, *_) = self.client.get("/api/runs", params={"thread": thread or ""}).json()["items"]
        day = f"{datetime.now(UTC) - timedelta(days=30):%Y-%m-%d}"
        one_day = f"since={day}&until={day}"
        lists = "inbox runs threads agents coalitions scopes generations certificates playground chain metrics"
        texts = {"common": "allowed", "rare": RARE_TEXT.upper(), "absent": "deposit quokka", "id": run[-8:]}
        filters = {"": "", ", one agent's denials": f"&agent={agent}&outcome=deny", ", one day": f"&{one_day}"}
        return {
            "overview": "/",
            **{name: f"/{name}" for name in lists.split()},
            "one run": f"/runs/{run}",
            "the longest run": f"/runs/{longest['id']}",
            "threads, by text": "/threads?q=absent",
            "threads, a user's": "/threads?user=user1",
            "threads, the longest": f"/threads/{longest['thread_id'] or longest['id']}",
            "threads, the start of the longest": f"/threads/{longest['thread_id'] or longest['id']}?first=1",
            "one call": f"/inbox/{waiting['step']['id']}",
            "one agent": f"/agents/{agent}",
            "the busiest agent": f"/agents/{busy_agent}",
            "one coalition": "/coalitions/ship_it",
            "generations that changed an agent": f"/generations?q={agent}",
            "generations, by text": "/generations?q=absent",
            "confirming a revocation": f"/agents/{agent}/revoke",
            "one generation": f"/generations/{generation}",
            "one certificate": f"/certificates/{waiting['step']['certificate']}",
            "certificates, denials": "/certificates?outcome=deny",
            "certificates, one agent's denials": f"/certificates?agent={agent}&outcome=deny",
            "certificates, a pin with few": f"/certificates?agent={busy_agent}@2",
            "certificates, a short run id": f"/certificates?run={run[-8:]}",
            "certificates, a user": "/certificates?user=user1",
            "certificates, one day": f"/certificates?{one_day}",
            "runs, a pin with few": f"/runs?agent={busy_agent}@2",
            "runs, a user's failures": "/runs?user=user1&state=failed",
            "runs, one day": f"/runs?{one_day}",
            **{
                f"search, {kind}{name}": f"/certificates?q={quote(wanted)}{query}"
                for kind, wanted in texts.items()
                for name, query in filters.items()
            },
            "search, common, in denials that lack it": "/certificates?q=is+allowed&outcome=deny",
            **self.rules_pages(busy_agent),
            "diff of revisions": f"/agents/{agent}/diff?old=1&new=2",
            "diff of generations": f"/generations/diff?old={generation - 1}&new={generation}",
            "confirming a retirement": f"/agents/{agent}/retire",
        }

    def rules_pages(self, busy_agent: str) -> dict[str, str]:
        def clause(agent: str, part: str) -> str:
            found = self.client.get("/api/rules", params={"agent": agent}).json()["items"]
            return next((f"/rules/{each['id']}" for each in found if part in each["text"]), "")

        escalation = clause(busy_agent, "escalate")
        return {
            "rules": "/rules",
            **{f"rules, {period}": f"/rules?period={period}" for period in ("1h", "7d", "90d")},
            **{f"rules, {group}": f"/rules?show={group}" for group in ("never-fired", "limits")},
            "rules, one agent": f"/rules?agent={busy_agent}",
            "rules, one scope": "/rules?scope=/agents",
            "rules, as JSON": "/api/rules",
            "rules, the busiest clause": escalation,
            "rules, a budget": clause(busy_agent, "budget"),
            "rules, a limit by key": clause("clerk3", "total") or clause("finance", "total"),
            "rules, a long thread's budget": clause("clerk3", "budget") or clause("finance", "budget"),
            **{f"rules, the calls {figure}": f"{escalation}/{figure}" for figure in ("allowed", "cancelled")},
        }

    def seconds_until_shown(self, store: str) -> float:
        """As a browser learns of it: an event, then the page again. The commit lands just after an earlier event."""
        with Store.open(store) as opened, self.client.stream("GET", "/events") as stream:
            events = (line for line in stream.iter_lines() if line == "event: changed")
            next(events)
            with opened.write() as tx:
                issued = certificates.append(tx, kind="note", outcome="recorded", sentence="A note")
            committed = time.perf_counter()
            next(events)
            assert issued.id in self.client.get("/certificates").text
            return time.perf_counter() - committed

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def running(command: str, store: str) -> Iterator[Server]:
    arguments = [*CC2, command, "--store", store, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            address = next(line.split()[-1] for line in process.stdout if line.startswith("Dashboard:"))
            with httpx.Client(base_url=address.partition("?")[0], timeout=120, trust_env=False) as client:
                client.get(address)
                yield Server(client, process.pid)
        finally:
            process.terminate()


def compare(demo_store: str, large_store: str, rows: Sequence[str], requests: int) -> None:
    with running("serve", demo_store) as demo, running("serve", large_store) as large:
        baseline = demo.pages("support", "support", None)
        for name, address in large.pages("clerk1", BUSY_AGENT, LONG_THREAD).items():
            if rows and not any(row in name for row in rows):
                continue
            demo.seconds(baseline[name])
            first = large.seconds(address) * 1000
            timings = [(demo.seconds(baseline[name]), large.seconds(address)) for _ in range(requests)]
            small, big = (
                statistics.quantiles(side, n=20, method="inclusive")[-1] * 1000 for side in zip(*timings, strict=True)
            )
            detail = f"{big / small:.1f}x the demo's {small:.1f} ms; the first request {first:.0f} ms"
            limit = round(max(3 * small, FLOOR_MILLISECONDS))
            report(f"95th percentile: {name}", big, "ms", at_most=limit, detail=detail)
        if not rows:
            delays = [large.seconds_until_shown(large_store) for _ in range(10)]
            report("from another process's commit to the refreshed page, worst", max(delays), "s", at_most=1)
        report("the server's peak memory", large.peak_megabytes(), "MB", at_most=300)


def prepare(location: str, size: int | None) -> None:
    """Fills the store unless it is there already, and brings its derived tables up to date. No size means a demo."""
    try:
        Store.open(location, create=False).close()
    except StoreNotFound:
        with running("demo", location):
            pass
    with Store.open(location) as store:
        with store.read() as tx:
            length = chain.state(tx).length
        if size and length < 1_000:
            grow(store, size)
        elif size and length < size:
            raise SystemExit(f"{store.name} has only {length:,} certificates; delete it, or give that --size")
        for table in DERIVED_TABLES:
            with store.read() as tx:
                lacking = follower.tail(tx, table).unread
            started, cpu = time.perf_counter(), time.process_time()
            follower.catch_up(store, table)
            if lacking:
                detail = f"{time.process_time() - cpu:.0f} s of this process's CPU"
                report(f"building the derived table {table.name}", time.perf_counter() - started, "s", detail=detail)
        with store.write() as tx:
            tx.allow(3_600)
            if store.kind == "postgresql":
                tx.run(text("ANALYZE"))
            for name, tables in _SIZED.items():
                if size:
                    megabytes = float(tx.value(text(_INDEX_BYTES[store.kind]), name=tables)) / 1e6
                    report(f"size of the {name}", megabytes, "MB")


def database_on(server: str, name: str) -> str:
    import psycopg

    with psycopg.connect(server, autocommit=True) as admin:
        if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [name]).fetchall():
            admin.execute(f"CREATE DATABASE {name}")
    return urlsplit(server)._replace(path=f"/{name}").geturl()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="measure only the pages whose names hold one of these")
    parser.add_argument("--size", type=int, default=1_000_000, help="certificates; at least 5,000")
    parser.add_argument("--requests", type=int, default=100, help="for each page")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build the SQLite stores there, or reuse them")
    parser.add_argument(
        "--postgres", nargs="?", const="", metavar="URL", help="a temporary server, or one that keeps the databases"
    )
    given = parser.parse_args()
    with ExitStack() as stack:
        if given.postgres is None:
            folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            folder.mkdir(parents=True, exist_ok=True)
            demo, large = str(folder / "demo.db"), str(folder / "large.db")
        else:
            server = given.postgres or stack.enter_context(own_postgres()).url
            demo, large = (database_on(server, f"cc2_benchmark_{name}") for name in ("demo", given.size))
        prepare(demo, None)
        prepare(large, given.size)
        compare(demo, large, given.rows, given.requests)


if __name__ == "__main__":
    main()

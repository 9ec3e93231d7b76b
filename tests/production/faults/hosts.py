"""One harness that is used, forked, and then used from many threads, while its children are killed and frozen.

Its tool is blocking and has a small pool. Some calls hang, the others carry values that JSON or a database cannot hold,
and the agent is revoked again and again. The tool writes to a ledger outside the store.
"""

import asyncio
import json
import multiprocessing
import os
import random
import signal
import threading
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cc2 import AgentRevoked, Harness, RunFailed, RunLost, ToolPolicy
from cc2.runtime.calls.execution import STALE_VERDICT_SECONDS
from cc2.runtime.operations import revoking
from cc2.runtime.store import export, verify
from tests.production.faults.bank import books
from tests.support.stores import own_postgres

CHILDREN, THREADS, POOL = 2, 4, 1
LEASE_SECONDS, LIMIT_SECONDS, REVOKED_SECONDS = 2, 1, 2.5
# The scheduler may hold a thread back for a moment between its last check and its first line.
LATEST_START_SECONDS = STALE_VERDICT_SECONDS + 0.4
ODD_VALUES = ["a\0b", "a\ud800", b"\xff\0", 10**400, 10**5000, float("nan"), "語" * 30_000]

PROGRAM = """
agent :porter do
  capability :carry, repeatable: true
  behavior :carry do
    sequence do
      carry(parcel: input.parcel, hangs: input.hangs, load: input.load)
    end
  end
end
"""


@dataclass
class Record:
    """What the tool, the callers, the store and the export have to say afterwards."""

    effects: list
    journal: list
    runs: list
    largest_event: int
    chain_faults: tuple

    def told(self, did):
        return [entry for entry in self.journal if entry["did"] == did]


class Spans:
    """A telemetry sink that notes each tool's span."""

    def __init__(self, journal):
        self.journal = journal

    def event(self, name, attributes):
        pass

    @contextmanager
    def span(self, name, attributes):
        if name == "tool.execute":
            self.journal.add(did="open a span")
        yield


def endure(database, folder, *, rounds, seed):
    """Each round has a kill, a fork, a revocation and a freeze."""
    folder.mkdir(exist_ok=True)
    if database == "sqlite":
        return _endure(folder / "store.db", folder, rounds, seed)
    with own_postgres() as server:
        return _endure(server.url, folder, rounds, seed)


def _endure(location, folder, rounds, seed):
    ledger, journal = books(folder)

    def carry(parcel: str, hangs: bool, load: Any):
        ledger.add(parcel=parcel)
        if hangs:
            threading.Event().wait()
        return {"load": load, "odd": ODD_VALUES}

    harness = Harness(store=location, lease_seconds=LEASE_SECONDS, tool_threads=POOL)
    harness.install_tools(carry, policies={"carry": ToolPolicy(timeout_seconds=LIMIT_SECONDS)})
    harness.telemetry.add_sink(Spans(journal))
    (folder / "porter.cc2").write_text(PROGRAM)
    try:
        harness.run_sync(harness.publish(folder / "porter.cc2"))
        _request(harness, journal, harness.run_sync, hangs=True, load=ODD_VALUES[-1])
        _disturb(harness, journal, random.Random(seed), rounds)
        runs = harness.run_sync(harness.runs.list(limit=10**6))
        largest = max(len(json.dumps(event)) for event in export(harness.store))
        return Record(ledger.read(), journal.read(), runs, largest, verify(harness.store).faults)
    finally:
        harness.run_sync(harness.stop())


def _disturb(harness, journal, chance, rounds):
    forks = multiprocessing.get_context("fork")
    serving = forks.RawValue("b", True)

    def fork():
        child = forks.Process(target=_serve, args=(harness, journal, chance.random(), serving))
        child.start()
        return child

    children = [fork() for _ in range(CHILDREN)]
    try:
        for _ in range(rounds):
            time.sleep(chance.uniform(1, 2))
            chance.shuffle(children)
            killed, frozen = children.pop(), children[0]
            killed.kill()
            killed.join()
            journal.add(did="kill", child=killed.pid)
            children.append(fork())
            time.sleep(chance.uniform(0.5, 1))
            revoking.revoke(harness.store, "porter", reason="a drill")
            since = time.time()
            # After the revocation, since a frozen process may hold a lock that it needs.
            os.kill(frozen.pid, signal.SIGSTOP)
            journal.add(did="freeze", child=frozen.pid)
            time.sleep(REVOKED_SECONDS)
            os.kill(frozen.pid, signal.SIGCONT)
            time.sleep(LIMIT_SECONDS)
            journal.add(did="lift", since=since)
            revoking.lift(harness.store, "porter", reason="the drill is over")
        serving.value = False
        for child in children:
            child.join(60)
            if child.exitcode != 0:
                journal.add(did="raise", error=f"child {child.pid} exited with {child.exitcode}")
    finally:
        for child in children:
            child.kill()
    # So that the last child to be killed has its runs shown as lost.
    time.sleep(LEASE_SECONDS)


def _serve(harness, journal, seed, serving):
    def requests(number):
        chance, wait = random.Random(seed + number), harness.run_sync if number % 2 else asyncio.run
        while serving.value:
            _request(harness, journal, wait, hangs=chance.random() < 0.15, load=chance.choice(ODD_VALUES))
            time.sleep(chance.uniform(0, 0.1))

    threads = [threading.Thread(target=requests, args=(number,)) for number in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    harness.run_sync(harness.stop())


def _request(harness, journal, wait, *, hangs, load):
    parcel = uuid.uuid4().hex
    try:
        result = wait(harness.agents.invoke("porter", {"parcel": parcel, "hangs": hangs, "load": load}))
    except AgentRevoked:
        pass
    except (RunFailed, RunLost) as error:
        journal.add(did="lose" if isinstance(error, RunLost) else "fail", parcel=parcel, hangs=hangs, why=str(error))
    except Exception as error:
        journal.add(did="raise", error=repr(error))
    else:
        journal.add(did="complete", parcel=parcel, run=result.run_id)


def faults(record):
    """What breaks each check, by the check's name."""
    carried = Counter(effect["parcel"] for effect in record.effects)
    states = {run.id: run.state for run in record.runs}
    killed, frozen = ({entry["child"] for entry in record.told(did)} for did in ("kill", "freeze"))
    spans = Counter(entry["pid"] for entry in record.told("open a span"))
    lost = [run for run, state in states.items() if state not in ("completed", "failed")]
    late = Counter(
        (effect["pid"], lift["since"])
        for lift in record.told("lift")
        for effect in record.effects
        if lift["since"] + LATEST_START_SECONDS < effect["time"] < lift["time"]
    )
    return {
        "no request raises": [entry["error"] for entry in record.told("raise")],
        "no blocking tool runs twice": [parcel for parcel, count in carried.items() if count > 1],
        "no acknowledged run lost": [
            entry["run"]
            for entry in record.told("complete")
            if states.get(entry["run"]) != "completed" or entry["parcel"] not in carried
        ],
        # A process may be frozen between a call's last check and its tool's first line, with each of its threads.
        "no tool begins after a revocation": [
            f"{count} in {pid}" for (pid, _), count in late.items() if count > (POOL if pid in frozen else 0)
        ],
        "no call times out in the queue": [
            entry["parcel"]
            for entry in record.told("fail")
            if "timed out" in entry["why"] and not entry["hangs"] and entry["pid"] not in frozen
        ],
        "no run is stranded but by a kill or a freeze": [
            *(entry["why"] for entry in record.told("lose") if entry["pid"] not in frozen),
            *(lost if len(lost) > THREADS * len(killed) + len(record.told("lose")) else ()),
        ],
        "each execution has a span": [
            f"in {pid}" for pid, count in Counter(each["pid"] for each in record.effects).items() if count > spans[pid]
        ],
        "each exported event is under 64 KiB": [f"{record.largest_event:,}"] * (record.largest_event >= 64 * 1024),
        "the chain of the forked workers verifies": [fault.message for fault in record.chain_faults],
    }


def coverage(record):
    failures = [entry["why"] for entry in record.told("fail")]
    return {
        "forked children that made calls": len({effect["pid"] for effect in record.effects}) - 1,
        "runs completed with odd values": len(record.told("complete")),
        "calls that hung": sum("timed out" in why for why in failures),
        "queued calls stopped by a revocation": sum("revoked" in why for why in failures),
    }

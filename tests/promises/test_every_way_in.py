"""The promises that hold on every way in: a LangGraph run, a guard, the MCP gateway and HTTP.

Each way runs as two processes on one store. The ledger that the tool writes is the only judge of what ran.
"""

import asyncio
import json
import sqlite3
from contextlib import ExitStack, closing
from itertools import count

import psycopg
import pytest

from cc2.runtime.access import Role
from cc2.runtime.calls import Reviewer
from cc2.runtime.operations import answers, keys, publishing, revoking
from cc2.runtime.registry import Registry
from cc2.runtime.runs import reads
from cc2.runtime.store import Store, verify
from tests.promises.till import PIN
from tests.promises.ways import WAYS
from tests.support.stores import fresh_database
from tests.webapp.servers import Server

AGENT = """
agent :%s, runtime: "chat" do
  capability :pay, args: [to: :string, amount: :number, pin: :secret]
  govern do
    hard total(:pay, :amount, within: hours(1), across: :threads) <= 1_000, on: :pay
    escalate when: args.amount > 200, on: :pay
    escalate when: args.amount == 400, on: :pay, by: :finance, approvals: 2
    escalate when: args.amount == 500, on: :pay, expires: seconds(0.2)
  end
end
"""
# What makes a database refuse new certificates, and accept them again.
NO_CERTIFICATES = {
    "sqlite": (
        "CREATE TRIGGER refusal BEFORE INSERT ON cc2_certificates BEGIN SELECT RAISE(ABORT, 'refused'); END",
        "DROP TRIGGER refusal",
    ),
    "postgresql": (
        "ALTER TABLE cc2_certificates ADD CONSTRAINT refusal CHECK (position IS NOT NULL) NOT VALID",
        "ALTER TABLE cc2_certificates DROP CONSTRAINT refusal",
    ),
}
NO_ID = "no id"
SIGNED = {"reason": "checked", "reviewer": "ada"}


class Site:
    """A store with an agent for each test, and the replicas of one way in."""

    def __init__(self, way, folder, store):
        self.way, self.folder, self.store, self.replicas = way, folder, store, []
        self.agents = [f"till_{number}" for number in range(10)]
        (folder / "ledger").touch()
        (folder / "a.cc2").write_text("".join(AGENT % name for name in self.agents))
        publishing.publish_without_app(Registry(store), publishing.change_of_files([folder / "a.cc2"])).unless_refused()

    def start_replica(self):
        self.replicas.append(WAYS[self.way](self.way, self.folder, self.store.address))

    def kill_replica(self):
        with self.replicas.pop(0).process as process:
            process.kill()

    def sql(self, statement):
        connect = sqlite3.connect if self.store.kind == "sqlite" else psycopg.connect
        with closing(connect(self.store.address)) as connection:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
        return rows


class Caller:
    """One test's agent."""

    def __init__(self, site):
        self.site, self.agent, self._ids = site, site.agents.pop(), count()
        self.key = keys.add(site.store, self.agent, Role.AGENT, agent=self.agent)

    async def pay(self, amount, call_id=None, *, replica=0, thread="main", approved=False):
        arguments = {"to": self.agent, "amount": amount, "pin": PIN}
        call_id = None if call_id == NO_ID else call_id or f"call {next(self._ids)}"
        return await self.site.replicas[replica].pay(self, thread, call_id, arguments, approved)

    def paid(self):
        entries = map(json.loads, (self.site.folder / "ledger").read_text().splitlines())
        return [amount for to, amount, pin in entries if (to, pin) == (self.agent, PIN)]

    def waiting(self):
        with self.site.store.read() as tx:
            return [step for step in reads.waiting(tx) if step.actor == self.agent]


@pytest.fixture(scope="module", params=[f"{way} on {kind}" for way in WAYS for kind in ("sqlite", "postgresql")])
def site(request, tmp_path_factory):
    way, kind = request.param.split(" on ")
    folder = tmp_path_factory.mktemp("promises")
    with ExitStack() as stack:
        address = folder / "store.db"
        if kind == "postgresql":
            address = stack.enter_context(fresh_database(request.getfixturevalue("postgres_server_url")))
        made = Site(way, folder, stack.enter_context(Store.open(str(address))))
        try:
            made.start_replica()
            made.start_replica()
            yield made
        finally:
            while made.replicas:
                made.kill_replica()


async def no_effect_without_a_stored_verdict(caller):
    await caller.pay(1)
    refuse, accept = NO_CERTIFICATES[caller.site.store.kind]
    caller.site.sql(refuse)
    try:
        told = await caller.pay(2, thread="other")
    finally:
        caller.site.sql(accept)
    assert caller.paid() == [1] and "store" in told


async def a_call_that_is_retried_on_any_replica_runs_once(caller):
    await asyncio.gather(*(caller.pay(5, "same", replica=number % 2) for number in range(4)))
    assert "paid 5" in await caller.pay(5, "same", replica=1)
    assert caller.paid() == [5]


async def an_approval_fits_one_call(caller):
    await caller.pay(300, "first")
    [step] = caller.waiting()
    answers.approve(caller.site.store, step.id, **SIGNED)
    await caller.pay(301, "another amount", thread="other")
    assert caller.paid() == []
    await asyncio.gather(*(caller.pay(300, "first", replica=number, approved=True) for number in (0, 1)))
    await caller.pay(300, "the same again")
    assert caller.paid() == [300] and len(caller.waiting()) == 2


async def a_call_waits_for_all_its_approvers_and_not_past_its_expiry(caller):
    await caller.pay(400, "by two")
    for name in ("bo", "cy"):
        [step] = caller.waiting()
        assert caller.paid() == []
        answers.approve(caller.site.store, step.id, reason="", reviewer=Reviewer(name, ("finance",)))
        await caller.pay(400, "by two", replica=1, approved=name == "cy")
    await caller.pay(500, "too late")
    await asyncio.sleep(0.2)
    assert "has expired" in await caller.pay(500, "too late", replica=1, approved=True)
    assert caller.paid() == [400]


async def a_revocation_stops_the_next_call(caller):
    await caller.pay(1)
    revoking.revoke(caller.site.store, caller.agent, tool="pay", **SIGNED)
    assert all(["revoked" in await caller.pay(2, replica=number) for number in (0, 1)])
    assert caller.paid() == [1]


async def a_limit_holds_under_parallel_calls(caller):
    # A thread has one LangGraph run at a time.
    threads = 12 if caller.site.way == "langgraph" else 3
    await asyncio.gather(*(caller.pay(150, replica=number % 2, thread=str(number % threads)) for number in range(12)))
    assert caller.paid() == [150] * 6


async def a_call_that_a_kill_cuts_off_is_not_repeated(caller):
    # A plain MCP client has no id to give.
    ids = ["cut off", NO_ID] if caller.site.way == "gateway" else ["cut off"]
    cut_off = [asyncio.create_task(caller.pay(13, each, thread=each)) for each in ids]
    async with asyncio.timeout(60):
        while len(caller.paid()) < len(ids):
            await asyncio.sleep(0.02)
    caller.site.kill_replica()
    for task in cut_off:
        task.cancel()
    await asyncio.wait(cut_off)
    async with asyncio.timeout(60):
        for each in ids:
            await caller.pay(13, each, thread=each)
    assert caller.paid() == [13] * len(ids)


async def secrets_stay_out_and_the_calls_show_in_the_dashboard(caller):
    site = caller.site
    await caller.pay(9)
    await caller.pay(900)
    [step] = caller.waiting()
    with Server(site.store.address) as server:
        places = ("/runs", "/inbox", f"/certificates?agent={caller.agent}", f"/runs/{step.run}")
        pages = [server.api.get(place).text for place in places]
    assert caller.paid() == [9] and all(caller.agent in page and PIN not in page for page in pages)

    catalog = "sqlite_master WHERE type = 'table' AND" if site.store.kind == "sqlite" else "pg_tables WHERE"
    column = "name" if site.store.kind == "sqlite" else "tablename"
    for (table,) in site.sql(f"SELECT {column} FROM {catalog} {column} LIKE 'cc2%'"):
        assert PIN not in repr(site.sql(f"SELECT * FROM {table}")), table
    assert not verify(site.store).faults


async def test_the_promises_hold(site):
    """In one test and in this order, as the replicas take seconds to start and the last promises use one up."""
    for promise in (
        a_call_that_is_retried_on_any_replica_runs_once,
        an_approval_fits_one_call,
        a_call_waits_for_all_its_approvers_and_not_past_its_expiry,
        a_revocation_stops_the_next_call,
        a_limit_holds_under_parallel_calls,
        no_effect_without_a_stored_verdict,
        a_call_that_a_kill_cuts_off_is_not_repeated,
        secrets_stay_out_and_the_calls_show_in_the_dashboard,
    ):
        await promise(Caller(site))

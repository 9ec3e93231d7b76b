"""Several harnesses on one store. Each stands for a process: they share nothing else."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from cc2 import MODEL, Harness, MountFailed, ToolPolicy, plugin, secret
from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source
from cc2.errors import Refused
from cc2.runtime.calls.requests import CallRequest
from cc2.runtime.operations import publishing, run_control
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.repositories import workers
from cc2.runtime.store.store import Store
from tests.runtime.composition.kit import Journal, Probe, context_of, eventually, spec

AGENTS = """agent :a, revision: "%s", runtime: "probe" do
  plugin :ledger, shard: %s
end
agent :b, revision: "1", runtime: "probe" do
end"""


@asynccontextmanager
async def worker(url, journal=None, *, version="1.0.0", secrets=None):
    harness = Harness(store=url, secrets=secrets, lease_seconds=1.5)
    harness.register_agent(Probe())
    harness.provide(MODEL, object())
    if journal is not None:
        journal.register(harness, "ledger", provides=["database"], tools=["lookup"], version=version)
    async with harness:
        yield harness


def row_of(harness):
    with harness.store.read() as tx:
        return next(row for row in workers.live(tx) if row.id == harness.composer.worker_id)


def publish_without_app(url, text):
    sources = [Source("program.cc2", text)]
    with Store.open(url) as store:
        registry = Registry(store)
        change = Change(files=analyze(sources).require_program(), sources=sources)
        return publishing.publish_without_app(registry, change).unless_refused()


async def test_a_restart_or_a_second_worker_with_the_same_app_publishes_nothing(store_url):
    for _ in range(2):
        async with worker(store_url, Journal()) as first, worker(store_url, Journal()) as second:
            for harness in (first, second):
                harness.agents.install(spec(plugins={"ledger": {"api_key": "withheld"}}))
                await harness.reconcile()
            assert (await second.agents.invoke("finance", {})).generation_id == "gen_0002"


async def test_a_restart_with_a_new_plugin_version_publishes_a_generation(store_url, program):
    async with worker(store_url, Journal()) as harness:
        await harness.publish(program(AGENTS % (1, 1)))
    async with worker(store_url, Journal(), version="1.1.0") as harness:
        impact = harness.diagnostics.diff_generations(2, 3).impact
    assert (impact.mounted, impact.reused) == (("agent:a:ledger",), ("model",))


async def test_a_worker_follows_another_process_and_closes_what_was_left_behind(store_url, journal):
    async with worker(store_url, journal) as harness:
        for revision in (1, 2):
            await asyncio.to_thread(publish_without_app, store_url, AGENTS % (revision, revision))
            await eventually(lambda revision=revision: row_of(harness).generation == revision + 1)
        await eventually(lambda: len(journal) == 3)
        assert journal == ["+agent:a:ledger", "+agent:a:ledger", "-agent:a:ledger"]
        assert (await context_of(harness, "a")).require_capability("database")["shard"] == 2
    with Store.open(store_url) as store, store.read() as tx:
        assert workers.live(tx) == []


async def test_a_worker_that_cannot_mount_refuses_only_the_affected_runs_and_says_why(store_url, journal, program):
    async with worker(store_url, Journal()) as able, worker(store_url) as lacking:
        await able.publish(program(AGENTS % (1, 1)))
        with pytest.raises(MountFailed, match=r"agent a of gen_0002.*plugin type ledger, which is not registered"):
            await lacking.agents.invoke("a", {})
        assert (await lacking.agents.invoke("b", {})).generation_id == "gen_0002"
        await eventually(lambda: "ledger" in (row_of(lacking).problem or ""))
        lacking.provide("extra", 1)
        lacking.agents.install(spec())
        assert (await lacking.reconcile()).changed
        journal.register(lacking, "ledger")
        assert (await lacking.agents.invoke("a", {})).agent_revision == "1"
        await eventually(lambda: row_of(lacking).problem is None)


async def test_a_mount_that_failed_is_tried_again(tmp_path):
    url, attempts = tmp_path / "store.db", []

    @plugin()
    async def flaky(context):
        attempts.append(context.entry_id)
        if len(attempts) == 1:
            raise ConnectionError

    publish_without_app(url, AGENTS % (1, 1))
    harness = Harness(store=url, lease_seconds=0.6)
    harness.register_agent(Probe())
    harness.register_plugin_type("ledger", flaky)
    async with harness:
        await eventually(lambda: len(attempts) == 2)
        assert (await harness.agents.invoke("a", {})).agent_revision == "1"


async def test_an_old_generation_is_mounted_on_demand_after_a_restart(store_url, journal, program):
    async with worker(store_url, Journal()) as harness:
        await harness.publish(program(AGENTS % (1, 1)))
        await harness.publish(program(AGENTS % (2, 2)))
    async with worker(store_url, journal) as harness:
        journal.take()
        first, second = await asyncio.gather(*(harness.composer.acquire(2, "a") for _ in "12"))
        assert first.view.capabilities.require("database")["shard"] == 1
        assert first.view.capabilities.require(MODEL) is (await context_of(harness, "b")).require_capability(MODEL)
        await first.release()
        await first.release()
        assert journal == ["+agent:a:ledger"]
        await second.release()
        assert journal == ["+agent:a:ledger", "-agent:a:ledger"]


async def test_a_paused_run_keeps_its_plugins_open_until_another_process_ends_it(store_url, journal):
    class Asks:
        name = "asks"

        async def invoke(self, request, run_context):
            tool = run_context.view.tools["pay"].tool
            await run_context.calls.call(CallRequest(id="1", tool="pay", arguments={}), tool.ainvoke)

    def pay():
        raise AssertionError

    async with worker(store_url, journal) as harness:
        harness.register_agent(Asks())
        harness.install_tools(pay, policies={"pay": ToolPolicy(approval_required=True)})
        harness.agents.install(spec(runtime_ref="asks", plugins=["ledger"]))
        paused = await harness.agents.invoke("finance", {})
        harness.agents.remove("finance")
        await harness.reconcile()
        assert paused.interrupted and journal == ["+agent:finance:ledger"]
        with Store.open(store_url) as other:
            run_control.cancel(other, paused.run_id, reason="", reviewer="")
        await eventually(lambda: "-agent:finance:ledger" in journal)
    assert len(journal) == 2


async def test_a_withheld_value_stays_in_the_process_that_gave_it(tmp_path):
    url = tmp_path / "store.db"
    async with worker(url, Journal()) as giver, worker(url, Journal()) as other:
        giver.agents.install(spec(plugins={"ledger": {"api_key": "first-value"}}))
        await giver.reconcile()
        with pytest.raises(MountFailed, match="api_key, which was given in Python and is not stored"):
            await other.agents.invoke("finance", {})
        other.agents.install(spec(revision="2", plugins={"ledger": {"api_key": "second-value"}}))
        await other.reconcile()
        lease = await other.composer.acquire(2, "finance")
        assert lease.view.capabilities.require("database")["api_key"] == "second-value"


async def test_a_rotated_secret_reaches_the_other_workers(tmp_path):
    url, vault = tmp_path / "store.db", {"KEY": "first-value"}
    async with worker(url, Journal(), secrets=vault) as first, worker(url, Journal(), secrets=vault) as second:
        first.agents.install(spec(plugins={"ledger": {"key": secret("KEY")}}))
        await first.reconcile()
        await context_of(second, "finance")
        vault["KEY"] = "second-value"
        await first.reconcile()
        assert (await context_of(second, "finance")).require_capability("database")["key"] == "second-value"
        assert not (await second.reconcile()).changed


async def test_publishers_that_race_all_land_and_mount_nothing_twice(store_url):
    journals = Journal(), Journal()

    async def install_five(harness, prefix):
        for number in range(5):
            harness.agents.install(spec(f"{prefix}{number}", plugins=["ledger"]))
            await harness.reconcile()

    async with worker(store_url, journals[0]) as first, worker(store_url, journals[1]) as second:
        await asyncio.gather(install_five(first, "x"), install_five(second, "y"))
        assert first.current_generation.number == 11
        await eventually(lambda: all(len(set(journal)) == 10 for journal in journals))
        assert [len(journal) for journal in journals] == [10, 10]


async def test_leaving_the_block_publishes_what_still_waits(tmp_path):
    async with worker(tmp_path / "store.db") as harness:
        harness.agents.install(spec())
    async with worker(tmp_path / "store.db") as harness:
        assert harness.agents.remove("finance")
    async with worker(tmp_path / "store.db") as harness:
        assert harness.diagnostics.explain_agent("finance").state == "retired"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("plugin :absent", "plugin type absent"),
        ('requires erp: ">=1"', "requires erp"),
        ("capability :lookup, requires: args.order == 1", "argument order of lookup"),
    ],
)
async def test_a_publish_without_an_app_is_checked_against_the_live_workers(tmp_path, program, lines, cause):
    url, faulty = tmp_path / "store.db", AGENTS % (2, f"1\n {lines}")
    async with worker(url, Journal()) as harness:
        await harness.publish(program(AGENTS % (1, 1)))
        with pytest.raises(Refused, match=cause):
            publish_without_app(url, faulty)
    assert publish_without_app(url, faulty).changed


async def test_a_slow_mount_of_one_agent_does_not_hold_up_the_runs_of_another(tmp_path):
    url, reached, proceed = tmp_path / "store.db", asyncio.Event(), asyncio.Event()

    @plugin()
    async def slow(context):
        if context.config["shard"] == 2:
            reached.set()
            await proceed.wait()

    async with worker(url) as harness:
        harness.register_plugin_type("ledger", slow)
        await harness.reconcile()
        publish_without_app(url, AGENTS % (1, 1))
        await harness.agents.invoke("a", {})
        publish_without_app(url, AGENTS % (2, 2))
        await reached.wait()
        affected = asyncio.create_task(harness.agents.invoke("a", {}))
        assert (await harness.agents.invoke("b", {})).generation_id == "gen_0003"
        assert not affected.done()
        proceed.set()
        assert (await affected).agent_revision == "2"


async def test_an_app_may_register_after_the_start_and_stop_twice(tmp_path, journal, program, caplog):
    url = tmp_path / "store.db"
    async with worker(url, Journal()) as harness:
        await harness.publish(program(AGENTS % (1, 1)))
    async with Harness(store=url) as harness:
        harness.register_agent(Probe())
        harness.provide(MODEL, object())
        journal.register(harness, "ledger", provides=["database"], tools=["lookup"])
        assert (await harness.agents.invoke("a", {})).generation_id == "gen_0002"
    await harness.stop()
    assert journal == ["+agent:a:ledger", "-agent:a:ledger"] and not caplog.text


def test_a_harness_that_nobody_stops_leaves_with_its_event_loop_and_serves_in_the_next(store_url, journal, caplog):
    harness = Harness(store=store_url)
    harness.register_agent(Probe())
    harness.agents.install(spec(plugins=[journal.plugin("ledger")]))
    for _ in range(2):
        assert asyncio.run(harness.agents.invoke("finance", {})).generation_id == "gen_0001"
        assert journal.take() == ["+agent:finance:ledger", "-agent:finance:ledger"]
        with harness.store.read() as tx:
            assert workers.live(tx) == []
    harness.store.close()
    assert not caplog.text

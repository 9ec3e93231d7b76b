import asyncio
import random
from contextlib import asynccontextmanager, contextmanager

import pytest

from cc2.errors import BadInput, Refused
from cc2.runtime.calls.extensions.tools import ToolPolicy
from cc2.runtime.composition.api.capabilities import MODEL
from cc2.runtime.composition.api.plugins import plugin
from cc2.runtime.harness.harness import Harness
from tests.runtime.composition.kit import Probe, context_of, running, spec


async def test_providers_mount_before_consumers_and_close_after_them(journal):
    async with Harness() as harness:
        harness.install(journal.plugin("a", requires=["cache"]))
        harness.install(journal.plugin("b", provides=["cache"], optional=["database"]))
        harness.install(journal.plugin("c", provides=["database"]))
        harness.agents.install(spec(runtime_ref=None, plugins=[journal.plugin("own", requires=["cache"])]))
        await harness.reconcile()
    assert journal == ["+c", "+b", "+a", "+agent:finance:own", "-agent:finance:own", "-a", "-b", "-c"]


async def test_a_cycle_is_an_error_that_names_it(harness, journal):
    harness.install(journal.plugin("a", provides=["x"], requires=["y"]))
    harness.install(journal.plugin("b", provides=["y"], requires=["x"]))
    with pytest.raises(Refused, match=r"cycle: (a -> b -> a|b -> a -> b)"):
        await harness.reconcile()
    assert journal == []


async def test_a_new_revision_mounts_only_its_new_contribution(harness, journal):
    harness.provide(MODEL, "m")
    journal.register(harness, "ledger", provides=["database"], requires=["model"])
    journal.register(harness, "web")
    harness.agents.install(spec(revision="17", plugins={"ledger": {}}))
    ledger = (await context_of(harness, "finance")).require_capability("database")
    harness.agents.replace(spec(revision="18", plugins={"ledger": {}, "web": {}}))
    result = await harness.reconcile()
    assert result.mounted == ("agent:finance:web",)
    assert (result.reused, result.rewired, result.closed) == (("agent:finance:ledger", "model"), (), ())
    assert (await context_of(harness, "finance")).require_capability("database") is ledger


async def test_reconciling_with_no_change_publishes_nothing(harness, journal):
    model, pool = object(), journal.plugin("pool")

    def configure():
        harness.provide(MODEL, model)
        harness.install(pool, config={"size": 2, "password": "unchanged"})
        harness.install_tools(configure, policies={"configure": ToolPolicy(timeout_seconds=1)})
        harness.register_plugin_type("pool", pool)
        harness.agents.install(spec(plugins=["pool"]))

    configure()
    first = await harness.reconcile()
    configure()
    again = await harness.reconcile()
    assert (again.changed, again.generation, again.mounted, again.reused) == (False, 1, (), first.mounted)


async def test_a_changed_provider_is_replaced_before_it_closes_and_only_its_consumers_are_rewired(harness, journal):
    journal.register(harness, "db", provides=["database"])
    journal.register(harness, "report", requires=["database"])
    journal.register(harness, "web")
    harness.agents.install(spec(plugins={"db": {"region": "eu"}, "report": {}, "web": {}}))
    await harness.reconcile()
    journal.take()
    harness.agents.replace(spec(revision="2", plugins={"db": {"region": "us"}, "report": {}, "web": {}}))
    result = await harness.reconcile()
    db, report, web = (f"agent:finance:{name}" for name in ("db", "report", "web"))
    assert (result.mounted, result.rewired, result.reused, result.closed) == ((db,), (report,), (web,), (db, report))
    assert journal == [f"+{db}", f"+{report}", f"-{report}", f"-{db}"]
    assert harness.diagnostics.diff_generations(1, 2).impact == result.impact


async def test_swapping_a_provided_value_publishes_a_generation_and_a_run_keeps_the_old_one(harness, journal):
    harness.provide(MODEL, "old")
    harness.agents.install(spec(plugins=[journal.plugin("user", requires=["model"]), journal.plugin("other")]))
    async with running(harness, "finance") as run:
        harness.provide(MODEL, "new")
        result = await harness.reconcile()
        assert (result.generation, result.mounted, result.rewired) == (2, ("model",), ("agent:finance:user",))
        assert run.context.require_capability(MODEL) == "old"
        assert (await context_of(harness, "finance")).require_capability(MODEL) == "new"
        assert "-agent:finance:user" not in journal
    assert journal.count("-agent:finance:user") == 1
    assert harness.diagnostics.diff_generations(1, 2).impact == result.impact


async def test_a_new_version_of_a_type_rebuilds_its_entries_and_a_broken_one_is_dropped(harness, journal):
    journal.register(harness, "ledger", version="1.0")
    harness.agents.install(spec(plugins=["ledger"]))
    await harness.reconcile()
    journal.register(harness, "ledger", version="1.1")
    result = await harness.reconcile()
    assert (result.generation, result.mounted) == (2, ("agent:finance:ledger",))
    journal.register(harness, "ledger", version="1.2", fails=True)
    with pytest.raises(Refused):
        await harness.reconcile()
    harness.agents.install(spec("other", plugins=["ledger"]))
    assert (await harness.reconcile()).mounted == ("agent:other:ledger",)
    assert harness.current_generation.scopes.get("/agents/other").plugins[0].version == "1.1"


async def test_clean_up_stops_tasks_first_runs_in_reverse_and_goes_on_after_a_failure(harness):
    seen = []

    async def poll():
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("task")

    @contextmanager
    def plain():
        yield "entered"
        seen.append("plain")

    @asynccontextmanager
    async def grouped():
        task = asyncio.current_task()
        yield
        seen.append("same task" if asyncio.current_task() is task else "another task")

    @plugin()
    async def busy(context):
        seen.append(await context.enter(plain()))
        await context.enter(grouped())
        context.cleanup(lambda: 1 / 0)
        context.cleanup(asyncio.sleep, 0)
        context.cleanup(seen.append, "last added")
        context.create_task(poll())
        await asyncio.sleep(0)

    tasks = asyncio.all_tasks()
    harness.install(busy)
    await asyncio.create_task(harness.reconcile())
    assert harness.uninstall("busy") and not harness.uninstall("busy")
    assert (await harness.reconcile()).closed == ("busy",)
    assert seen == ["entered", "task", "last added", "same task", "plain"]
    assert "ZeroDivisionError" in harness.telemetry.named("plugin.failed")[0].attributes["message"]
    assert asyncio.all_tasks() == tasks


@pytest.mark.parametrize(
    ("declared", "setup", "cause"),
    [
        ({"provides": ["database"]}, lambda context: None, "never called context.provide"),
        ({}, lambda context: context.provide("database", 1), "must list database in `provides`"),
        ({}, lambda context: context.require("model"), "must list model in `requires`"),
        ({"optional": ["erp"]}, lambda context: context.require("erp"), r"ask with get\(\)"),
        ({}, lambda context: context.tools.register(3), "int is not a tool"),
        ({}, lambda context: [context.tools.register(spec) for _ in "12"], "registered twice"),
        ({}, lambda context: context.hooks.add("before", print), "no hook point"),
        ({}, lambda context: context.config["absent"], r"KeyError: 'absent' \(.*test_plugin_lifecycle.py line"),
    ],
)
async def test_a_plugin_that_breaks_its_contract_is_refused(harness, declared, setup, cause):
    harness.install(plugin(name="odd", **declared)(setup))
    with pytest.raises(Refused, match=cause):
        await harness.reconcile()


def test_mistakes_in_registering_are_named_at_once():
    harness = Harness()
    for mistake in (
        lambda: harness.register_plugin_type("x", print),
        lambda: harness.register_agent(object()),
        lambda: harness.provide(MODEL, 1, version="latest"),
        lambda: harness.install_tools(spec, policies={"sepc": ToolPolicy()}),
        lambda: harness.agents.install({"name": "finance"}),
        lambda: plugin(requires={"model": "1 or 2"})(print),
    ):
        with pytest.raises(BadInput):
            mistake()


async def test_a_cancelled_reconcile_closes_what_it_had_mounted_and_can_be_repeated(harness, journal):
    reached, proceed = asyncio.Event(), asyncio.Event()

    @plugin(requires=["database"])
    async def slow(context):
        reached.set()
        await proceed.wait()

    harness.agents.install(spec("other"))
    await harness.reconcile()
    harness.agents.install(spec(plugins=[journal.plugin("db", provides=["database"]), slow]))
    attempt = asyncio.create_task(harness.reconcile())
    await reached.wait()
    assert (await harness.agents.invoke("other", {})).generation_id == "gen_0001"
    attempt.cancel()
    await asyncio.wait([attempt])
    assert journal == ["+agent:finance:db", "-agent:finance:db"]
    proceed.set()
    assert (await harness.reconcile()).generation == 2


async def test_a_type_comes_from_an_entry_point_only_when_it_is_asked_for(tmp_path, monkeypatch):
    metadata = tmp_path / "acme-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[cc2.plugins]\nacme = acme_plugins:acme\nbroken = acme_absent:x\n")
    (tmp_path / "acme_plugins.py").write_text("from cc2 import plugin\n@plugin()\nasync def acme(context): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    async with Harness() as harness:
        harness.agents.install(spec(runtime_ref=None, plugins=["acme"]))
        assert (await harness.reconcile()).mounted == ("agent:finance:acme",)
        harness.agents.install(spec("other", runtime_ref=None, plugins=["broken"]))
        with pytest.raises(Refused, match="broken cannot be loaded: ModuleNotFoundError"):
            await harness.reconcile()


@pytest.mark.parametrize("seed", range(6))
async def test_under_random_changes_a_plugin_is_open_exactly_while_something_reaches_it(seed):
    rng, opened, closed, leases = random.Random(seed), [], [], []

    def tracked(name, needs):
        @plugin(name=name, provides=[name], optional=needs)
        async def setup(context):
            me = {"providers": [context.get(need) for need in needs if context.get(need)], "open": True}
            opened.append(me)
            context.cleanup(close, me)
            if context.config.get("n") == 0:
                raise OSError
            context.provide(name, me)

        return setup

    async def close(me):
        await asyncio.sleep(0)
        closed.append(me["open"] and all(provider["open"] for provider in me["providers"]))
        me["open"] = False

    def reached(view):
        return {id(view.capabilities.require(name)) for name in view.capabilities}

    async with Harness() as harness:
        harness.register_agent(Probe())
        root, live = tracked("root", []), set()
        harness.register_plugin_type("low", tracked("low", ["root"]))
        harness.register_plugin_type("high", tracked("high", ["low"]))
        for step in range(60):
            name, action = rng.choice("abc"), rng.random()
            if action < 0.4:
                kinds = rng.sample(["low", "high"], rng.randrange(3))
                harness.agents.install(spec(name, str(step), plugins={kind: {"n": rng.randrange(4)} for kind in kinds}))
            elif action < 0.5:
                harness.install(root, config={"n": rng.randrange(4)})
            elif action < 0.6:
                harness.agents.remove(name)
            elif action < 0.8 and name in live:
                leases.append(await harness.composer.acquire(harness.current_generation.number, name))
            elif leases:
                await asyncio.gather(*(leases.pop(rng.randrange(len(leases))).release() for _ in leases[:2]))
            await asyncio.gather(harness.reconcile(), return_exceptions=True)
            generation = harness.current_generation
            live = {scope.agent for scope in generation.scopes if scope.agent}
            current = [await harness.composer.acquire(generation.number, agent) for agent in (None, *live)]
            wanted = set().union(*(reached(lease.view) for lease in (*leases, *current)))
            assert {id(me) for me in opened if me["open"]} == wanted
            for lease in current:
                await lease.release()
    assert len(closed) == len(opened) > 10 and all(closed)


async def test_what_follows_a_yield_in_a_setup_is_its_clean_up():
    seen = []

    @plugin(provides=["database"])
    async def pool(context):
        context.provide("database", "open")
        yield
        seen.append("pool")

    @plugin(requires=["database"])
    def user(context):
        seen.append(context.require("database"))
        yield
        seen.append("user")

    async with Harness() as harness:
        harness.install(pool)
        harness.install(user)
        await harness.reconcile()
    assert seen == ["open", "user", "pool"]

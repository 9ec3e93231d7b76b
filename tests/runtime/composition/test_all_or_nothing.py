import asyncio

import pytest

from cc2 import MODEL, AgentRetired, BadInput, NotFound, Refused, plugin
from tests.runtime.composition.kit import context_of, spec

GOOD = """fact :done
agent :a, revision: "1", runtime: "probe" do
  plugin :good
  capability :work, args: [n: :number], sets: [:done]
  govern do
    floor entrench(args.n < 5), on: [:work]
  end
end
"""
NEXT = GOOD.replace('"1"', '"2"').replace("plugin :good", "plugin :good, size: 2")
FAULTS = {
    "proof": NEXT + "fact :never_set\ncoalition :c, agents: [:a] do\n ensure never_set()\nend",
    "floor": NEXT.replace("< 5", "< 6"),
    "requires": NEXT + 'agent :b do\n requires erp: ">=1"\nend',
    "plugin": NEXT + "agent :b do\n plugin :absent\nend",
    "plugin of an empty scope": NEXT + 'scope "/empty" do\n plugin :absent\nend',
    "runtime": NEXT + 'agent :b, runtime: "absent" do\nend',
    "mount": NEXT + "agent :b do\n plugin :bad\nend",
    "secret": NEXT + 'agent :b do\n plugin :good, key: secret("UNSET")\nend',
    "missing agent": "agent :b do\nend",
}


@pytest.fixture(autouse=True)
def plugin_types(harness, journal):
    journal.register(harness, "good")
    journal.register(harness, "bad", fails=True)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_refused_publish_leaves_the_old_generation_serving(harness, journal, program, fault):
    await harness.publish(program(GOOD))
    journal.take()
    with pytest.raises(Refused):
        await harness.publish(program(FAULTS[fault]))
    result = await harness.agents.invoke("a", {})
    assert (result.generation_id, result.agent_revision) == ("gen_0001", "1")
    assert sorted(line[1:] for line in journal if "+" in line) == sorted(line[1:] for line in journal if "-" in line)
    assert (await harness.publish(program(NEXT))).generation == 2


async def test_a_source_error_is_bad_input(harness, program):
    with pytest.raises(BadInput, match="did you mean `agent`"):
        await harness.publish(program("agnet :a do\nend"))


async def test_prune_retires_what_the_files_no_longer_hold_but_not_what_python_installed(harness, program):
    harness.agents.install(spec())
    await harness.publish(program(GOOD))
    result = await harness.publish([program("agent :b do\nend")], prune=True)
    assert result.closed == ("agent:a:good",)
    assert {scope.agent for scope in harness.current_generation.scopes} == {None, "b", "finance"}


async def test_a_dry_run_foretells_the_publish_and_changes_nothing(harness, journal, program):
    await harness.publish(program(GOOD))
    journal.take()
    foretold = await harness.publish(program(NEXT), dry_run=True)
    for fault in ("floor", "requires", "plugin", "runtime"):
        with pytest.raises(Refused):
            await harness.publish(program(FAULTS[fault]), dry_run=True)
    assert journal == [] and harness.current_generation.number == 1
    done = await harness.publish(program(NEXT))
    assert (foretold.changed, foretold.generation, foretold.impact) == (True, 2, done.impact)


@pytest.mark.parametrize(
    "fields",
    [{"plugins": ["bad"]}, {"plugins": ["absent"]}, {"requires": ["erp"]}, {"scope": "/agents/other"}],
    ids=str,
)
async def test_a_bad_install_is_dropped_and_the_changes_beside_it_still_wait(harness, fields):
    harness.agents.install(spec())
    harness.agents.install(spec("other"))
    await harness.reconcile()
    harness.provide(MODEL, "m")
    harness.agents.install(spec("innocent", requires=["model"]))
    harness.agents.replace(spec(revision="2", **fields))
    with pytest.raises(Refused):
        await harness.reconcile()
    assert harness.current_generation.number == 1
    assert (await harness.reconcile()).mounted == ("model",)
    assert (await harness.agents.invoke("finance", {})).agent_revision == "1"
    assert (await harness.agents.invoke("innocent", {})).generation_id == "gen_0002"
    harness.agents.replace(spec(revision="2"))
    assert (await harness.agents.invoke("finance", {})).agent_revision == "2"


async def test_a_bad_install_does_not_stop_a_run_of_another_agent_and_is_still_reported(harness):
    harness.agents.install(spec("bad", plugins=["bad"]))
    harness.agents.install(spec())
    assert (await harness.agents.invoke("finance", {})).agent_revision == "1"
    with pytest.raises(Refused, match="agent:bad:bad failed to mount"):
        await harness.agents.invoke("bad", {})
    with pytest.raises(NotFound):
        await harness.agents.invoke("bad", {})


async def test_a_host_change_that_would_break_a_live_agent_is_refused_and_dropped(harness):
    harness.provide(MODEL, "first")
    harness.agents.install(spec(requires={"model": "<2"}))
    await harness.reconcile()
    for change in (lambda: harness.uninstall("model"), lambda: harness.provide(MODEL, "next", version="2")):
        change()
        with pytest.raises(Refused, match="finance@1 requires model"):
            await harness.reconcile()
        assert (await context_of(harness, "finance")).require_capability(MODEL) == "first"


async def test_a_refused_program_does_not_lose_what_the_app_provided(harness, program):
    harness.provide(MODEL, "m")
    with pytest.raises(Refused):
        await harness.publish(program(FAULTS["mount"]))
    assert (await harness.reconcile()).mounted == ("model",)


async def test_two_new_agents_cannot_own_one_scope(harness):
    harness.agents.install(spec("a", scope="/shared"))
    harness.agents.install(spec("b", scope="/shared"))
    with pytest.raises(Refused, match="/shared"):
        await harness.reconcile()
    assert not (await harness.reconcile()).changed


async def test_many_first_runs_at_once_mount_once(harness, journal):
    harness.agents.install(spec(plugins=["good"]))
    results = await asyncio.gather(*(harness.agents.invoke("finance", {}) for _ in range(10)))
    assert {result.generation_id for result in results} == {"gen_0001"}
    assert journal == ["+agent:finance:good"]


async def test_an_agent_installed_and_removed_during_a_reconcile_leaves_the_others_serving(harness):
    @plugin()
    def meddling(context):
        harness.agents.install(spec("fleeting"))
        assert harness.agents.remove("fleeting")

    harness.agents.install(spec(plugins=[meddling]))
    await harness.reconcile()
    assert (await harness.agents.invoke("finance", {})).agent_revision == "1"
    assert not (await harness.reconcile()).changed
    with pytest.raises(AgentRetired):
        await harness.agents.invoke("fleeting", {})

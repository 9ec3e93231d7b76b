import json
import subprocess
import sys
from dataclasses import FrozenInstanceError, replace

import pytest

from cc2.agent_spec import AgentRetired, AgentSpec
from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.harness.harness import Harness
from tests.runtime.composition.kit import Probe, context_of, running, spec


async def test_a_bare_harness_runs_a_spec_under_the_agents_name_not_the_runtimes():
    harness = Harness()
    harness.register_agent(Probe("finance-graph"))
    harness.agents.install(AgentSpec(name="finance", revision="17", runtime_ref="finance-graph"))
    result = await harness.agents.invoke("finance", {"messages": []})
    assert (result.agent, result.agent_revision, result.generation_id) == ("finance", "17", "gen_0001")


async def test_a_runtime_with_no_spec_runs_in_the_root_scope(harness):
    harness.provide("model", "m")
    context = await context_of(harness, "probe")
    assert (context.agent, context.agent_revision, context.require_capability("model")) == ("probe", None, "m")
    assert harness.run_snapshot(context).agent_identity == "probe"


async def test_the_scope_records_the_revision_that_it_materialized(harness):
    harness.agents.install(spec(revision="17", metadata={"team": "books"}))
    await harness.reconcile()
    before = harness.current_generation
    harness.agents.replace(spec(revision="18"))
    await harness.reconcile()
    metadata = before.scopes.get("/agents/finance").metadata
    assert metadata["chassis.agent_revision"] == metadata["cc2.agent_revision"] == "17"
    assert (metadata["cc2.agent"], metadata["team"]) == ("finance", "books")
    assert harness.current_generation.scopes.get("/agents/finance").metadata["cc2.agent_revision"] == "18"
    assert [scope.path for scope in before.scopes] == ["/", "/agents", "/agents/finance"]
    assert before.scopes.get("/elsewhere") is None


@pytest.mark.parametrize("published", [True, False])
@pytest.mark.parametrize(
    "other",
    [{"profile": "slow"}, {"plugins": {"ledger": {"api_key": "second-value"}}}, {"metadata": {"team": "b"}}],
)
async def test_the_same_revision_with_other_content_is_refused_at_install(harness, journal, other, published):
    journal.register(harness, "ledger")
    first = {"plugins": {"ledger": {"api_key": "first-value"}}}
    harness.agents.install(spec(**first))
    if published:
        await harness.reconcile()
    with pytest.raises(Refused, match="finance@1 exists with other content"):
        harness.agents.install(spec(**first | other))
    harness.agents.install(spec(**first))
    assert (await harness.reconcile()).changed is not published


async def test_a_new_revision_with_the_same_composition_stays_distinct(harness):
    harness.agents.install(spec(revision="1"))
    first = await harness.reconcile()
    harness.agents.replace(spec(revision="2"))
    second = await harness.reconcile()
    assert second.changed and second.generation == first.generation + 1
    assert (await harness.agents.invoke("finance", {})).agent_revision == "2"


async def test_a_spec_and_its_source_text_are_the_same_revision(harness, journal, program):
    journal.register(harness, "ledger")
    harness.provide("model", "m")
    await harness.publish(
        program("""agent :finance, revision: "1", runtime: "probe" do
          view tools: [:b, :a]
          requires model: ">=1, <2"
          plugin :ledger, as: :books, limits: %{daily: [1, 2.5, nil, true]}
        end""")
    )
    plugins = {"books": ("ledger", {"limits": {"daily": [1, 2.5, None, True]}})}
    harness.agents.install(spec(tools=["a", "b"], requires={"model": ">=1,<2"}, plugins=plugins))
    assert (await harness.reconcile()).mounted == ()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": ""}, "name must be a string"),
        ({"name": "a/b"}, "cannot hold `/`"),
        ({"name": "a@b"}, "cannot hold `/` or `@`"),
        ({"name": "a\nb"}, "control characters"),
        ({"name": "x" * 300}, "longer than"),
        ({"revision": 17}, "revision must be a string"),
        ({"scope": "office/"}, "not a scope path"),
        ({"scope": "/"}, "cannot own the root"),
        ({"requires": {"model": "one"}}, "not a version range"),
        ({"requires": {"model": ">=1"}, "optional": {"model": ">=1"}}, "both required and optional"),
        ({"tools": [3]}, "must be names"),
        ({"plugins": {"ledger": 3}}, "must be a mapping"),
        ({"plugins": ["ledger", "ledger"]}, "listed twice"),
        ({"metadata": {"cc2.agent_revision": "9"}}, "reserved"),
    ],
)
def test_a_spec_passes_the_checks_of_a_compiled_agent(fields, cause):
    with pytest.raises(BadInput, match=cause):
        AgentSpec(**{"name": "finance", "revision": "1", **fields})


def test_a_spec_is_frozen_and_reports_by_key():
    config = {"region": "value-one", "nested": {"a": 1}}
    made = spec(name="финансы", tools="sheet", plugins={"ledger": config}, metadata={"team": "value-two"})
    config["nested"]["a"] = 2
    assert made.plugins["ledger"]["nested"] == {"a": 1}
    assert replace(made, name="other").to_dict() == made.to_dict() | {"name": "other", "scope": "/agents/other"}
    with pytest.raises(FrozenInstanceError):
        made.revision = "2"
    shown = json.dumps(made.to_dict()) + repr(made)
    assert "region" in shown and "team" in shown and "value-" not in shown
    assert made.to_dict()["tools"] == ["sheet"]


async def test_a_plugin_may_be_given_directly(harness, journal):
    ledger = journal.plugin("ledger", provides=["database"])
    harness.agents.install(spec("a", plugins=[ledger]))
    harness.agents.install(spec("b", plugins={"books": (ledger, {"region": "eu"})}))
    assert (await harness.reconcile()).mounted == ("agent:a:ledger", "agent:b:books")
    assert (await context_of(harness, "b")).require_capability("database")["region"] == "eu"


async def test_a_run_keeps_its_revision_and_generation_while_a_new_one_starts(harness):
    harness.agents.install(spec(revision="17"))
    async with running(harness, "finance") as first:
        harness.agents.replace(spec(revision="18"))
        second = await harness.agents.invoke("finance", {})
        snapshot = harness.run_snapshot(first.context)
    assert (first.result.agent_revision, first.result.generation_id) == ("17", "gen_0001")
    assert (second.agent_revision, second.generation_id) == ("18", "gen_0002")
    assert (snapshot.agent_identity, snapshot.digest) == ("finance@17", first.result.metadata["snapshot_digest"])


async def test_streamed_events_carry_the_revision(harness):
    harness.agents.install(spec(revision="17"))
    events = [event async for event in harness.agents.stream("finance", {})]
    assert [(event.agent, event.agent_revision) for event in events] == [("finance", "17")]


async def test_retiring_stops_new_runs_and_closes_plugins_after_the_last_lease(harness, journal):
    journal.register(harness, "ledger")
    harness.agents.install(spec(plugins=["ledger"]))
    async with running(harness, "finance") as run:
        assert harness.agents.remove("finance") is True
        with pytest.raises(AgentRetired):
            await harness.agents.invoke("finance", {})
        assert harness.current_generation.scopes.get("/agents/finance") is None
        assert journal == ["+agent:finance:ledger"]
    assert run.result.agent_revision == "1"
    assert journal == ["+agent:finance:ledger", "-agent:finance:ledger"]
    assert harness.agents.remove("finance") is False
    assert harness.diagnostics.explain_agent("finance", revision="1").state == "retired"
    harness.agents.install(spec(plugins=["ledger"]))
    assert (await harness.agents.invoke("finance", {})).agent_revision == "1"


async def test_an_agent_removed_before_any_reconcile_is_retired_too(harness):
    harness.agents.install(spec())
    assert harness.agents.remove("finance") is True
    for _ in range(2):
        with pytest.raises(AgentRetired):
            await harness.agents.invoke("finance", {})
    assert harness.agents.remove("nobody") is False
    with pytest.raises(NotFound):
        await harness.agents.invoke("nobody", {})


async def test_a_member_of_a_live_coalition_retires_only_with_it(harness, program):
    await harness.publish(
        program("""fact :done
        agent :dev do
          capability :work, sets: [:done]
        end
        coalition :team, agents: [:dev] do
          ensure done()
        end""")
    )
    with pytest.raises(Refused, match="team"):
        harness.agents.remove("dev")
    assert harness.agents.remove("dev", with_coalitions=True)
    assert (await harness.reconcile()).changed


async def test_a_stopped_harness_refuses_runs(journal):
    async with Harness() as harness:
        harness.register_agent(Probe())
        harness.install(journal.plugin("pool"))
        await harness.agents.invoke("probe", {})
    with pytest.raises(Refused, match="stop"):
        await harness.agents.invoke("probe", {})
    assert journal == ["+pool", "-pool"]


def test_the_core_works_without_importing_langgraph():
    script = """
import asyncio, sys
from cc2 import Harness
from cc2.agent_spec import AgentSpec
harness = Harness()
harness.agents.install(AgentSpec(name="a", revision="1"))
asyncio.run(harness.reconcile())
print(harness.diagnostics.explain_agent("a").identity, [name for name in sys.modules if name.startswith("lang")])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "a@1 []\n"

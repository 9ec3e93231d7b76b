"""Coalitions play their pipeline or their strategy against the moves that the host reports."""

import asyncio

import pytest

from cc2.errors import BadInput, Refused
from cc2.runtime.composition.api.plugins import plugin
from cc2.runtime.gate.thread.events import Outcome
from cc2.runtime.runs.errors import RunFailed
from cc2.runtime.store.audit import certificates
from tests.runtime.engines.shared import approve, deny, running_id

TRAIN = """
fact [:built, :tested, :live, :flaky]
fact :plan, initially: true, known_to: [:dev]
fact :frozen, initially: :unknown

agent :dev, revision: "1" do
  plugin :workshop, who: "dev"
  capability :build, sets: [:built]
end
agent :qa, revision: "1" do
  plugin :workshop, who: "qa"
  capability :verify, args: [version: :string, archive: :string],
    requires: built() and knows(:plan), sets: [:tested], may_set: [:flaky]
  govern do
    escalate when: args.version == "slow", on: [:verify]
  end
end
agent :ops, revision: "1" do
  plugin :workshop, who: "ops"
  capability :release, args: [version: :string, archive: :string], requires: tested(), sets: [:live]
  govern do
    hard args.version != "banned", on: [:release]
  end
end
environment :ci do
  capability :evict, requires: built() and not tested(), clears: [:built], times: 1
end
"""
TEAM = """
coalition :{name}, agents: [:dev, :qa, :ops] do
  ensure live()
  broadcast [:plan]
  owns :dev, &build/1
  owns :qa, &verify/1
  owns :ops, &release/1
  floor entrench(implies(live(), tested()))
  {more}
end
"""
PROGRAM = (
    TRAIN
    + TEAM.format(name="piped", more="compose build() |> verify() |> release()")
    + TEAM.format(name="twice", more='compose build(version: "a") |> build(version: "b") |> verify()')
    + TEAM.format(name="free", more="")
    + TEAM.format(name="wary", more="shield always(implies(live(), frozen() or tested()))")
)


class Workshop:
    """`surprises` maps a task to what happens in its next call: a move, an error or an Outcome."""

    def __init__(self, harness):
        self.harness, self.done, self.surprises = harness, [], {}

    def tool(self, who, task):
        async def work(version: str, archive: str = ""):
            self.done.append((who, task, version, archive))
            surprise = self.surprises.pop(task, {"archive": f"{version}.tar"})
            if isinstance(surprise, Exception):
                raise surprise
            if isinstance(surprise, tuple):
                return bool(await self.harness.runs.observe(await running_id(self.harness), *surprise))
            return await surprise() if callable(surprise) else surprise

        return work

    @property
    def tasks(self):
        return [task for _, task, _, _ in self.done]

    async def run(self, name, version="1.0", **options):
        return await self.harness.agents.invoke(name, {"version": version}, **options)

    async def answer(self, paused, **options):
        await approve(self.harness, paused.pending[0], **options)
        return await self.harness.runs.resume(paused.run_id)


@pytest.fixture
async def shop(harness, publish):
    workshop = Workshop(harness)

    @plugin(name="workshop")
    async def tools(context):
        for task in ("build", "verify", "release"):
            context.tools.register(workshop.tool(context.config["who"], task), name=task)

    harness.register_plugin_type("workshop", tools)
    await publish(harness, PROGRAM)
    return workshop


@pytest.mark.parametrize(("name", "ending"), [("piped", "completed"), ("free", "won")])
async def test_each_step_is_its_owners_after_the_broadcast(harness, shop, name, ending):
    result = await shop.run(name)

    assert shop.done == [
        ("dev", "build", "1.0", ""),
        ("qa", "verify", "1.0", "1.0.tar"),
        ("ops", "release", "1.0", "1.0.tar"),
    ]
    assert (result.output["ending"], result.facts["live"]) == (ending, True)
    assert (await harness.runs.get(result.run_id)).members == {"dev": "1", "qa": "1", "ops": "1"}
    with harness.store.read() as tx:
        issued = certificates.search(tx, certificates.CertificateFilter(run=result.run_id))[::-1]
    assert "plan" in issued[0].sentence and [each.agent for each in issued[1:]] == ["dev", "qa", "ops"]


async def test_a_strategy_builds_again_after_an_eviction(shop):
    shop.surprises["build"] = ("ci", "evict")
    assert (await shop.run("free")).output["ending"] == "won"
    assert shop.tasks == ["build", "build", "verify", "release"]


async def test_a_pipeline_that_stalls_escalates_its_obligation(shop):
    shop.surprises["build"] = ("ci", "evict")
    paused = await shop.run("piped")
    assert (paused.pending[0].kind, paused.pending[0].rule) == ("obligation", "stall")
    assert ((await shop.answer(paused)).output["ending"], shop.tasks) == ("stalled", ["build"])


async def test_a_pipeline_that_completes_without_its_goal_escalates(harness, shop):
    paused = await shop.run("twice")
    assert [version for _, _, version, _ in shop.done] == ["a", "b", "1.0"] and paused.pending[0].rule == "goal"
    await deny(harness, paused.pending[0])
    with pytest.raises(RunFailed, match="without"):
        await harness.runs.resume(paused.run_id)


async def test_a_move_that_the_model_does_not_allow_stops_the_run_and_escalates(harness, shop):
    shop.surprises["verify"] = ("ci", "evict")
    paused = await shop.run("free")
    assert (paused.pending[0].kind, shop.tasks) == ("illegal_move", ["build", "verify"])
    await deny(harness, paused.pending[0])
    with pytest.raises(RunFailed, match="evict"):
        await harness.runs.resume(paused.run_id)
    assert shop.tasks == ["build", "verify"]


async def test_a_move_during_an_approval_is_applied_before_the_approved_step(harness, shop):
    paused = await shop.run("free", "slow")
    await harness.runs.observe(paused.run_id, "ci", "evict")
    again = await shop.answer(paused)
    assert shop.tasks == ["build", "build"] and len(again.pending) == 1
    assert (await shop.answer(again)).output["ending"] == "won"


@pytest.mark.parametrize(("built", "builds"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("name", ["piped", "free"])
async def test_a_failed_step_waits_for_a_person_to_say_what_it_did(shop, name, built, builds):
    shop.surprises["build"] = OSError("compiler crashed")
    paused = await shop.run(name)
    assert paused.pending[0].kind == "failed_step" and "compiler crashed" in paused.pending[0].sentence
    assert (await shop.answer(paused, facts={"built": built})).facts["live"]
    assert shop.tasks == ["build"] * builds + ["verify", "release"]


async def test_an_uncertain_report_waits_for_a_person(shop):
    shop.surprises["verify"] = Outcome(facts={"flaky": 0.4})
    paused = await shop.run("free")
    assert (paused.pending[0].kind, shop.tasks) == ("uncertain", ["build", "verify"])
    assert (await shop.answer(paused, facts={"flaky": True})).facts["live"]


async def test_a_step_that_its_owners_rules_deny_ends_the_run(shop):
    with pytest.raises(RunFailed, match=r'version != "banned"'):
        await shop.run("piped", "banned")
    assert shop.tasks == ["build", "verify"]


async def test_an_unknown_fact_that_the_proof_reads_needs_a_value(shop):
    with pytest.raises(BadInput, match="frozen"):
        await shop.run("wary")
    assert shop.tasks == [] and (await shop.run("wary", facts={"frozen": False})).facts["live"]


async def test_a_thread_that_has_moved_on_is_not_where_the_proof_starts(shop):
    await shop.run("piped", thread_id="t")
    with pytest.raises(Refused, match="use a new one"):
        await shop.run("piped", thread_id="t")
    assert len(shop.tasks) == 3


async def test_all_members_stay_pinned_while_one_is_replaced(harness, shop, publish):
    building, replaced = asyncio.Event(), asyncio.Event()

    async def slowly():
        building.set()
        await replaced.wait()

    shop.surprises["build"] = slowly
    pinned = asyncio.create_task(shop.run("piped"))
    await building.wait()
    await publish(
        harness, PROGRAM.replace(':ops, revision: "1"', ':ops, revision: "2"').replace('who: "ops"', 'who: "new"')
    )
    replaced.set()
    await pinned
    await shop.run("piped")
    assert [who for who, task, _, _ in shop.done if task == "release"] == ["ops", "new"]

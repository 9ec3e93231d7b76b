"""Agents join and leave a running coalition, and a revocation proves it again."""

import pytest

from cc2 import ChangeRefused, RunFailed
from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.operations import revoking
from tests.runtime.teams.shared import replays, team
from tests.runtime.teams.test_choosing import take

SURE = ("may_set: [:tested], fair: true", "sets: [:tested]")
PROGRAMS = {
    "model": team(),
    "strategy": team(""),
    "pipeline": team("", "compose build() |> verify() |> release()").replace(*SURE).replace(", tries: 3", ""),
}


@pytest.fixture(params=PROGRAMS)
async def start(request, shop, publish):
    await publish(shop.harness, PROGRAMS[request.param])

    async def started():
        if request.param == "model":
            return await shop.chat("build", "verify", "release")
        return await shop.harness.agents.invoke("ship", {"version": "1"})

    return started


async def test_a_member_is_replaced_during_a_step_and_the_change_applies_after_it(shop, start):
    async def replace():
        run = await shop.running()
        with pytest.raises(ChangeRefused, match=r"recruit .*stand_in") as refused:
            await shop.runs.leave(run, "qa")
        assert any(gate.trace for gate in refused.value.proof.gates) or refused.value.proof.failed == ["owns"]
        changes = [await shop.runs.join(run, "stand_in"), await shop.runs.leave(run, "qa")]
        assert [step.state for step in changes] == ["queued", "queued"]

    shop.surprises["build"] = [replace]
    result = await start()

    assert [actor for actor, _, _ in await shop.calls(result.run_id)] == ["dev", "stand_in", "ops"]
    assert sorted((await shop.runs.get(result.run_id)).members) == ["dev", "ops", "stand_in"]
    assert ("members", "agreed") in replays(shop.harness)


async def test_revoking_a_tool_pauses_the_run_with_the_proof_until_a_recruit_joins(shop, start):
    async def revoke():
        revoking.revoke(shop.harness.store, "qa", tool="verify")

    shop.surprises["build"] = [revoke]
    paused = await start()
    (asked,) = paused.pending
    assert asked.kind == "revocation" and "no longer admissible" in asked.sentence and "stand_in" in asked.sentence

    assert (await shop.runs.join(paused.run_id, "stand_in")).state == "applied"
    result = await shop.approve(paused)
    assert result.facts["live"] and ("stand_in", "verify", "returned") in await shop.calls(result.run_id)


async def test_a_run_goes_on_once_the_revocation_is_lifted(shop, start):
    async def revoke():
        revoking.revoke(shop.harness.store, "qa")

    shop.surprises["build"] = [revoke]
    paused = await start()
    revoking.lift(shop.harness.store, "qa")
    assert (await shop.approve(paused)).facts["live"]


async def test_a_paused_run_hears_of_a_revocation_at_once(shop, publish):
    await publish(shop.harness, team("").replace('args.version == "big"', "true"))
    paused = await shop.harness.agents.invoke("ship", {})
    revoking.revoke(shop.harness.store, "dev", tool="burn")
    release, revocation = await shop.runs.pending(paused.run_id)
    assert revocation.kind == "revocation" and "is proved again" in revocation.sentence

    await shop.runs.approve(release)
    paused = await shop.runs.resume(paused.run_id)
    assert paused.pending[0].id == revocation.id
    assert (await shop.approve(paused)).facts["live"]


async def test_a_run_that_is_no_longer_admissible_takes_no_step(shop, publish):
    await publish(shop.harness, PROGRAMS["pipeline"])
    revoking.revoke(shop.harness.store, "ops", tool="release")
    with pytest.raises(RunFailed, match="no longer admissible"):
        await shop.approve(await shop.harness.agents.invoke("ship", {}))
    assert shop.done == []


async def test_a_revocation_that_the_proof_survives_still_pauses(shop, publish):
    await publish(shop.harness, team())
    revoking.revoke(shop.harness.store, "dev", tool="burn")
    paused = await shop.chat("build", "verify", "release")
    assert "is proved again" in paused.pending[0].sentence and shop.done == []
    assert (await shop.approve(paused)).facts["live"]


async def test_a_model_is_offered_a_joiners_tools_and_a_finished_call_is_not_made_again(shop, publish):
    await publish(shop.harness, team())

    async def recruit():
        await shop.runs.join(await shop.running(), "auditor")

    shop.surprises["build"] = [recruit]
    paused = await shop.chat("build", "certify", ["verify", ("release", "big")])
    assert "certify" in shop.model.bound_tools
    await shop.runs.join(paused.run_id, "stand_in")
    await shop.runs.leave(paused.run_id, "qa")
    assert (await shop.approve(paused)).facts["live"]
    assert shop.done == ["build", "certify", "verify", "release"]


async def test_a_guards_joiner_is_judged_by_its_own_rules_and_what_was_spent_stays_spent(shop, publish):
    await publish(shop.harness, team("", "budget cost: 5"))
    async with shop.harness.guard("ship") as guard:
        await take(guard, "notes")
        await shop.runs.join(guard.run_id, "stand_in")
        await shop.runs.leave(guard.run_id, "qa")
        assert (await take(guard, "notes")).outcome == "deny"
        await take(guard, "build")
        assert "own" in (await take(guard, "verify", "own")).message
        await take(guard, "verify", facts={"tested": True})
        await shop.runs.leave(guard.run_id, "stand_in")
        await take(guard, "release")
    assert guard.question is None


async def test_a_revocation_holds_a_guard_up(shop, publish):
    await publish(shop.harness, team(""))
    async with shop.harness.guard("ship") as guard:
        revoking.revoke(shop.harness.store, "qa")
        assert "no longer admissible" in (await take(guard, "build")).message
        await shop.runs.join(guard.run_id, "auditor")
        await shop.runs.approve((await shop.runs.pending())[0])
        await take(guard, "build")
        assert (await guard.winning_steps())[0] == "certify"


async def test_a_leaver_opposes_unless_against_leaves_it_out(shop, publish):
    await publish(shop.harness, team("").replace(", against: [:cache]", ""))
    async with shop.harness.guard("ship") as guard:
        await take(guard, "build")
        await shop.runs.observe(guard.run_id, "cache", "evict")
        await take(guard, "build")
        with pytest.raises(ChangeRefused, match=r"dev \(opposition\) does burn"):
            await shop.runs.leave(guard.run_id, "dev")


async def test_a_joiner_gives_what_it_alone_knows(shop, publish):
    await publish(
        shop.harness,
        """
        fact [:live]
        fact :faulty, initially: :unknown, known_to: [:monitor]
        agent :monitor do view tools: [] end
        agent :ops do
          capability :verify, reveals: [:faulty]
          capability :build, clears: [:faulty]
          capability :release, requires: not faulty(), sets: [:live]
        end
        coalition :ship, agents: [:ops] do ensure live() end
        """,
    )
    async with shop.harness.guard("ship") as guard:
        assert "release" not in await guard.winning_steps()
        with pytest.raises(BadInput, match="faulty"):
            await shop.runs.join(guard.run_id, "monitor")
        await shop.runs.join(guard.run_id, "monitor", facts={"faulty": False})
        assert (await guard.winning_steps())[0] == "release"
        assert (await take(guard, "release")).outcome == "allow"


async def test_a_change_that_makes_no_sense_says_why(shop, publish):
    await publish(shop.harness, team())
    paused = await shop.chat("build", "I give up")
    await publish(shop.harness, team() + "agent :late do view tools: [] end")
    for change, error, why in [
        (shop.runs.join(paused.run_id, "late"), BadInput, "pinned"),
        (shop.runs.join(paused.run_id, "dev"), BadInput, "already a member"),
        (shop.runs.leave(paused.run_id, "auditor"), BadInput, "not a member"),
        (shop.runs.join(paused.run_id, "auditor", facts={"built": False}), BadInput, "built is true"),
        (shop.runs.join(paused.run_id, "auditor", facts={"built": "yes"}), BadInput, "true or false"),
        (shop.runs.join("run_0", "auditor"), NotFound, "no run"),
    ]:
        with pytest.raises(error, match=why):
            await change
    await shop.approve(paused)
    with pytest.raises(Refused, match="completed"):
        await shop.runs.join(paused.run_id, "auditor")


async def test_a_joiners_value_is_refused_if_it_may_be_stale_or_cannot_be_true(shop, publish):
    await publish(
        shop.harness,
        """
        fact [:built, :live]
        fact :faulty, known_to: [:monitor]
        agent :monitor do view tools: [] end
        agent :ops do
          capability :build, sets: [:built], may_set: [:faulty]
          capability :verify, reveals: [:faulty]
          capability :notes, clears: [:faulty]
          capability :release, requires: built() and not faulty(), sets: [:live]
        end
        coalition :ship, agents: [:ops] do ensure live() end
        """,
    )
    async with shop.harness.guard("ship") as guard:
        building = await guard.authorize("build", {})
        with pytest.raises(Refused, match="build may change faulty"):
            await shop.runs.join(guard.run_id, "monitor", facts={"faulty": False})
        await guard.complete(building)

        probing = await guard.authorize("verify", {})
        queued = await shop.runs.join(guard.run_id, "monitor", facts={"faulty": False})
        await guard.complete(probing, facts={"faulty": True})
        assert (await take(guard, "release")).outcome == "deny"
        assert {step.id: step.state for step in await shop.runs.steps(guard.run_id)}[queued.id] == "rejected"

        with pytest.raises(BadInput, match="rules out faulty false"):
            await shop.runs.join(guard.run_id, "monitor", facts={"faulty": False})
        assert (await shop.runs.join(guard.run_id, "monitor", facts={"faulty": True})).state == "applied"


async def test_a_leavers_tool_is_not_called_as_another_members_undeclared_one(shop, publish):
    await publish(shop.harness, team("").replace("view tools: [:release]", "view tools: [:release, :verify]"))
    async with shop.harness.guard("ship") as guard:
        await take(guard, "build")
        await take(guard, "verify", facts={"tested": True})
        await shop.runs.leave(guard.run_id, "qa")
        assert "nobody owns verify" in (await take(guard, "verify")).message

"""A model, or any program behind a guard, picks a coalition's steps, and the gate keeps the goal within reach."""

import pytest

from cc2 import AgentResult, Outcome, Refused, RunFailed, ThreadBusy
from cc2.errors import BadInput
from cc2.runtime.calls import CallRequest
from tests.runtime.teams.shared import replays, team

FLAKE = Outcome(facts={"tested": False})


@pytest.fixture
async def chatting(shop, publish):
    await publish(shop.harness, team())
    return shop


def test_a_runtime_beside_a_pipeline_is_an_error_with_a_fix(cc2, tmp_path):
    (path := tmp_path / "team.cc2").write_text(team(more="compose build() |> verify()"))
    checked = cc2("check", path)
    assert checked.code == 2 and "remove `runtime:` to run the pipeline" in checked.out + checked.err


async def test_each_step_is_its_owners_and_the_run_ends_at_the_goal(chatting):
    result = await chatting.chat("notes", "build", "verify", ("release", "banned"), "release", "burn")

    assert await chatting.calls(result.run_id) == [
        ("dev", "notes", "returned"),
        ("dev", "build", "returned"),
        ("qa", "verify", "returned"),
        ("ops", "release", "denied"),
        ("ops", "release", "returned"),
    ]
    assert (await chatting.runs.get(result.run_id)).state == "completed"
    assert ("call", "agreed") in replays(chatting.harness)


async def test_a_denial_lists_the_steps_that_still_win(chatting):
    await chatting.chat("burn", "build", "release", "verify", "release")

    assert "could no longer force its goal; the steps that still win: build" in chatting.told(0)
    assert "the steps that still win: verify, build" in chatting.told(2)
    assert chatting.done == ["build", "verify", "release"]


async def test_parallel_calls_are_taken_one_at_a_time(chatting):
    await chatting.chat(["build", "verify", "release", "burn"])
    assert chatting.done == ["build", "verify", "release"]


async def test_a_move_applies_before_the_next_step(chatting):
    async def evict():
        await chatting.runs.observe(await chatting.running(), "cache", "evict")

    chatting.surprises["build"] = [evict]
    await chatting.chat("build", "verify", "build", "verify", "release")
    assert "still win: build" in chatting.told(1)


async def test_a_call_outside_the_game_counts_against_the_budget(shop, publish):
    # Two builds cost 4, which leaves 1.
    await publish(shop.harness, team(more="budget cost: 5"))
    await shop.chat("notes", "notes", "build", "verify", "release")
    assert shop.done == ["notes", "build", "verify", "release"] and "could no longer force" in shop.told(1)


async def test_a_person_is_asked_after_tries_steps_with_no_progress(chatting):
    chatting.surprises["verify"] = [FLAKE] * 4
    paused = await chatting.chat("build", *["verify"] * 5, "release")

    assert (paused.pending[0].rule, chatting.done.count("verify")) == ("tries", 3)
    assert (await chatting.approve(paused)).facts["live"]


async def test_a_strategy_that_cc2_plays_asks_after_its_tries_too(shop, publish):
    await publish(shop.harness, team(""))
    shop.surprises["verify"] = [FLAKE] * 4
    paused = await shop.harness.agents.invoke("ship", {})
    assert (paused.pending[0].kind, shop.done.count("verify")) == ("tries", 3)
    assert (await shop.approve(paused)).output["ending"] == "won"


@pytest.mark.parametrize("approved", [True, False])
async def test_stopping_short_is_an_obligation(chatting, approved):
    paused = await chatting.chat("build", "I give up")
    (asked,) = paused.pending
    assert (asked.kind, asked.rule) == ("obligation", "goal") and "still win: verify" in asked.sentence
    if approved:
        assert not (await chatting.approve(paused)).interrupted
    else:
        await chatting.runs.deny(asked)
        with pytest.raises(RunFailed):
            await chatting.runs.resume(paused.run_id)


async def test_stopping_with_a_floor_unmet_fails_the_run(shop, publish):
    await publish(shop.harness, team(more="floor entrench(eventually(tested()))"))
    with pytest.raises(RunFailed, match="eventually"):
        await shop.chat("build", "I give up")


async def test_a_person_says_how_a_failed_step_left_its_facts(chatting):
    chatting.surprises["build"] = [OSError("disk full")]
    paused = await chatting.chat("build", "build", "verify", "release")
    assert paused.pending[0].kind == "failed_step"
    assert (await chatting.approve(paused, facts={"built": False})).facts["live"]
    assert chatting.done == ["build", "build", "verify", "release"]


async def test_a_person_is_asked_when_a_failed_step_has_left_the_winning_set(shop, publish):
    await publish(shop.harness, team(more="budget cost: 4"))
    shop.surprises["build"] = [OSError("disk full")]
    paused = await shop.approve(await shop.chat("build", "build", "no way"), facts={"built": False})
    assert paused.pending[0].kind == "out_of_reach"
    assert (await shop.approve(paused)).pending[0].rule == "goal"
    assert shop.done == ["build"] and "no step wins" in shop.told(1)


async def test_a_step_that_waited_is_judged_again_where_the_game_then_stands(shop, publish):
    await publish(shop.harness, team().replace("built() and not tested()", "built() and not live()"))
    paused = await shop.chat("build", "verify", ("release", "big"), "build", "release")
    await shop.runs.observe(paused.run_id, "cache", "evict")
    await shop.approve(paused)
    assert shop.done == ["build", "verify", "build", "release"]


async def test_any_runtime_can_follow_the_winning_steps(shop, publish):
    class Greedy:
        name, version, stream = "greedy", "1", None

        async def invoke(self, request, context):
            taken = []
            while steps := context.winning_steps():

                async def work(_, task=steps[0]):
                    return Outcome(facts={"tested": True} if task == "verify" else {})

                await context.calls.call(
                    CallRequest(id=str(len(taken)), tool=steps[0], arguments={"version": "1"}), work
                )
                taken.append(steps[0])
            return AgentResult(output=taken)

    shop.harness.register_agent(Greedy())
    await publish(shop.harness, team(', runtime: "greedy"'))
    assert (await shop.harness.agents.invoke("ship", {})).output == ["build", "verify", "release"]


# Guards


async def take(guard, tool, version="1", **ending):
    decision = await guard.authorize(tool, {"version": version})
    if decision.outcome == "allow":
        await guard.complete(decision, **ending)
    return decision


@pytest.fixture
async def guarded(shop, publish):
    await publish(shop.harness, team(""))
    return shop


async def test_a_guard_plays_the_game(guarded):
    async with guarded.harness.guard("ship") as guard:
        assert "still win: build" in (await take(guard, "burn")).message
        building = await guard.authorize("build", {})
        assert "one step at a time" in (await take(guard, "notes")).message
        await guard.complete(building)
        await guarded.runs.observe(guard.run_id, "cache", "evict")
        assert await guard.winning_steps() == ["build"]
        await take(guard, "build")
        await take(guard, "verify", facts={"tested": True})
        assert (await take(guard, "release", "banned")).outcome == "deny"
        await take(guard, "release")
        assert await guard.winning_steps() == [] and "run is over" in (await take(guard, "build")).message
    run = await guarded.runs.get(guard.run_id)
    assert (run.state, sorted(run.members), guard.question) == ("completed", ["dev", "ops", "qa"], None)
    assert ("qa", "verify", "returned") in await guarded.calls(run.id)


async def test_a_guard_asks_a_members_own_hooks(guarded):
    seen = []
    guarded.harness.add_hook("before_tool", lambda call: seen.append((call.agent, call.tool)))
    guarded.harness.add_hook("after_tool", lambda call, outcome: seen.append(outcome.status))
    async with guarded.harness.guard("ship") as guard:
        await take(guard, "build")
    assert seen == [("dev", "build"), "returned"]


async def test_a_guard_that_stops_short_asks_and_another_takes_up_its_thread(guarded):
    async with guarded.harness.guard("ship", thread_id="train") as guard:
        await take(guard, "build")
    assert (guard.question.kind, guard.question.rule) == ("obligation", "goal")
    await guarded.runs.approve(guard.question)
    assert (await guarded.runs.get(guard.run_id)).state == "completed"
    async with guarded.harness.guard("ship", thread_id="train") as later:
        assert (await later.winning_steps())[0] == "verify"


async def test_no_guard_plays_a_thread_without_the_moves_that_another_was_told(guarded):
    with pytest.raises(KeyError):
        async with guarded.harness.guard("ship", thread_id="train") as guard:
            await take(guard, "build")
            with pytest.raises(ThreadBusy, match="open guard"):
                await guarded.harness.guard("ship", thread_id="train").__aenter__()
            await guarded.runs.observe(guard.run_id, "cache", "evict")
            raise KeyError
    with pytest.raises(Refused, match="new thread"):
        await guarded.harness.guard("ship", thread_id="train").__aenter__()


async def test_a_guard_waits_for_a_person_after_a_failure_and_after_its_tries(guarded):
    async with guarded.harness.guard("ship") as guard:
        await take(guard, "build", error="disk full")
        (asked,) = await guarded.runs.pending()
        assert asked.id in (await take(guard, "build")).message
        await guarded.runs.approve(asked, facts={"built": True})
        outcomes = [(await take(guard, "verify", facts={"tested": False})).outcome for _ in range(4)]
        assert outcomes == ["allow", "allow", "allow", "escalate"]
        await guarded.runs.approve((await guarded.runs.pending())[0])
        assert (await take(guard, "verify", facts={"tested": True})).outcome == "allow"


async def test_a_move_that_the_program_does_not_allow_holds_a_guard_up(guarded):
    with pytest.raises(RunFailed):
        async with guarded.harness.guard("ship") as guard:
            await guarded.runs.observe(guard.run_id, "cache", "evict")
            assert (await take(guard, "build")).outcome == "deny"
            await guarded.runs.deny((await guarded.runs.pending())[0])
            await take(guard, "build")


async def test_a_pipeline_cannot_be_guarded_and_an_agent_has_no_winning_steps(shop, publish):
    await publish(shop.harness, team("", "compose build() |> verify()"))
    with pytest.raises(BadInput, match="compose"):
        await shop.harness.guard("ship").__aenter__()
    async with shop.harness.guard("dev") as guard:
        with pytest.raises(BadInput, match="only a coalition"):
            await guard.winning_steps()

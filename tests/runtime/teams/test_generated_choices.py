"""Real runs of generated coalitions, in which a random chooser meets a random opposition.

The world and what the members can know come from the reference games. CC2_RUN_SEEDS=1000 plays many more.
"""

import os
from collections import Counter

import pytest

from cc2 import AgentResult, Harness, Outcome
from cc2.compiler.prover.prove import prove
from cc2.runtime.calls import CallRequest, Waiting
from cc2.runtime.runs import inbox
from tests.compiler.prover.generate import program_text
from tests.compiler.prover.generate_hidden import hidden_program_text
from tests.compiler.prover.generate_retries import retrying_text
from tests.compiler.prover.hidden_brute_force import HiddenBruteForce
from tests.compiler.prover.reference_game import Action
from tests.runtime.engines.test_generated_hidden_runs import World
from tests.runtime.engines.test_generated_runs import members_have
from tests.runtime.teams.shared import replays
from tests.support.programs import program

SEEDS = range(int(os.environ.get("CC2_RUN_SEEDS", "40")))
MOST_CHOICES = 12


class Play:
    """One run. `take(task, work)` asks the gate, and awaits `work` for the tool's report if the step is allowed."""

    def __init__(self, harness, plain, seed, seen):
        self.harness, self.plain, self.seen, self.seed = harness, plain, seen, seed
        self.world, self.choices = World(plain, seed), 0

    @property
    def is_won(self):
        return self.plain.all_at_goal(self.world.states)

    async def oppose(self, run_id):
        while not self.is_won and (move := self.world.opposing_move()):
            reported = self.world.play(move)
            if move not in self.plain.silent:
                await self.harness.runs.observe(run_id, move.actor, move.task, reported)
                self.seen["moves"] += 1

    async def choose(self, run_id, winning_steps, take):
        """Picks any member's tool for a while, and then only the step that is nearest the goal."""
        world, plain = self.world, self.plain
        while not self.is_won and self.choices < 20 * MOST_CHOICES:
            winning, self.choices, taken = await winning_steps(), self.choices + 1, []
            assert winning, self.seed
            task = world.random.choice(plain.steps).task if self.choices <= MOST_CHOICES else winning[0]

            async def work(task=task, taken=taken):
                owner = plain.ownership.owners.get(task)
                step = Action(owner, task) if owner else next(one for one in plain.steps if one.task == task)
                assert plain.after(world.states, step), self.seed
                taken.append(task)
                reported = world.play(step)
                await self.oppose(run_id)
                return Outcome(facts=reported)

            await take(task, work)
            assert bool(taken) == (task in winning) or task not in plain.ownership.owners, (self.seed, task)
            assert not world.broken, self.seed
            self.seen["taken" if taken else "denied"] += 1

    def check_ending(self, facts):
        assert self.is_won and not self.plain.unmet(self.world.state, self.plain.floors), self.seed
        assert all(facts[name] is None for name in self.plain.hidden), self.seed
        self.seen["won"] += 1


class Chooser:
    """The runtime. It approves a step that waits for a person itself, so its run never pauses before the end."""

    name, version, stream, play = "chooser", "1", None, None

    async def invoke(self, request, context):
        async def winning_steps():
            await context.calls.caller_of("any")
            return context.winning_steps()

        async def take(task, work):
            request = CallRequest(id=str(self.play.choices), tool=task, arguments={})
            if isinstance(answer := await context.calls.call(request, lambda _: work()), Waiting):
                await self.play.harness.runs.approve(answer.step)
                await context.calls.call(request, lambda _: work())

        await self.play.oppose(context.run_id)
        await self.play.choose(context.run_id, winning_steps, take)
        return AgentResult()


async def by_runtime(harness, play, chooser):
    chooser.play = play
    result = await harness.agents.invoke("team", {}, facts=play.world.given)
    assert all(step.kind == "unmet_shield" for step in result.pending), play.seed
    return result.facts


async def by_guard(harness, play, _):
    async with harness.guard("team", facts=play.world.given) as guard:

        async def take(task, work):
            if (decision := await guard.authorize(task)).outcome == "escalate":
                await harness.runs.approve(decision.step)
                decision = await guard.authorize(task)
            if decision.outcome == "allow":
                await guard.complete(decision, await work())

        await play.oppose(guard.run_id)
        await play.choose(guard.run_id, guard.winning_steps, take)
    assert guard.question is None or guard.question.kind == "unmet_shield", play.seed
    with harness.store.read() as tx:
        return inbox.facts(tx, harness.runs.services.registry, guard.run_id)


@pytest.mark.parametrize("way", [by_runtime, by_guard])
@pytest.mark.parametrize("generate", [program_text, retrying_text, hidden_program_text])
async def test_no_choice_breaks_a_clause_or_reads_a_hidden_fact_and_a_winning_step_is_always_left(
    publish, generate, way
):
    seen = Counter()
    for seed in SEEDS:
        text = generate(seed, compose=False).replace("coalition :team,", 'coalition :team, runtime: "chooser",')
        checked = program(text)
        if any(prove(checked, name).failed for name in checked.coalitions) or members_have(checked, "floor"):
            continue
        plain = HiddenBruteForce(checked, "team")
        async with Harness() as harness:
            harness.register_agent(chooser := Chooser())
            harness.install_tools(*map(_unused_tool, {step.task for step in plain.capability}))
            await publish(harness, text)
            for number in range(2):
                play = Play(harness, plain, seed * 2 + number, seen)
                play.check_ending(await way(harness, play, chooser))
            assert {result for _, result in replays(harness)} <= {"agreed", "unjudged"}, seed
    assert min(seen["won"], seen["taken"], seen["denied"]) > 3, seen


def _unused_tool(task):
    async def work():
        raise AssertionError("the chooser brings its own function")

    work.__name__ = task
    return work

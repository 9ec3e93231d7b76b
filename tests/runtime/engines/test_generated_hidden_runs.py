"""Real runs of generated coalitions with hidden facts, against a world that keeps the truth to itself.

CC2_RUN_SEEDS=3000 plays many more.
"""

import os
import random
from collections import Counter

from cc2 import Harness, Outcome
from cc2.compiler.prover.playbook import Playbook
from cc2.compiler.prover.prove import prove
from cc2.runtime.gate import Broadcast, CoalitionGate, CoalitionState, ProposedCall, collect_evidence, rejudge
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.thread.events import RunStarted
from tests.compiler.prover.generate_hidden import hidden_program_text
from tests.compiler.prover.hidden_brute_force import HiddenBruteForce
from tests.compiler.prover.reference_game import Action
from tests.runtime.engines.shared import running_id, without_langgraph
from tests.runtime.engines.test_generated_runs import members_have
from tests.support.programs import program

pytestmark = without_langgraph

SEEDS = range(int(os.environ.get("CC2_RUN_SEEDS", "80")))


class World:
    """The true state, and the set that the members should hold, both by the reference game."""

    def __init__(self, plain, seed):
        self.plain, self.random = plain, random.Random(seed)
        self.state = self.random.choice(plain.starts)
        self.states = next(found for found in plain.first_sets if self.state in found)
        unknown = (name for name, fact in plain.program.facts.items() if fact.initially is None)
        self.given = {name: name in self.state.facts for name in unknown if name not in plain.hidden}
        self.broken = plain.violated(self.state, plain.floors + plain.shields)

    def play(self, action):
        """Makes the move, and gives all that its tool would report, hidden outcomes included."""
        plain, capability = self.plain, self.plain.capability[action]
        before, self.state = self.state, self.random.choice(plain.landings(self.state, action))
        if action not in plain.silent:
            (self.states,) = (found for found in plain.after(self.states, action) if self.state in found)
        self.broken |= plain.violated(self.state, plain.floors + plain.shields)
        must = {*capability.may_set} & {*capability.may_clear} | {*capability.reveals}
        return {fact: fact in self.state.facts for fact in must | (before.facts ^ self.state.facts)}

    def opposing_move(self):
        enabled = [move for move in self.plain.opposing if self.plain.landings(self.state, move)]
        return self.random.choice(enabled) if enabled and self.random.random() < 0.6 else None


def test_the_gate_allows_just_the_steps_that_are_enabled_in_every_possible_state_and_its_evidence_replays():
    seen = Counter()
    for seed in SEEDS:
        checked = program(hidden_program_text(seed, compose=False))
        plain, gates = HiddenBruteForce(checked, "team"), CoalitionGate(checked, "team")
        if plain.ownership.faults or plain.hidden.intersection(gates.plan.broadcast):
            continue
        world, clauses = World(plain, seed), plain.floors + plain.shields
        team = CoalitionState(
            gates, [RunStarted(facts=world.given), Broadcast(facts=gates.plan.broadcast, to=gates.plan.agents)]
        )
        for turn in range(6):
            while not plain.any_violated(plain.grown(world.states), clauses) and (move := world.opposing_move()):
                reported = world.play(move)
                if move not in plain.silent or turn % 2:
                    team.advance(team.move(move.actor, move.task, reported))
            if plain.any_violated(plain.grown(world.states), clauses):
                break
            allowed = []
            for step in plain.steps:
                after, gate, call = plain.after(world.states, step), gates.gate(step.actor), ProposedCall(step.task)
                verdict = gate.judge(state := team.of(step.actor), call)
                expected = bool(after) and not any(plain.any_violated(one, clauses) for one in after)
                assert (verdict.outcome == "allow") == expected, (seed, turn, step, verdict.findings)
                assert rejudge(Gate(gate.plan), collect_evidence(gate, state, call)).outcome == verdict.outcome, seed
                seen.update(["cannot rule out" in str(verdict.findings), verdict.outcome])
                allowed += [step] if expected and plain.ownership.owners.get(step.task) == step.actor else []
            if not allowed:
                break
            step = world.random.choice(allowed)
            started = gates.gate(step.actor).started(f"call {turn}", ProposedCall(step.task))
            team.advance(started)
            team.advance(gates.gate(step.actor).returned(started, Outcome(facts=world.play(step))))
    assert min(seen[True], seen["allow"], seen["deny"]) > 20


async def run_against(harness, world, worlds):
    worlds.append(world)
    result = await harness.agents.invoke("team", {}, facts=world.given)
    while result.interrupted:
        assert result.pending[0].kind in ("obligation", "unmet_shield")
        await harness.runs.approve(result.pending[0])
        result = await harness.runs.resume(result.run_id)
    return result


def install_tools(harness, plain, worlds):
    pipeline = plain.coalition.compose

    async def oppose(run_id):
        world = worlds[-1]
        over = world.steps == sum(map(len, pipeline.stages)) if pipeline else None
        while not (plain.all_at_goal(world.states) if over is None else over) and (move := world.opposing_move()):
            reported = world.play(move)
            if move not in plain.silent:
                await harness.runs.observe(run_id, move.actor, move.task, reported)

    for task in {step.task for step in plain.capability}:

        async def work(task=task):
            worlds[-1].steps += 1
            reported = worlds[-1].play(Action(plain.ownership.owners[task], task))
            await oppose(await running_id(harness))
            return Outcome(facts=reported)

        work.__name__ = task
        harness.install_tools(work)
    harness.add_hook("before_run", lambda run: None if run.calls.resumed else oppose(run.run_id))


async def test_no_run_breaks_a_clause_or_holds_a_hidden_value_and_every_strategy_reaches_its_goal(publish):
    endings = Counter()
    for seed in SEEDS:
        checked = program(text := hidden_program_text(seed))
        if any(prove(checked, name).failed for name in checked.coalitions) or members_have(checked, "floor"):
            continue
        plain, worlds = HiddenBruteForce(checked, "team"), []
        assert plain.hidden.isdisjoint(Playbook(checked, "team").needs)
        async with Harness() as harness:
            install_tools(harness, plain, worlds)
            await publish(harness, text)
            for play in range(3):
                world = World(plain, seed * 3 + play)
                world.steps = 0
                result = await run_against(harness, world, worlds)
                assert not world.broken and not plain.unmet(world.state, plain.floors), seed
                assert plain.coalition.compose or plain.at_goal(world.state), seed
                assert {name for name, value in result.facts.items() if value is None} == plain.hidden, seed
                endings[result.output["ending"]] += 1
    assert endings["won"] > 5 and endings["completed"] > 5

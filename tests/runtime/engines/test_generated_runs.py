"""What was proved is what runs: generated admissible coalitions against a random opposition.

CC2_RUN_SEEDS=3000 plays many more.
"""

import os
import random
from collections import Counter

from cc2 import Harness
from cc2.compiler.model import expressions as ex
from cc2.compiler.prover.game.explicit import violated
from cc2.compiler.prover.prove import prove
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.runtime.gate.thread.events import Outcome
from tests.compiler.prover.generate import program_text
from tests.compiler.prover.lowered_game import LoweredGame
from tests.runtime.engines.shared import running_id, without_langgraph
from tests.support.programs import program

pytestmark = without_langgraph

SEEDS = range(int(os.environ.get("CC2_RUN_SEEDS", "120")))
PLAYS = 3


def holds(node, trace, at=0):
    """The finite-trace meaning, written out, so that the check shares no monitor with the runtime."""
    rest = range(at, len(trace))
    match node:
        case ex.Truth(value):
            return value
        case ex.Fact(name):
            return name in trace[at]
        case ex.Negation(inner):
            return not holds(inner, trace, at)
        case ex.Conjunction(parts) | ex.Disjunction(parts):
            return (all if isinstance(node, ex.Conjunction) else any)(holds(part, trace, at) for part in parts)
        case ex.Implies(left, right):
            return not holds(left, trace, at) or holds(right, trace, at)
        case ex.TemporalAlways(inner) | ex.TemporalEventually(inner):
            return (all if isinstance(node, ex.TemporalAlways) else any)(holds(inner, trace, later) for later in rest)
        case ex.TemporalNext(inner):
            return at + 1 < len(trace) and holds(inner, trace, at + 1)
        case ex.TemporalUntil(left, right):
            return any(holds(right, trace, end) and all(holds(left, trace, k) for k in range(at, end)) for end in rest)
    raise AssertionError(node)


class World:
    """Keeps the true state, picks each `may_` outcome, and moves the opposition at random between steps."""

    def __init__(self, harness, checked, seed):
        self.harness, self.random = harness, random.Random(seed)
        self.model, self.plan = LoweredGame(checked, "team"), checked.coalitions["team"]
        self.given = {
            name: self.random.random() < 0.5 for name, fact in checked.facts.items() if fact.initially is None
        }
        self.states = [self.model.semantics.start(self.given)]
        self.steps_left = sum(map(len, self.plan.compose.stages)) if self.plan.compose else None
        self.faults, self.opposed = [], 0

    def play(self, action):
        semantics, state = self.model.semantics, self.states[-1]
        outcome = dict(self.random.choice(list(semantics.outcomes(state, action))))
        self.states.append(semantics.after(state, action, outcome))
        either_way = set(action.capability.may_set) & set(action.capability.may_clear)
        return {fact: fact in self.states[-1].facts for fact in either_way} | outcome

    async def oppose(self, run_id):
        semantics = self.model.semantics
        while self.random.random() < 0.6:
            state = self.states[-1]
            enabled = [move for move in self.model.opposing if semantics.enabled(state, move)]
            if not enabled or self.steps_left == 0 or (self.steps_left is None and semantics.at_goal(state)):
                return
            move = self.random.choice(enabled)
            self.opposed += 1
            await self.harness.runs.observe(run_id, move.actor, move.task, self.play(move))

    async def step(self, task):
        action = self.model.arena.by_name[self.model.ownership.owners[task], task]
        if not self.model.semantics.enabled(self.states[-1], action):
            self.faults.append(f"{task} ran while it was not enabled")
        outcome = self.play(action)
        if self.steps_left is not None:
            self.steps_left -= 1
        await self.oppose(await running_id(self.harness))
        return Outcome(facts=outcome)


def members_have(checked, kind):
    """A proof covers the coalition's own shields and floors. A member's are held by the gate alone."""
    plans = (build_verdict_plan(checked, name, playing_for="team") for name in checked.coalitions["team"].agents)
    return any(rule.clause.kind == kind for plan in plans for rule in plan.rules)


async def played(text, checked, seed, publish):
    worlds = []
    async with Harness() as harness:
        for task in {task for agent in checked.agents.values() for task in agent.capabilities}:

            async def work(task=task):
                return await worlds[-1].step(task)

            work.__name__ = task
            harness.install_tools(work)
        harness.add_hook("before_run", lambda run: None if run.calls.resumed else worlds[-1].oppose(run.run_id))
        await publish(harness, text)
        for play in range(PLAYS):
            worlds.append(world := World(harness, checked, seed * PLAYS + play))
            result, asked = await harness.agents.invoke("team", {}, facts=world.given), []
            while result.interrupted:
                asked.append(
                    result.pending[0].rule if result.pending[0].kind == "obligation" else result.pending[0].kind
                )
                await harness.runs.approve(result.pending[0])
                result = await harness.runs.resume(result.run_id)
            yield world, result, asked


async def test_no_run_violates_a_shield_or_floor_and_every_strategy_reaches_its_goal(publish):
    seen = Counter()
    for seed in SEEDS:
        checked = program(text := program_text(seed))
        proofs = {name: prove(checked, name) for name in checked.coalitions}
        if any(proof.failed for proof in proofs.values()) or members_have(checked, "floor"):
            continue
        foreseen = {"unmet_shield" if each.kind == "liveness" else each.kind for each in proofs["team"].obligations}
        foreseen |= {"unmet_shield"} if members_have(checked, "shield") else set()
        async for world, result, asked in played(text, checked, seed, publish):
            trace, plan = [state.facts for state in world.states], world.plan
            assert world.faults == [] and set(asked) <= foreseen, seed
            assert {name for name, value in result.facts.items() if value} == trace[-1], seed
            for clause in (clause for clause in plan.clauses if clause.kind != "budget"):
                formula = clause.condition if ex.is_temporal(clause.condition) else ex.TemporalAlways(clause.condition)
                # A shield that is merely unmet at the end is an obligation, which a person was asked about.
                assert holds(formula, trace) or (clause.kind == "shield" and "unmet_shield" in asked), seed
            assert violated(world.states[-1], world.model.arena.clause_monitors) is None, seed
            if plan.compose is None:
                assert result.output["ending"] == "won" and holds(plan.ensure.condition, trace[-1:]), seed
            seen.update(
                [result.output["ending"], *["opposed"] * bool(world.opposed), *["guarded"] * bool(plan.clauses)]
            )
    assert min(seen[name] for name in ("won", "completed", "opposed", "guarded")) >= 10, seen

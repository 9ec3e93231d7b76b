"""Hidden facts, fair steps and budgets together, against brute force. CC2_PROOF_SEEDS=5000 runs a longer comparison."""

import math
import os
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest

from cc2.compiler.prover.playbook import Playbook, PlayEnding
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move
from tests.compiler.prover.generate_mixed import mixed_text
from tests.compiler.prover.hidden_brute_force import HiddenBruteForce
from tests.compiler.prover.reference_game import Action
from tests.compiler.prover.test_generated_retries import failed, longest, rewritten, steps_in_fair_cycles
from tests.support.programs import program

SEEDS = range(int(os.environ.get("CC2_PROOF_SEEDS", "150")))


@pytest.fixture(scope="module")
def proved():
    plain = ((seed, HiddenBruteForce(program(mixed_text(seed)), "team")) for seed in SEEDS)
    return [(seed, prove(one.program, "team"), one) for seed, one in plain if one.is_small()]


def test_every_verdict_agrees_with_brute_force(proved):
    seen = Counter()
    for seed, proof, plain in proved:
        expected = plain.verdict()
        assert failed(proof) == expected["failed"], seed
        if proof.admissible:
            assert [obligation.kind for obligation in proof.obligations] == expected["obligations"], seed
        said = " ".join((*(result.reason for result in proof.gates), *proof.assumptions))
        seen.update(one for one in ("cannot know", "may never succeed", "too small", "sooner or later") if one in said)
    assert len(seen) == 4


def test_the_least_budget_does_and_a_smaller_one_does_not(proved):
    def failures(checked, kind, limit):
        clauses = checked.coalitions["team"].clauses
        changed = tuple(replace(one, **{kind: limit}) if one.kind == "budget" else one for one in clauses)
        return HiddenBruteForce(rewritten(checked, clauses=changed), "team").verdict()["failed"]

    tried = 0
    for seed, proof, plain in proved:
        for result in proof.gates:
            offered = result.reason.partition("the least that would do is")[2]
            for kind, amount in re.findall(r"`(cost|calls): ([\d.]+)`", offered):
                enough, less = (failures(plain.program, kind, float(amount) - gap) for gap in (0, 0.25))
                assert result.gate not in enough and less and less != enough, seed
                tried += 1
    assert tried > 3


def landings(book, plain, position, states, action):
    capability = plain.capability[action]
    told = capability.changes - plain.hidden | plain.hidden.intersection(capability.reveals)
    for after in plain.after(states, action):
        move = Move(actor=action.actor, task=action.task, changes={one: one in min(after).facts for one in told})
        yield book.advance(position, move), after


def test_a_strategy_wins_every_fair_play_on_what_it_sees_and_uses_at_worst_what_is_reported(proved):
    unbounded = Counter()
    for seed, proof, plain in (one for one in proved if one[1].admissible):
        book, edges = Playbook(plain.program, "team"), {}
        pending = [(book.start({}), states) for states in plain.first_sets]
        while pending:
            if (node := pending.pop()) in edges:
                continue
            position, states = node
            assert not plain.any_violated(states, plain.floors + plain.shields), seed
            if isinstance(step := book.next_step(position), PlayEnding):
                assert step.kind == "won" and plain.all_at_goal(states), seed
                assert not plain.any_unmet(states, plain.floors), seed
                edges[node] = None, [], []
                continue
            assert step.task in [one.task for one in book.winning_steps(position)], seed
            ours = list(landings(book, plain, *node, Action(*step)))
            theirs = [after for move in plain.seen_moves for after in landings(book, plain, *node, move)]
            assert ours, seed
            edges[node] = Action(*step), ours, theirs
            pending += ours + theirs
        assert not steps_in_fair_cycles(edges, plain), seed
        cost = longest(edges, lambda step, plain=plain: Fraction(str(plain.capability[step].cost)))
        steps, worst = longest(edges, lambda _: 1), proof.worst_case
        reported = [math.inf if one is None else Fraction(str(one)) for one in (worst.cost, worst.steps)]
        assert reported == [cost, steps] if worst.exact else reported[0] >= cost and reported[1] >= steps, seed
        unbounded[steps == math.inf] += 1
    assert unbounded[True] and unbounded[False]

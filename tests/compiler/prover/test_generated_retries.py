"""Fair steps, budgets and the whole winning set against brute force. CC2_PROOF_SEEDS=5000 runs a longer comparison."""

import math
import os
import random
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import cache

import pytest

from cc2.compiler.prover.bdd import parts, usage_of
from cc2.compiler.prover.context import ProofContext
from cc2.compiler.prover.limits import DEFAULT_LIMITS, ResourceLimit
from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.regrouping import TeamChange
from cc2.compiler.prover.results import Move
from cc2.compiler.semantics import show_clause
from tests.compiler.prover.brute_force import BruteForce
from tests.compiler.prover.generate_retries import retrying_text
from tests.compiler.prover.reference_game import Action
from tests.support.programs import program

SEEDS = range(int(os.environ.get("CC2_PROOF_SEEDS", "200")))


@pytest.fixture(scope="module")
def proved():
    programs = [program(retrying_text(seed)) for seed in SEEDS]
    return [(seed, one, prove(one, "team"), BruteForce(one, "team")) for seed, one in enumerate(programs)]


@pytest.fixture(scope="module")
def strategies(proved):
    return [case for case in proved if case[2].admissible and not case[1].coalitions["team"].compose]


def failed(proof):
    assert "undecided" not in [result.status for result in proof.gates], proof.gates
    return [gate for gate in proof.failed if gate != "common_knowledge"]


def rewritten(checked, **changes):
    return replace(checked, coalitions={**checked.coalitions, "team": replace(checked.coalitions["team"], **changes)})


def strategy_of(checked):
    return ProofContext(checked, "team", ResourceLimit(DEFAULT_LIMITS)).strategy


def owned(plain):
    return [step for step in plain.steps if plain.ownership.owners.get(step.task) == step.actor]


def landings(book, plain, position, state, action):
    for landing in plain.landings(state, action):
        changes = {fact: fact in landing.facts for fact in plain.capability[action].changes}
        yield book.advance(position, Move(actor=action.actor, task=action.task, changes=changes)), landing


def starts(book, plain):
    return [(book.start({fact: fact in one.facts for fact in plain.program.facts}), one) for one in plain.starts]


def test_every_verdict_agrees_with_brute_force(proved):
    seen = Counter()
    for seed, _, proof, plain in proved:
        expected = plain.verdict()
        assert (failed(proof), proof.recruit) == (expected["failed"], expected["recruit"]), seed
        if proof.admissible:
            assert [obligation.kind for obligation in proof.obligations] == expected["obligations"], seed
        said = " ".join((*(result.reason for result in proof.gates), *proof.assumptions))
        seen.update(words for words in ("may never succeed", "too small", "sooner or later") if words in said)
    assert len(seen) == 3


def test_a_game_that_is_won_in_parts_is_won(proved, monkeypatch):
    monkeypatch.setattr(parts, "MIN_BITS", 0)
    monkeypatch.setattr(parts, "MIN_PARTS", 1)
    cases = [(seed, checked, prove(checked, "team"), plain) for seed, checked, _, plain in proved]
    for (seed, _, proof, _), (_, _, whole, _) in zip(cases, proved, strict=True):
        assert (failed(proof), len(proof.obligations)) == (failed(whole), len(whole.obligations)), seed
    won = (case for case in cases if case[2].admissible and not case[1].coalitions["team"].compose)
    split = [case for case in won if isinstance(strategy_of(case[1]), parts.GameInParts)]
    assert len(split) > 5
    test_a_strategy_wins_every_fair_play_and_uses_at_worst_what_is_reported(split)


def test_the_least_budget_does_and_a_smaller_one_does_not(proved):
    tried = 0
    for seed, checked, proof, _ in proved:
        clauses = checked.coalitions["team"].clauses
        for result in proof.gates:
            offered = result.reason.partition("the least that would do is")[2]
            for kind, amount in re.findall(r"`(cost|calls): ([\d.]+)`", offered):
                verdicts = []
                for limit in (Fraction(amount), Fraction(amount) - Fraction(1, 20)):
                    limit = float(limit) if kind == "cost" else int(limit)
                    changed = (replace(one, **{kind: limit}) if one.kind == "budget" else one for one in clauses)
                    verdicts.append(BruteForce(rewritten(checked, clauses=tuple(changed)), "team").verdict()["failed"])
                assert result.gate not in verdicts[0] and verdicts[1] and verdicts[0] != verdicts[1], seed
                tried += 1
    assert tried > 3


def test_a_strategy_wins_every_fair_play_and_uses_at_worst_what_is_reported(strategies):
    unbounded = 0
    for seed, checked, proof, plain in strategies:
        book, edges = Playbook(checked, "team"), {}
        pending = starts(book, plain)
        while pending:
            if (node := pending.pop()) in edges:
                continue
            assert not plain.violated(node[1], plain.floors + plain.shields), seed
            step = book.next_step(node[0])
            if isinstance(step, PlayEnding):
                assert step.kind == "won" and plain.at_goal(node[1]) and not plain.unmet(node[1], plain.floors), seed
                edges[node] = None, [], []
                continue
            ours = list(landings(book, plain, *node, Action(*step)))
            theirs = [after for move in plain.opposing for after in landings(book, plain, *node, move)]
            assert ours, seed
            edges[node] = Action(*step), ours, theirs
            pending += ours + theirs
        assert not steps_in_fair_cycles(edges, plain), seed
        cost = longest(edges, lambda step, plain=plain: Fraction(str(plain.capability[step].cost)))
        steps, worst = longest(edges, lambda _: 1), proof.worst_case
        reported = [math.inf if one is None else Fraction(str(one)) for one in (worst.cost, worst.steps)]
        assert reported == [cost, steps] if worst.exact else reported[0] >= cost and reported[1] >= steps, seed
        assert usage_of(strategy_of(checked)).bound(lambda _: 1) >= steps, seed
        unbounded += steps == math.inf
    assert 0 < unbounded < len(strategies)


def reachable(following, node):
    found, pending = {node}, [node]
    while pending:
        fresh = set(following[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found


def steps_in_fair_cycles(edges, plain):
    """Where a step can recur for ever. A fair one can only if a play can come back from each of its outcomes."""
    recurring = {node for node, (step, _, _) in edges.items() if step}
    while True:
        following = {node: theirs + ours * (node in recurring) for node, (_, ours, theirs) in edges.items()}
        kept = {
            node
            for node in recurring
            if (all if plain.is_fair(edges[node][0]) else any)(
                node in reachable(following, after) for after in edges[node][1]
            )
        }
        if kept == recurring:
            return kept
        recurring = kept


def longest(edges, weight):
    following = {node: ours + theirs for node, (_, ours, theirs) in edges.items()}
    paid = [node for node, (step, _, _) in edges.items() if step and weight(step)]
    if any(node in reachable(following, after) for node in paid for after in edges[node][1]):
        return math.inf
    most, known = dict.fromkeys(edges, 0), None
    while most != known:
        known = dict(most)
        for node, (step, ours, theirs) in edges.items():
            most[node] = max([0, *(weight(step) + most[after] for after in ours), *(most[after] for after in theirs)])
    return max(most.values())


def whole_winning_set(plain, proof):
    listed = "\n".join(proof.assumptions)
    own = [
        watch
        for watch in plain.watches
        if watch.actor in plain.coalition.agents and watch.owed and watch.clause.kind == "floor"
        if f"{watch.actor}'s own `{show_clause(watch.clause)}`" not in listed
    ]
    return plain.winning(owned(plain), plain.floors + plain.shields + own, plain.floors + own, whole=True)


def is_retried(plain, step):
    return plain.is_fair(step) and not plain.is_bounded(step)


def distances(plain, winning):
    """By rounds of one step. The opposition moves as it likes before each, but for its bounded moves."""
    endless = [move for move in plain.opposing if not plain.is_bounded(move)]
    following = {
        state: [] if plain.at_goal(state) else [one for move in endless for one in plain.landings(state, move)]
        for state in winning
    }
    found = {state: 0 for state in winning if plain.at_goal(state)}

    def nearer(state, step):
        outcomes = plain.landings(state, step)
        enough = any if is_retried(plain, step) else all
        return outcomes and winning.issuperset(outcomes) and enough(one in found for one in outcomes)

    for distance in range(1, len(winning)):
        ready = {one for one in winning if one in found or any(nearer(one, step) for step in owned(plain))}
        if not (fresh := [one for one in ready - found.keys() if reachable(following, one) <= ready]):
            break
        found |= dict.fromkeys(fresh, distance)
    return found


def test_a_chooser_is_allowed_exactly_the_steps_that_still_win_and_always_has_one(strategies):
    seen = Counter()
    for seed, checked, proof, plain in strategies:
        book, winning, chance = Playbook(checked, "team"), whole_winning_set(plain, proof), random.Random(seed)
        far = cache(lambda plain=plain, winning=winning: distances(plain, winning))
        for position, state in starts(book, plain) * 3:
            for _ in range(12):
                assert not plain.violated(state, plain.floors + plain.shields) and book.in_reach(position), seed
                if plain.at_goal(state):
                    break
                expected = {}
                for step in owned(plain):
                    outcomes = plain.landings(state, step)
                    wins = bool(outcomes) and winning.issuperset(outcomes)
                    assert book.keeps_goal_in_reach(position, NextStep(*step)) == wins, (seed, step)
                    seen[bool(outcomes), wins] += 1
                    if wins:
                        expected[step] = 1 + (min if is_retried(plain, step) else max)(far()[one] for one in outcomes)
                offered = book.winning_steps(position)
                assert expected and {(one.owner, one.task): one.distance for one in offered} == expected, seed
                assert [one.distance for one in offered] == sorted(expected.values()), seed
                assert book.distance(position) == far()[state], seed
                moves = [*expected, *(move for move in plain.opposing if plain.landings(state, move))]
                position, state = chance.choice(list(landings(book, plain, position, state, chance.choice(moves))))
    assert seen[True, True] and seen[True, False]


def test_a_proof_from_the_present_state_agrees_with_brute_force_from_there(strategies):
    seen = Counter()
    for seed, checked, _, plain in strategies:
        book, chance = Playbook(checked, "team"), random.Random(seed)
        position, state = chance.choice(starts(book, plain))
        for _ in range(3):
            moves = [move for move in (*owned(plain), *plain.opposing) if plain.landings(state, move)]
            if not moves or plain.at_goal(state) or plain.violated(state, plain.floors + plain.shields):
                break
            position, state = chance.choice(list(landings(book, plain, position, state, chance.choice(moves))))
        lost = chance.sample(owned(plain), min(len(owned(plain)), chance.randint(0, 1)))
        proof = book.changed(position, TeamChange(revoke=tuple(lost))).prove()
        claims = checked.coalitions["team"].claims
        there = BruteForce(rewritten(checked, claims=tuple(c for c in claims if (c.agent, c.task) not in lost)), "team")
        there.starts, there.steps = [state], [step for step in there.steps if step not in lost]
        there.recruit = tuple
        assert failed(proof) == there.verdict()["failed"], seed
        seen[proof.admissible] += 1
    assert seen[True] and seen[False]

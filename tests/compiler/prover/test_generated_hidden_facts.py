"""The prover against brute force over sets of states. CC2_PROOF_SEEDS=5000 runs a longer comparison."""

import os
import re
from collections import Counter

import pytest

from cc2.compiler.model import codec
from cc2.compiler.prover.playbook import Playbook, PlayEnding
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move, Proof
from tests.compiler.prover.brute_force import BruteForce
from tests.compiler.prover.generate_hidden import hidden_program_text
from tests.compiler.prover.hidden_brute_force import HiddenBruteForce
from tests.compiler.prover.reference_game import Action
from tests.compiler.prover.test_generated_programs import traces_of
from tests.support.programs import program

SEEDS = range(int(os.environ.get("CC2_PROOF_SEEDS", "200")))


@pytest.fixture(scope="module")
def proved():
    plain = ((seed, HiddenBruteForce(program(hidden_program_text(seed)), "team")) for seed in SEEDS)
    found = [(seed, one.program, prove(one.program, "team"), one) for seed, one in plain if one.is_small()]
    assert len(found) > len(SEEDS) / 2
    return found


def games_failed(proof):
    return [gate for gate in proof.failed if gate != "common_knowledge"]


def test_every_verdict_agrees_with_brute_force_over_sets_of_states(proved):
    seen = Counter()
    for seed, checked, proof, plain in proved:
        expected, team = plain.verdict(), checked.coalitions["team"]
        assert "undecided" not in [result.status for result in proof.gates], seed
        assert games_failed(proof) == expected["failed"], seed
        assert proof.recruit == expected["recruit"], seed
        assert "common_knowledge" in proof.failed or plain.hidden.isdisjoint(team.broadcast), seed
        if proof.admissible:
            assert [obligation.kind for obligation in proof.obligations] == expected["obligations"], seed
        seen.update((bool(team.compose), name) for name in (*proof.failed, *expected["obligations"], proof.admissible))
    wanted = {(piped, name) for piped in (False, True) for name in ("ensure", "floor", "shield", True)}
    assert wanted | {(True, "compose"), (True, "stall"), (True, "goal"), (False, "common_knowledge")} <= set(seen)


def test_a_failure_blames_hidden_facts_just_when_seeing_them_would_mend_it(proved):
    blamed = 0
    for seed, checked, proof, _ in proved:
        ensure = proof.gates[0]
        if ensure.status == "failed":
            plain = BruteForce(checked, "team")
            named = re.match(r"the members cannot know (.*?), so", ensure.reason)
            assert bool(named) == plain.wins(plain.steps), seed
            if named:
                told = HiddenBruteForce(checked, "team", seen=re.findall(r"(\w+)\(\)", named[1]))
                assert told.wins(told.steps), seed
                blamed += 1
    assert blamed > 3


def test_every_trace_is_a_real_play_and_says_what_the_members_think_possible(proved):
    silent = 0
    for seed, checked, proof, plain in proved:
        assert codec.decode(Proof, codec.encode(proof)) == proof
        for name, trace in traces_of(proof):
            state = plain.start(trace.start)
            states = next(found for found in plain.first_sets if state in found)
            thought = {one.facts: one.values for one in trace.possible}
            for move in trace.moves:
                for facts, rows in thought.items():
                    expected = {tuple(fact in one.facts for fact in facts) for one in plain.grown(states)}
                    assert set(rows) == expected, (seed, name)
                action = Action(move.actor, move.task)
                facts = {fact for fact in checked.facts if move.changes.get(fact, fact in state.facts)}
                state = next((one for one in plain.landings(state, action) if one.facts == facts), None)
                assert state and move.silent == (action in plain.silent), (seed, name)
                assert all((fact in state.facts) is value for fact, value in move.revealed.items()), (seed, name)
                if not move.silent:
                    (states,) = (found for found in plain.after(states, action) if state in found)
                thought |= {one.facts: one.values for one in move.possible}
                silent += move.silent
            if trace.ending.endswith("is violated"):
                assert plain.violated(state, plain.floors + plain.shields), (seed, name)
    assert silent


def test_an_admissible_coalition_plays_out_on_what_it_sees_against_every_opposition(proved):
    kinds = set()
    for seed, checked, proof, plain in (one for one in proved if one[2].admissible):
        book, clauses, met = Playbook(checked, "team"), plain.floors + plain.shields, set()
        seen = [fact for fact in checked.facts if fact not in plain.hidden]
        pending = [(book.start({one: one in min(states).facts for one in seen}), states) for states in plain.first_sets]
        while pending:
            position, states = node = pending.pop()
            if node in met:
                continue
            met.add(node)
            assert not plain.any_violated(states, clauses), seed
            if isinstance(step := book.next_step(position), PlayEnding):
                came_about = {obligation.kind for obligation in step.obligations}
                assert step.kind != "lost" and came_about <= {one.kind for one in proof.obligations}, seed
                assert plain.all_at_goal(states) or came_about & {"goal", "stall"}, seed
                assert not plain.any_unmet(states, plain.floors), seed
                kinds.add(step.kind)
                continue
            assert plain.after(states, Action(*step)), seed
            for action in (Action(*step), *plain.seen_moves):
                capability = plain.capability[action]
                told = capability.changes - plain.hidden | plain.hidden.intersection(capability.reveals)
                for after in plain.after(states, action):
                    move = Move(
                        actor=action.actor, task=action.task, changes={one: one in min(after).facts for one in told}
                    )
                    pending.append((book.advance(position, move), after))
    assert kinds == {"won", "completed", "stalled"}

"""The prover against brute force, on seeded programs. CC2_PROOF_SEEDS=5000 runs a longer comparison."""

import os
import random
from collections import Counter

import pytest

from cc2.compiler.model import codec
from cc2.compiler.proofs.prove import prove
from cc2.compiler.proofs.results import Move, Proof
from cc2.compiler.proofs.semantics import violated
from cc2.compiler.proofs.strategy import Ending, Playbook
from cc2.compiler.proofs.warnings import warnings
from tests.programs import program
from tests.proofs.brute_force import BruteForce
from tests.proofs.generate import program_text

SEEDS = range(int(os.environ.get("CC2_PROOF_SEEDS", "250")))


@pytest.fixture(scope="module")
def proved():
    programs = [program(program_text(seed)) for seed in SEEDS]
    return [(seed, one, prove(one, "team"), BruteForce(one, "team")) for seed, one in enumerate(programs)]


def traces_of(proof):
    named = [(result.gate, result.trace) for result in proof.gates if result.gate != "common_knowledge"]
    named += [(obligation.kind, obligation.trace) for obligation in proof.obligations]
    return [(name, trace) for name, trace in named + [("strategy", play) for play in proof.strategy] if trace]


def test_every_verdict_agrees_with_brute_force(proved):
    seen = Counter()
    for seed, checked, proof, plain in proved:
        expected, piped = plain.verdict(), bool(checked.coalitions["team"].compose)
        assert "undecided" not in [result.status for result in proof.gates], seed
        assert [gate for gate in proof.failed if gate != "common_knowledge"] == expected["failed"], seed
        assert proof.recruit == expected["recruit"], seed
        if proof.admissible:
            assert [obligation.kind for obligation in proof.obligations] == expected["obligations"], seed
        for name, trace in traces_of(proof) if piped else ():
            if name != "ensure":
                assert len(trace.moves) == expected["shortest"]["stall" if name == "compose" else name], (seed, name)
        seen.update((piped, name) for name in (*proof.failed, *expected["obligations"], proof.admissible))
    kinds = ("ensure", "owns", "floor", "shield", "liveness", True)
    wanted = {(piped, name) for piped in (False, True) for name in kinds}
    assert wanted | {(True, "compose"), (True, "stall"), (True, "goal")} <= set(seen)


def test_every_failed_game_has_a_line_that_can_be_played(proved):
    for seed, _, proof, plain in proved:
        for result in proof.gates:
            if result.status == "failed" and result.gate in ("ensure", "floor", "shield"):
                assert result.trace, (seed, result.gate)
        for name, trace in traces_of(proof):
            states = [plain.semantics.start(trace.start)]
            for move in trace.moves:
                action = plain.arena.by_name[move.actor, move.task]
                states.append(plain.semantics.after(states[-1], action, move.changes))
                assert states[-1] in plain.landings(states[-2], action), (seed, name)
            if trace.loops_to is not None:
                assert states[trace.loops_to] == states[-1], seed
                assert not any(map(plain.semantics.at_goal, states)), seed


def test_a_proof_is_the_same_every_time_and_survives_storing(proved):
    for _, checked, proof, _ in proved[:60]:
        assert prove(checked, "team") == proof
        assert codec.decode(Proof, codec.encode(proof)) == proof


def play(checked, plain, chance):
    """One run against an opposition that moves at random, a few times before each step."""
    book = Playbook(checked, "team")
    unknown = [name for name, fact in checked.facts.items() if fact.initially is None]
    facts = {name: chance.random() < 0.5 for name in unknown}
    position, state = book.start(facts), plain.semantics.start(facts)
    for _ in range(500):
        step = book.next_step(position)
        assert not violated(state, plain.arena.kept)
        if isinstance(step, Ending):
            return step, plain.semantics.at_goal(state)
        moves = [move for move in plain.opposing if plain.landings(state, move)]
        action = chance.choice(moves) if moves and chance.random() < 0.5 else plain.arena.by_name[step]
        outcome = chance.choice(list(plain.semantics.outcomes(state, action)))
        state = plain.semantics.after(state, action, outcome)
        position = book.advance(position, Move(actor=action.actor, task=action.task, changes=outcome))
    raise AssertionError("the run made no progress")


def test_an_admissible_coalition_plays_out_as_it_was_proved(proved):
    endings = Counter()
    for seed, checked, proof, plain in proved:
        for attempt in range(4 if proof.admissible else 0):
            ending, at_goal = play(checked, plain, random.Random(seed * 10 + attempt))
            came_about = {obligation.kind for obligation in ending.obligations}
            assert came_about <= {obligation.kind for obligation in proof.obligations}, seed
            assert ending.kind in (("completed", "stalled") if checked.coalitions["team"].compose else ("won",)), seed
            assert at_goal or came_about & {"goal", "stall"}, seed
            endings[ending.kind] += 1
    assert set(endings) == {"won", "completed", "stalled"}


def test_no_capability_that_a_play_can_enable_is_said_to_be_dead(proved):
    warned = 0
    for seed, checked, _, plain in proved:
        dead = {found.span for found in warnings(checked) if found.code == "never_enabled"}
        states = dict.fromkeys(plain.starts)
        pending = list(states) if dead else []
        while pending:
            state = pending.pop()
            for action in plain.arena.actions:
                landings = plain.landings(state, action)
                assert not (landings and action.capability.span in dead), (seed, action.task)
                pending += [landing for landing in landings if landing not in states]
                states |= dict.fromkeys(landings)
        warned += bool(dead)
    assert warned

"""The prover against brute force, on seeded programs. CC2_PROOF_SEEDS=5000 runs a longer comparison."""

import os
from collections import Counter

import pytest

from benchmarks.services import services
from cc2.compiler.lint.warnings import find_warnings
from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.prover.bdd.graphs import components
from cc2.compiler.prover.game.lowering import Lowering
from cc2.compiler.prover.playbook import Playbook, PlayEnding
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move, Proof
from cc2.compiler.semantics.printing import show_clause
from tests.compiler.prover.brute_force import BruteForce
from tests.compiler.prover.generate import program_text
from tests.compiler.prover.lowered_game import LoweredGame
from tests.compiler.prover.reference_game import Action
from tests.support.programs import program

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
    for seed, checked, proof, plain in proved:
        for result in proof.gates:
            if result.status == "failed" and result.gate in ("ensure", "floor", "shield"):
                assert result.trace, (seed, result.gate)
        for name, trace in traces_of(proof):
            states = [plain.start(trace.start)]
            for move in trace.moves:
                facts = {fact for fact in checked.facts if move.changes.get(fact, fact in states[-1].facts)}
                landings = [
                    one for one in plain.landings(states[-1], Action(move.actor, move.task)) if one.facts == facts
                ]
                assert landings, (seed, name)
                states += landings
            if trace.loops_to is not None:
                assert not any(map(plain.at_goal, states)), seed
                assert_loops(LoweredGame(checked, "team"), trace)


def assert_loops(game, trace):
    """In the prover's own states, since the reference counts on where no condition can tell."""
    states = [game.semantics.start(trace.start)]
    for move in trace.moves:
        states.append(game.semantics.after(states[-1], game.arena.by_name[move.actor, move.task], move.changes))
    assert states[trace.loops_to] == states[-1]


def test_the_reference_catches_a_wrong_lowering(proved, monkeypatch):
    right = Lowering.can_be

    def implies_as_or(self, wanted, node):
        return right(self, wanted, ex.Disjunction((node.left, node.right)) if isinstance(node, ex.Implies) else node)

    def failed(proof):
        return [gate for gate in proof.failed if gate != "common_knowledge"]

    monkeypatch.setattr(Lowering, "can_be", implies_as_or)
    programs = (checked for _, checked, _, _ in proved)
    assert any(failed(prove(one, "team")) != BruteForce(one, "team").verdict()["failed"] for one in programs)


def test_a_proof_is_the_same_every_time_and_survives_storing(proved):
    for _, checked, proof, _ in proved[:60]:
        assert prove(checked, "team") == proof
        assert codec.decode(Proof, codec.encode(proof)) == proof


def every_play(checked, plain):
    """All the endings that any opposition can bring a playbook to, each with whether the goal holds there."""
    book = Playbook(checked, "team")
    listed = "\n".join(prove(checked, "team").assumptions)
    owed = [
        watch
        for watch in plain.watches
        if watch.actor in plain.coalition.agents and watch.owed
        if f"{watch.actor}'s own `{show_clause(watch.clause)}`" not in listed
    ]
    pending = [(book.start({fact: fact in state.facts for fact in checked.facts}), state) for state in plain.starts]
    following, steps, endings = {}, [], set()
    while pending:
        position, state = pending.pop()
        if position in following:
            continue
        following[position] = []
        assert not plain.violated(state, plain.floors + plain.shields)
        step = book.next_step(position)
        if isinstance(step, PlayEnding):
            assert not plain.unmet(state, owed), "a member's own rule is neither met nor listed"
            endings.add((step, plain.at_goal(state)))
            continue
        assert plain.landings(state, Action(*step))
        for action in (Action(*step), *plain.opposing):
            for landing in plain.landings(state, action):
                changes = {fact: fact in landing.facts for fact in plain.capability[action].changes}
                after = book.advance(position, Move(actor=action.actor, task=action.task, changes=changes))
                following[position].append(after)
                pending.append((after, landing))
                steps += [] if action in plain.opposing else [(position, after)]
    cycle = {
        position: index for index, found in enumerate(components(list(following), following)) for position in found
    }
    assert all(cycle[before] != cycle[after] for before, after in steps), "a step can be taken for ever"
    return endings


def test_an_admissible_coalition_plays_out_as_it_was_proved_against_every_opposition(proved):
    kinds = set()
    for seed, checked, proof, plain in proved:
        for ending, at_goal in every_play(checked, plain) if proof.admissible else ():
            came_about = {obligation.kind for obligation in ending.obligations}
            assert came_about <= {obligation.kind for obligation in proof.obligations}, seed
            assert ending.kind in (("completed", "stalled") if checked.coalitions["team"].compose else ("won",)), seed
            assert at_goal or came_about & {"goal", "stall"}, seed
            kinds.add(ending.kind)
    assert kinds == {"won", "completed", "stalled"}


@pytest.mark.parametrize("calls", range(1, 14))
def test_a_strategy_fits_any_budget_that_it_is_proved_to(calls):
    """Around the point where the budget is no longer counted."""
    draft = services("coupled", 2)
    draft.rules = [f"budget calls: {calls}"]
    checked = program(draft.text())
    plain = BruteForce(checked, "team")
    assert prove(checked, "team").admissible == (calls >= 7)
    if calls >= 7:
        assert {ending.kind for ending, _ in every_play(checked, plain)} == {"won"}


def test_no_capability_that_a_play_can_enable_is_said_to_be_dead(proved):
    warned = 0
    for seed, checked, _, plain in proved:
        dead = {found.span for found in find_warnings(checked) if found.code == "never_enabled"}
        states = dict.fromkeys(plain.starts)
        pending = list(states) if dead else []
        while pending:
            state = pending.pop()
            for action in plain.capability:
                landings = plain.landings(state, action)
                assert not (landings and plain.capability[action].span in dead), (seed, action.task)
                pending += [landing for landing in landings if landing not in states]
                states |= dict.fromkeys(landings)
        warned += bool(dead)
    assert warned

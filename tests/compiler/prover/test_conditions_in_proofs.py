"""A proof reads each condition as the gate does."""

import random
import re

import pytest

from cc2.compiler.lint.warnings import find_warnings
from cc2.compiler.prover.prove import prove
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate
from cc2.runtime.gate.questions import ProposedCall
from cc2.runtime.gate.thread.events import RunStarted
from tests.compiler.prover.generate import program_text
from tests.compiler.prover.lowered_game import LoweredGame, events_of
from tests.support.programs import program

SPELLINGS = ("({} == true)", "(false != {})", "({} in [true])", "({} not in [false])", "((not {}) == false)", "{}")


def leaking(clauses, own="", world=""):
    """The only step reaches `done`, and leaks."""
    return program(f"""
        fact [:done, :leaked, :idle]
        rule :has_leaked, leaked() == true
        agent :a do
          capability :work, sets: [:done, :leaked]
          {own}
        end
        environment :world do
          {world}
        end
        coalition :team, agents: [:a] do
          {clauses}
        end
    """)


@pytest.mark.parametrize(
    ("clauses", "failed"),
    [
        ("ensure idle() == true", ["ensure"]),
        ('ensure done() and "a" == "b"', ["ensure"]),
        ("ensure done(); shield leaked() == false", ["shield"]),
        ("ensure done(); floor entrench(leaked() in [false])", ["floor"]),
        ("ensure done(); floor entrench(never(leaked() != idle())); compose work()", ["floor"]),
        ("ensure done(); common_knowledge [:has_leaked]", ["common_knowledge"]),
        ('ensure done() == true and "a" != "b"; shield leaked() == done()', []),
    ],
)
def test_a_comparison_of_facts_is_proved_and_not_assumed(clauses, failed):
    checked = leaking(clauses)
    proof = prove(checked, "team")
    assert (proof.failed, proof.admissible) == (failed, not failed)
    assert "goal_already_true" not in [found.code for found in find_warnings(checked)]


def test_a_members_own_comparison_of_facts_denies_its_step():
    assert prove(leaking("ensure done()", "govern do shield leaked() == false end"), "team").failed == ["ensure"]


@pytest.mark.parametrize(
    ("clauses", "own"),
    [
        ("ensure contains([idle()], true)", ""),
        ("ensure done(); floor entrench(all([1], not leaked()))", ""),
        ("ensure done(); shield [leaked()] == [false]; compose work()", ""),
        ("ensure done()", "govern do shield contains([leaked()], false) end"),
    ],
)
def test_a_condition_on_facts_that_the_proof_cannot_read_is_undecided(clauses, own):
    checked = leaking(clauses, own)
    proof = prove(checked, "team")
    assert not proof.admissible
    assert proof.gates[0].status == "undecided"
    assert proof.gates[0].reason.startswith("a proof cannot read `")
    assert "goal_already_true" not in [found.code for found in find_warnings(checked)]


def test_the_opposition_is_not_held_back_by_knowledge_that_the_proof_cannot_read():
    move = "capability :stir, requires: not knows(contains([idle()], true)), sets: :idle"
    assert prove(leaking("ensure done(); shield never(idle())", world=move), "team").failed == ["shield"]


@pytest.mark.parametrize("compose", ["", "compose work()"])
def test_a_member_cannot_count_on_a_tool_that_its_view_hides(compose):
    proof = prove(leaking(f"ensure done(); {compose}", "view tools: [:other]"), "team")
    assert proof.failed == ["compose"] * bool(compose) + ["ensure"]
    assert "`view tools: [:other]` is not met" in proof.gates[0].reason
    assert prove(leaking(f"ensure done(); {compose}", "view tools: [:work]"), "team").admissible


def test_a_strategy_goes_round_a_scopes_tool_that_is_hidden():
    checked = program("""
        fact :done
        scope "/" do
          capability :direct, sets: :done
          capability :slow, sets: :done
        end
        agent :a do view tools: [:slow] end
        coalition :team, agents: [:a] do ensure done() end
    """)
    assert [move.task for move in prove(checked, "team").strategy[0].moves] == ["slow"]


def respelt(seed):
    spell = random.Random(seed).choice
    return re.sub(r"\b(?:[xyz]|f\d)\(\)", lambda fact: spell(SPELLINGS).format(fact[0]), program_text(seed))


def test_spelling_facts_as_comparisons_changes_no_verdict():
    for seed in range(60):
        plain, other = (prove(program(text), "team") for text in (program_text(seed), respelt(seed)))
        assert [gate.status for gate in other.gates] == [gate.status for gate in plain.gates], seed
        assert (other.recruit, len(other.assumptions)) == (plain.recruit, len(plain.assumptions)), seed


def test_a_move_is_enabled_in_the_proof_just_when_the_gate_allows_it():
    """The coalition's own clauses aside, which the proof judges by its other gates."""
    answers = set()
    for seed in range(150):
        checked, choose = program(respelt(seed)), random.Random(seed).choice
        plain, gates = LoweredGame(checked, "team"), CoalitionGate(checked, "team")
        state = choose(plain.starts)
        unknown = {name: name in state.facts for name, fact in checked.facts.items() if fact.initially is None}
        thread = CoalitionState(gates, [RunStarted(facts=unknown), gates.broadcast()])
        for _ in range(8):
            enabled = [action for action in plain.arena.actions if plain.landings(state, action)]
            for action in plain.arena.actions:
                verdict = gates.gate(action.actor).judge(thread.of(action.actor), ProposedCall(action.task))
                allowed = all(finding.holder == "team" for finding in verdict.findings)
                assert allowed is (action in enabled), (seed, action.actor, action.task)
                answers.add(allowed)
            if enabled:
                action = choose(enabled)
                state = choose(plain.landings(state, action))
                changes = {fact: fact in state.facts for fact in action.changes}
                for event in events_of(action, changes):
                    thread.advance(event)
    assert answers == {True, False}

import random

import pytest

from cc2.compiler.prover.game.explicit import IllegalMove
from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding
from cc2.compiler.prover.results import Move
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate
from cc2.runtime.gate.questions import ProposedCall
from cc2.runtime.gate.thread.reports import run_started
from tests.compiler.prover.generate import program_text
from tests.compiler.prover.lowered_game import LoweredGame, events_of
from tests.compiler.prover.test_generated_programs import SEEDS
from tests.support.programs import program

TEXT = """
fact [:built, :shipped, :logged]
fact [:open, :weather], initially: :unknown
agent :dev do
  capability :build, sets: [:built], may_set: [:logged], times: 3
  capability :unlock, sets: [:open]
  capability :ship, requires: built() and open(), sets: [:shipped]
end
environment :ci do
  capability :evict, requires: built(), clears: [:built], times: 1
  capability :rain, requires: weather()
end
coalition :team, agents: [:dev] do
  ensure shipped()
  CLAUSES
end
"""
BUILD, SHIP, EVICT = Move(actor="dev", task="build"), Move(actor="dev", task="ship"), Move(actor="ci", task="evict")


def playbook(clauses=""):
    return Playbook(program(TEXT.replace("CLAUSES", clauses)), "team")


def after(book, *moves):
    position = book.start({"open": True})
    for move in moves:
        position = book.advance(position, move)
    return position


def test_a_start_needs_only_the_unknown_facts_that_the_proof_reads():
    book = playbook()
    assert book.needs == ("open",)
    with pytest.raises(IllegalMove, match="needs a starting value, true or false, for: open"):
        book.start({})
    position = after(book, Move(actor="ci", task="rain"))
    assert book.facts(position) == {"built": False, "shipped": False, "logged": False, "open": True}


def test_a_strategy_recovers_and_wins():
    book = playbook()
    assert book.next_step(after(book, BUILD)) == NextStep("dev", "ship")
    assert book.next_step(after(book, BUILD, EVICT)) == NextStep("dev", "build")
    assert book.next_step(after(book, BUILD, EVICT, BUILD, SHIP)) == PlayEnding("won", "the goal holds")


def test_a_pipeline_stalls_with_its_obligations():
    book = playbook("shield eventually(logged())\ncompose build() |> ship()")
    ending = book.next_step(after(book, BUILD, EVICT))
    assert (ending.kind, [obligation.kind for obligation in ending.obligations]) == ("stalled", ["stall", "liveness"])
    logging = Move(actor="dev", task="build", changes={"logged": True})
    assert book.next_step(after(book, logging, SHIP)) == PlayEnding(
        "completed", "the pipeline is complete and the goal holds"
    )


def test_each_call_of_one_tool_keeps_its_own_arguments():
    book = playbook("compose build(arch: 1) & build(arch: 2) |> build(arch: 3)")
    positions = [after(book, *[BUILD] * done) for done in range(3)]
    assert [book.call(one, book.next_step(one)).arguments["arch"].value for one in positions] == [1, 2, 3]


@pytest.mark.parametrize(
    ("moves", "told"),
    [
        ([EVICT], r"ci cannot evict here: `requires: built\(\)` is not met"),
        ([BUILD, EVICT, Move(actor="ci", task="evict")], "ci cannot evict here"),
        ([Move(actor="ci", task="fly")], "ci has no capability fly"),
        ([Move(actor="who", task="evict")], "who is neither a member of team nor of its opposition"),
        ([Move(actor="dev", task="build", changes={"shipped": True})], r"cannot leave shipped\(\) true"),
        ([Move(actor="dev", task="build", changes={"built": False})], r"cannot leave built\(\) false"),
        ([BUILD, BUILD], "build is not a step that the pipeline is waiting for"),
    ],
)
def test_a_move_that_the_model_does_not_allow_is_refused(moves, told):
    with pytest.raises(IllegalMove, match=told):
        after(playbook("compose build() |> ship()"), *moves)


def test_a_failed_step_is_charged_and_tried_again_while_the_goal_can_be_ensured():
    book = playbook()
    once = book.after_failure(after(book), BUILD)
    assert book.next_step(once) == NextStep("dev", "build")
    assert book.next_step(book.after_failure(once, BUILD)).kind == "lost"


def test_the_strategy_goes_on_from_a_state_that_only_a_failure_can_lead_to():
    text = "fact [:left, :right, :done]\nagent :a do\ncapability :both, sets: [:left, :right]\n"
    text += "capability :end_it, requires: left() and right(), sets: [:done]\nend\n"
    book = Playbook(program(text + "coalition :team, agents: [:a] do\nensure done()\nend"), "team")
    halfway = book.after_failure(book.start({}), Move(actor="a", task="both", changes={"left": True}))
    assert book.next_step(halfway) == NextStep("a", "both")


def test_the_runtime_gate_allows_just_what_the_proof_calls_enabled():
    """Along random plays. A member's gate also holds the coalition's own clauses, which the proof judges apart."""
    compared = {False: 0, True: 0}
    for seed in SEEDS:
        checked, chance = program(program_text(seed, compose=False)), random.Random(seed)
        plain, gates = LoweredGame(checked, "team"), CoalitionGate(checked, "team")
        facts = {name: chance.random() < 0.5 for name, fact in checked.facts.items() if fact.initially is None}
        state, run = (
            plain.semantics.start(facts),
            CoalitionState(gates, [run_started(checked.facts, facts), gates.broadcast()]),
        )
        for turn in range(8):
            enabled = [action for action in plain.arena.actions if plain.landings(state, action)]
            for action in plain.arena.actions:
                findings = gates.gate(action.actor).judge(run.of(action.actor), ProposedCall(action.task)).findings
                allowed = all((one.holder_kind, one.holder) == ("coalition", "team") for one in findings)
                assert allowed == (action in enabled), (seed, turn, action.actor, action.task, findings)
                compared[allowed] += 1
            if not enabled:
                break
            action = chance.choice(enabled)
            outcome = chance.choice(list(plain.semantics.outcomes(state, action)))
            state = plain.semantics.after(state, action, outcome)
            for event in events_of(action, {fact: fact in state.facts for fact in action.changes}):
                run.advance(event)
    assert min(compared.values()) > 500

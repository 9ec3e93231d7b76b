import json

import pytest

from benchmarks.families import temporal_shields
from benchmarks.services import budgeted_services, flaky_services, services
from cc2.compiler.prover.playbook import NextStep, Playbook
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move, WorstCase
from tests.support.programs import program

BAKERY = """
fact [:mixed, :risen, :sold, :burnt]
agent :baker do
  capability :mix, sets: [:mixed], cost: 1.5
  capability :proof, requires: mixed(), may_set: [:risen], fair: true
  capability :sell, requires: mixed() and risen(), sets: [:sold], cost: 1
  capability :sweep
end
environment :cat do
  capability :spill, requires: mixed(), clears: [:mixed], times: 2
end
coalition :team, agents: [:baker] do
  ensure sold()
  shield never(burnt())
  budget cost: 5.5
end
"""
SURE = ("may_set: [:risen], fair: true", "sets: [:risen]")


def edited(*edits):
    text = BAKERY
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("edits", "gate", "words"),
    [
        ([(", fair: true", "")], "ensure", "baker's proof may never succeed; if it does"),
        ([("fair: true", "fair: true, times: 9")], "ensure", "proof may never succeed within `times: 9`"),
        ([("cost: 5.5", "calls: 99")], "ensure", "proof may never succeed within `budget calls: 99`"),
        (
            [
                (", fair: true", ""),
                ("mixed() and risen()", "mixed()"),
                ("capability :sweep", "capability :glaze, may_set: [:mixed]"),
                ("never(burnt())", "implies(sold(), risen())"),
            ],
            "shield",
            "baker's proof may never succeed; if it does",
        ),
        ([("cost: 5.5", "cost: 5.4")], "ensure", "too small, and the least that would do is `cost: 5.5`"),
        ([("cost: 5.5", "cost: 0")], "ensure", "the least that would do is `cost: 5.5`"),
        ([SURE, ("cost: 5.5", "cost: 9, calls: 4")], "ensure", "the least that would do is `calls: 5`"),
        ([SURE, ("cost: 5.5", "cost: 1, calls: 1")], "ensure", "it takes at least `cost: 5.5` and `calls: 5`"),
        ([("[:risen], fair", "[:risen, :burnt], fair")], "shield", "keeps `shield never(burnt())`"),
        (
            [("capability :sweep", "capability :torch, sets: [:sold, :burnt]"), ("cost: 5.5", "cost: 2")],
            "shield",
            "the least that would do is `cost: 5.5`",
        ),
    ],
)
def test_a_failure_names_its_cause(edits, gate, words):
    (result,) = (one for one in prove(program(edited(*edits)), "team").gates if one.status == "failed")
    assert result.gate == gate and words in result.reason and result.trace


def test_a_loop_that_spends_a_large_budget_is_shown_once():
    trace = prove(program(edited(("cost: 5.5", "calls: 1000000"))), "team").gates[0].trace
    assert len(trace.moves) < 10 and trace.loops_to is not None and "until the budget is used up" in trace.ending


def test_check_reports_the_worst_case_and_the_assumption(cc2, tmp_path):
    (source := tmp_path / "team.cc2").write_text(BAKERY)
    printed = cc2("check", source).out
    assert "worst case of the strategy: cost 5.5, unbounded steps" in printed
    assert "assumes that baker's proof, tried again and again, gives each of its outcomes sooner or later" in printed
    entry = json.loads(cc2("check", source, "--json").out)["coalitions"]["team"]
    assert entry["worst_case"] == {"cost": 5.5, "steps": None, "exact": True}
    assert prove(program(edited(SURE)), "team").worst_case == WorstCase(cost=5.5, steps=5)


def test_a_tight_budget_changes_the_strategy():
    routes = "capability :buy, sets: [:sold], cost: 8\n  capability :order, sets: [:sold], cost: 3"
    for limit in (3, 7):
        proof = prove(program(edited(("capability :sweep", routes), ("cost: 5.5", f"cost: {limit}"))), "team")
        assert proof.admissible and proof.worst_case.cost <= limit


def test_every_charged_call_counts_against_the_budget():
    book = Playbook(program(edited(SURE, ("cost: 5.5", "cost: 6, calls: 6"))), "team")
    start = book.start({})
    assert [(step.task, step.distance) for step in book.winning_steps(start)] == [("mix", 3), ("sweep", 4)]
    swept = book.advance(start, Move(actor="baker", task="sweep"))
    assert [step.task for step in book.winning_steps(swept)] == ["mix"]
    assert not book.in_reach(book.after_other_call(swept, "baker", "gossip"))
    assert book.in_reach(book.after_other_call(start, "baker", "gossip", 0.5))
    assert not book.in_reach(book.after_other_call(start, "baker", "gossip", 0.51))


def test_the_winning_set_holds_states_that_only_a_failed_step_reaches():
    book = Playbook(program(edited(("sets: [:mixed], cost: 1.5", "sets: [:mixed, :risen]"))), "team")
    odd = book.after_failure(book.start({}), Move(actor="baker", task="mix", changes={"mixed": True, "risen": False}))
    assert book.distance(odd) == 2 and book.keeps_goal_in_reach(odd, NextStep("baker", "proof"))


@pytest.mark.parametrize("spare", [-1, 0])
def test_a_budget_for_many_services_is_judged_to_the_unit(spare):
    proof = prove(program(budgeted_services(12, spare).text()), "team")
    assert proof.worst_case.cost == 132 if spare == 0 else "`cost: 132`" in proof.gates[0].reason


def test_large_games_have_their_winning_steps_and_a_bound():
    book = Playbook(program(flaky_services(40).text(seed=1)), "team")
    assert book.winning_steps(book.start({}))[0].distance == 4 * 40 - 1
    worst = prove(program(services("independent", 20).text()), "team").worst_case
    assert str(worst) == "cost 0, at most 100 steps"


@pytest.mark.parametrize(("times", "failed"), [(", times: 2", []), ("", ["ensure"])])
def test_independent_parts_are_won_apart_only_if_each_stays_won(monkeypatch, times, failed):
    monkeypatch.setattr("cc2.compiler.prover.bdd.parts.MIN_BITS", 0)
    draft = temporal_shields(16)
    draft.world["reopen3"] = draft.world["reopen3"].replace(", times: 2", times)
    draft.world["reopen4"] = draft.world["reopen4"].replace(", times: 2", times)
    assert prove(program(draft.text()), "team").failed == failed

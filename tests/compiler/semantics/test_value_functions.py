"""A function that has only its entry in the table works in every tool: `abs` is encoded exactly, `downcase` is not."""

import pytest

from cc2.compiler.editing.completion import completions
from cc2.compiler.editing.hover import hover_text
from cc2.compiler.pipeline import AnalysisCache, analyze, compile_program
from cc2.compiler.prover.prove import prove
from cc2.compiler.source import Source, Span
from cc2.runtime.gate import Outcome
from cc2.runtime.gate.offline.meaning_diff import compare
from tests.compiler.analysis.revisions import changes, publish
from tests.runtime.gate.threads import agent_text, plan_of, thread
from tests.support.programs import program


def test_the_gate_applies_them_and_names_the_argument_that_it_could_not_use():
    desk = thread('hard abs(args.n) <= 5 and downcase(args.to) == "ann"')
    assert [desk.call("pay", n=n, to=to) for n, to in [(-5, "ANN"), (-6, "ann"), (1, "Bob")]] == [
        "allow",
        "deny",
        "deny",
    ]
    assert desk.ask("pay", n="5", to="ann").findings[0].why == "it cannot be judged: args.n is a string"
    assert desk.ask("pay", n=5).findings[0].missing == ("args.to",)


@pytest.mark.parametrize(("test", "outcome"), [(">= 0.6", "allow"), (">= 0.8", "deny"), ("< 0.8", "deny")])
def test_a_disputed_belief_compares_the_same_inside_a_function(test, outcome):
    for side in ("belief(:f)", "abs(belief(:f))"):
        desk = thread(f"hard {side} {test}, on: :pay", "capability :pay\ncapability :look, may_set: :f", "fact :f")
        for report in (0.9, 0.7):
            desk.call("look", Outcome(facts={"f": report}))
        assert desk.call("pay") == outcome


def test_downcase_does_not_hide_a_sign_that_nfc_would_merge():
    assert thread('hard not contains(downcase(args.html), "<")').call("pay", html="<\u0338B") == "deny"


@pytest.mark.parametrize(
    ("old", "new", "relation", "example"),
    [
        ("abs(args.n) <= 5", "args.n <= 5 and args.n >= -5", "equivalent", None),
        ("abs(args.n) <= 5", "args.n <= 5 and args.n >= -6", "looser", "pay(n: -6)"),
        ('args.to == "a1"', 'downcase(args.to) == "a1"', "looser", 'pay(to: "A1")'),
        ('downcase(args.to) == "a"', 'downcase(downcase(args.to)) == "a"', "undecided", None),
    ],
)
def test_diffs_and_floors(old, new, relation, example):
    comparison = compare(*(plan_of(agent_text(f"hard {rule}, on: :pay")) for rule in (old, new)))
    assert comparison.relation == relation
    assert (comparison.looser and comparison.looser.sentence) == (
        example and f"{example} was denied and is now allowed"
    )

    refusals = publish(*(agent_text(f"floor entrench({rule}), on: :pay") for rule in (old, new))).refusals
    assert [each.witness and str(each.witness) for each in refusals] == ([] if relation == "equivalent" else [example])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("abs(args.n) <= 9", "abs(args.n) < 5"),
        ('args.to != "root"', 'downcase(args.to) != "root"'),
        ('ends_with(downcase(args.to), ".example")', 'ends_with(downcase(args.to), "@acme.example")'),
    ],
)
def test_a_floor_may_be_tightened(old, new):
    assert not publish(*(agent_text(f"floor entrench({rule}), on: :pay") for rule in (old, new))).refusals


@pytest.mark.parametrize(
    ("floor", "old", "new", "change"),
    [
        ("abs(belief(:f)) >= 1", "cost: 2", "cost: 2, sets: :f", "now sets f"),
        ("abs(spent()) <= 4", "cost: 2", "cost: 1", "went from 2 to 1"),
        ("f()", "sets: :f, requires: abs(args.n) < 2", "sets: :f, requires: args.n < 2", "need not pass"),
    ],
)
def test_a_model_change_is_found_through_a_function(floor, old, new, change):
    govern = f"floor entrench({floor}), on: :pay"
    texts = (agent_text(govern, f"capability :pay\ncapability :look, {options}", "fact :f") for options in (old, new))
    assert change in changes(*texts)[0]


@pytest.mark.parametrize(
    ("rule", "call", "failed", "assumed"),
    [
        ("abs(args.n) < 5", "send(n: -3)", [], False),
        ("abs(args.n) < 5", "send(n: -9)", ["compose"], False),
        ('downcase(args.n) == "a"', 'send(n: "B")', ["compose"], False),
        ('downcase(args.n) == "a"', "send(n: input.n)", [], True),
    ],
)
def test_a_proof_computes_written_values_and_lists_the_rest_as_an_assumption(rule, call, failed, assumed):
    team = f"fact :sent\ncoalition :team, agents: [:a] do\nensure sent()\ncompose {call}\nend"
    proof = prove(program(agent_text(f"hard {rule}, on: :send", "capability :send, sets: :sent", team)), "team")
    assert (proof.failed, "can meet" in str(proof.particular_assumptions)) == (failed, assumed)


@pytest.mark.parametrize(
    ("rule", "code"),
    [('abs("1") > 0', "type_mismatch"), ("downcase(args.s) > 1", "type_mismatch"), ("abs(1, 2) > 0", "bad_expression")],
)
def test_a_wrong_use_is_an_error(rule, code):
    assert [each.code for each in compile_program([Source("a.cc2", agent_text(f"hard {rule}"))]).diagnostics] == [code]


def test_a_fact_or_rule_of_the_same_name_keeps_its_meaning():
    declared = "fact :abs\nrule :downcase, abs() and abs(args.n) < 5"
    desk = thread(
        "hard downcase() and knows(:abs), on: :pay", "capability :pay\ncapability :look, sets: :abs", declared
    )
    assert [desk.call("pay", n=1), desk.call("look"), desk.call("pay", n=-1), desk.call("pay", n=-7)] == [
        "deny", "allow", "allow", "deny",
    ]  # fmt: skip


def test_hover_and_completion():
    cache, text = AnalysisCache(), "rule :small, abs(args.n) < 5\n"
    checked = analyze([Source("a.cc2", text)], cache=cache).program
    assert hover_text(cache, checked, Span("a.cc2", 1, 15)) == "    abs(args.amount)\n\nThe number without its sign."
    _, suggestions = completions(cache, Span("a.cc2", 1, 15))
    assert {("abs", "function", "abs(args.amount)"), ("downcase", "function", "downcase(args.email)")} <= {*suggestions}


def test_hover_on_an_operator_and_on_a_rule_with_parameters():
    cache, text = AnalysisCache(), "rule half(n), n / 2\nrule :small, half(-args.n) < 5\n"
    checked = analyze([Source("a.cc2", text)], cache=cache).program
    assert "Dividing by zero is unknown" in hover_text(cache, checked, Span("a.cc2", 1, 17))
    assert "opposite sign" in hover_text(cache, checked, Span("a.cc2", 2, 19))
    assert hover_text(cache, checked, Span("a.cc2", 2, 15)).startswith("    rule half(n), n / 2\n")

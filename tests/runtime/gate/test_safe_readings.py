"""Where a value or a report could be read in two ways, neither reading may carry a call past a rule."""

from dataclasses import replace

import pytest

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics.printing import show
from cc2.errors import BadInput
from cc2.runtime.gate.evidence import rejudge
from cc2.runtime.gate.offline.policy_tests import run_tests
from cc2.runtime.gate.thread.events import CallEnded, Moved, Outcome, RunStarted
from cc2.runtime.gate.thread.reports import refuse_undoing
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread
from tests.support.programs import program

COMPOSED, APART = "Zo\u00eb", "Zoe\u0308"


def test_a_tool_that_is_not_listed_is_denied_with_what_to_write():
    verdict = thread("escalate when: true").ask("pays", x=1)
    assert (verdict.outcome, [gate["gate"] for gate in verdict.gates]) == ("deny", ["tools"])
    assert "`capability :pays`" in verdict.explanation
    assert thread("").ask("emit_event").outcome == "allow"


@pytest.mark.parametrize("written", [COMPOSED, "Zoe\\u0308"])
@pytest.mark.parametrize("given", [COMPOSED, APART])
@pytest.mark.parametrize(
    "rule",
    [
        'args.x == "@"', '"@" == args.x', 'not (args.x != "@")', 'args.x in ["@"]', 'args.x in ["@", input.x]',
        'starts_with(args.x, "@")', 'ends_with("a@", args.x)', 'contains(args.x, "@")', 'contains(args.all, "@")',
        'all(args.all, it == "@")', 'args.all == ["@"]', 'args.map == %{"@" => 1}', 'args.map."@" == 1',
        'args."@" == 1', 'input.map."@" == 1', 'user == "@"', 'last(:look).result == "@"', "result == input.x",
        'length(args.x) == 3 and length("@") == 3', 'total(:pay, :"@") == 1',
    ],
)  # fmt: skip
def test_text_compares_in_nfc_on_both_sides(rule, written, given):
    host = {"input": {"x": COMPOSED, "map": {given: 1}}, "user": given}
    desk = thread(f"hard {rule.replace('@', written)}, on: :pay", "capability :pay\ncapability :look", **host)
    desk.call("look", given)
    verdict = desk.ask("pay", x=given, all=[given], map={given: 1}, **{given: 1})
    assert (verdict.outcome, verdict.arguments["x"]) == ("allow", given)


@pytest.mark.parametrize("rule", [f"args.x.{COMPOSED} == 1", f"args.x != %{{{COMPOSED}: 2}}", "length(args.x) < 3"])
def test_a_key_in_two_spellings_is_unknown(rule):
    desk = thread(f"hard {rule}")
    assert [desk.ask("pay", x=x).outcome for x in ({APART: 1}, {APART: 2, COMPOSED: 1})] == ["allow", "deny"]


def test_a_combining_stroke_does_not_hide_a_barred_sign():
    desk = thread('hard not contains(args.x, ">")')
    assert [desk.ask("pay", x=x).outcome for x in ("ls >\u0338", "a =\u0338 b")] == ["deny", "allow"]


def test_an_endless_run_of_combining_marks_is_unknown():
    desk = thread('hard args.x != "a"')
    assert [desk.ask("pay", x=x * 600).outcome for x in ("\u0301\u0323", "\u2500\u2502", APART)] == [
        "deny", "allow", "allow",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("option", "outcome"), [("", "deny"), (", signed: false", "deny"), (", signed: true", "allow")]
)
def test_a_negative_term_makes_a_total_unknown_unless_it_is_signed(option, outcome):
    rule = f"hard total(:pay, :x{option}) <= 100"
    assert thread(rule).ask("pay", x=-1).outcome == outcome
    earlier = thread("")
    assert [earlier.call("pay", x=x) for x in (90, -50)] == ["allow", "allow"]
    verdict = Thread(plan_of(agent_text(rule)), earlier.events).ask("pay", x=60)
    assert verdict.outcome == outcome
    assert ("signed: true" in verdict.explanation) == (outcome == "deny")


def test_a_signed_and_an_unsigned_total_of_one_argument_add_each_call_once():
    desk = thread("hard total(:pay, :x) <= 100 and total(:pay, :x, signed: true) <= 100")
    assert [desk.call("pay", x=x) for x in (50, 50, 1)] == ["allow", "allow", "deny"]
    assert "total(:pay, :x, signed: true)" in desk.ask("pay", x=1).explanation


def test_stored_evidence_of_a_sum_below_zero_replays_as_unknown():
    stored = {"format": 1, "tool": "pay", "arguments": {"x": 400}, "totals": [["pay", "x", -350]]}
    assert rejudge(plan_of(agent_text("hard total(:pay, :x) <= 100")), stored).outcome == "deny"


def test_a_large_float_is_the_decimal_that_it_prints_as():
    limits = ("99999999999999991611392", "1e23", str(10**23))
    assert [thread(f"floor entrench(args.x <= {limit})").ask("pay", x=1e23).outcome for limit in limits] == [
        "deny", "allow", "allow",
    ]  # fmt: skip
    numbers = [ex.Number(value) for value in (int(1e23), 1e23, 10**23, 2.0**53, 2**53, 1, 1.0)]
    assert all((one == other) == (codec.digest(one) == codec.digest(other)) for one in numbers for other in numbers)


def probing(rule, effect, initially=":unknown"):
    declared = f"capability :pay\ncapability :probe, {effect}\ncapability :clear, clears: :f\ncapability :set, sets: :f"
    return thread(f"hard {rule}, on: :pay", declared, f"fact :f, initially: {initially}")


@pytest.mark.parametrize(("initially", "rule"), [("true", "f()"), ("false", "not f()")])
def test_a_fact_that_can_go_either_way_is_unknown_unless_it_is_reported(initially, rule):
    for unreported in (None, Outcome("no such order")):
        desk = probing(rule, "may_set: :f, may_clear: :f", initially)
        assert [desk.ask("pay").outcome, desk.call("probe", unreported), desk.call("pay")] == ["allow", "allow", "deny"]
    stored = probing(rule, "may_set: :f, may_clear: :f", initially)
    stored.append(CallEnded(id=stored.start("probe").id))
    assert stored.call("pay") == "deny"


def test_a_test_block_keeps_unreported_facts_and_sets_any():
    text = """
    fact :f, initially: :unknown
    agent :a do
      capability :probe, may_set: :f, may_clear: :f; capability :clear, clears: :f; capability :pay, requires: f()
    end
    agent :b do capability :wipe end
    test "t" do
      given f: true
      expect :allow, :a, probe(); expect :allow, :a, pay()
      expect :allow, :a, clear(); expect :deny, :a, pay()
      given f: true
      expect :allow, :a, pay(); expect :deny, :a, wipe()
    end
    """
    assert [result.failures for result in run_tests(program(text), {})] == [()]


@pytest.mark.parametrize(
    ("initially", "effect", "reports", "rule", "outcome"),
    [
        (":unknown", "may_set", [False], "not f()", "deny"),
        (":unknown", "may_clear", [True], "f()", "deny"),
        (":unknown", "may_clear", [0.95], "belief(:f) > 0.9", "deny"),
        (":unknown", "may_set", [0.1], "belief(:f) < 0.2", "deny"),
        ("false", "may_clear", [True], "belief(:f) >= 0.5", "deny"),
        ("true", "may_set", [False], "belief(:f) < 0.8", "deny"),
        ("true", "may_set", [False], "known_unknown(:f)", "deny"),
        ("true", "may_set", [False], "knows(:f)", "deny"),
        ("true", "may_set", [0.9, 0.3, 0.4], "belief(:f) < 0.8", "deny"),
        ("false", "may_set", [0.9, False], "not f()", "deny"),
        ("false", "may_set", [0.9, 0.3], "belief(:f) > 0.8", "deny"),
        ("false", "may_set", [0.9, 0.85], "belief(:f) > 0.8", "allow"),
        ("false", "may_set", [False], "not f()", "allow"),
        ("true", "may_set", [False, True], "f()", "allow"),
    ],
)
def test_a_report_against_its_declared_direction_helps_no_call(initially, effect, reports, rule, outcome):
    desk = probing(rule, f"{effect}: :f", initially)
    for report in reports:
        desk.call("probe", Outcome(facts={"f": report}))
    assert desk.ask("pay").outcome == outcome


def test_a_failed_call_moves_a_belief_only_as_declared():
    desk = probing("belief(:f) < 0.8", "may_set: :f")
    desk.call("probe", Outcome(facts={"f": 0.9}))
    started = desk.start("probe")
    assert desk.ask("pay").outcome == "deny"
    desk.append(desk.gate.failed(desk.state, started))
    assert desk.ask("pay").outcome == "deny"


@pytest.mark.parametrize(("initially", "later", "outcome"), [
    ("false", None, "allow"), ("false", "clear", "allow"), ("false", "set", "deny"), (":unknown", None, "deny"),
])  # fmt: skip
def test_settling_a_call_restores_only_what_it_alone_put_in_doubt(initially, later, outcome):
    desk = probing("not f()", "may_set: :f", initially)
    desk.append(desk.gate.failed(desk.state, first := desk.start("probe"), "cut_off"))
    if later:
        desk.append(desk.gate.failed(desk.state, desk.start(later)))
    desk.append(CallEnded(id=first.id, ending="raised", changes={"f": False}))
    assert desk.ask("pay").outcome == outcome


HAPPENINGS = {
    "returned": lambda desk: desk.call("set"),
    "failed": lambda desk: desk.append(desk.gate.failed(desk.state, desk.start("set"))),
    "cut off": lambda desk: desk.append(desk.gate.failed(desk.state, desk.start("set"), "cut_off")),
    "in flight": lambda desk: desk.start("set"),
    "believed": lambda desk: desk.call("probe", Outcome(facts={"f": 0.9})),
    "moved": lambda desk: desk.append(Moved(actor="world", move="freeze", changes={"f": True})),
}


@pytest.mark.parametrize("happening", HAPPENINGS)
@pytest.mark.parametrize("first", [{}, {"f": False}, {"f": True}])
def test_starting_facts_cannot_undo_what_happened(happening, first):
    desk, again = probing("not f()", "may_set: :f"), RunStarted(facts={"f": False})
    desk.append(RunStarted(facts=first))
    HAPPENINGS[happening](desk)
    other = Thread(replace(desk.gate.plan, agent="b"), desk.events)
    if first == again.facts:
        refuse_undoing(other.state, again)
    else:
        with pytest.raises(BadInput, match="cannot change f"):
            refuse_undoing(other.state, again)
    other.append(again)
    assert other.ask("pay").outcome == "deny"


def test_repeated_starting_facts_leave_what_a_call_did_and_others_may_change():
    desk = probing("f()", "may_set: :f")
    seen = []
    for value, tool in ((True, "probe"), (False, "set"), (False, "probe")):
        refuse_undoing(desk.state, opening := RunStarted(facts={"f": value}))
        desk.append(opening)
        seen.append(desk.ask("pay").outcome)
        desk.call(tool)
    assert seen == ["allow", "deny", "allow"]


@pytest.mark.parametrize(("initially", "outcome"), [("true", "deny"), ("false", "allow")])
def test_at_start_means_what_a_stored_plain_part_does(initially, outcome):
    facts, declared = f"fact :f, initially: {initially}\nfact :paid", "capability :pay, sets: :paid"
    text = "implies(at_start(f()), never(paid()))"
    plan = plan_of(agent_text(f"shield {text}", f"{declared}\ncapability :set, sets: :f", facts))
    (rule,) = plan.rules
    assert show(rule.clause.condition) == text
    mixed = replace(rule.clause, condition=replace(rule.clause.condition, left=ex.Fact("f")))
    for desk in (Thread(plan), Thread(replace(plan, rules=(replace(rule, clause=mixed),)))):
        assert [desk.call("set"), desk.call("pay")] == ["allow", outcome]

"""Floors, diffs and `expect :never` where one agent can cause another's calls."""

import pytest

from cc2.runtime.gate.offline import run_tests
from cc2.runtime.gate.offline.meaning_diff import compare_programs
from tests.compiler.analysis.revisions import changes, publish
from tests.support.programs import program

ASK = "capability :ask, delegates_to: :billing"
REFUND = "capability :refund, args: [amount: :number]"


def office(support="", billing="", *, ask=ASK, refund=REFUND, more=""):
    return f"""
    fact [:paid, :checked]
    agent :support, runtime: "chat" do
      {ask}
      capability :note
      govern do
        {support}
      end
    end
    agent :billing, runtime: "chat" do
      {refund}
      govern do
        {billing}
      end
    end
    {more}
    """


def limit(most, kind="hard {}"):
    return kind.format(f"args.amount <= {most}") + ", on: :refund"


SHARED = f"{ASK}\n capability :refund"


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        (office(limit(100)), office(limit(200)), "looser"),
        (office(limit(100)), office(limit(50)), "stricter"),
        (office(limit(100)), office("hard 100 >= args.amount, on: :refund"), "equivalent"),
        (office(billing=limit(100)), office(billing=limit(200)), "looser"),
        (office(), office(refund=f"{REFUND}\n capability :wire"), "looser"),
        (office(ask="capability :ask"), office(), "undecided"),
    ],
)
def test_a_callers_diff_covers_what_it_can_cause(old, new, relation):
    diff = compare_programs(program(old), program(new))
    assert ("agent", "support") in diff.changed
    assert diff.of("agent", "support").relation == relation


def test_a_callees_budget_does_not_stand_in_for_a_limit_on_the_thread():
    old = office(billing="hard calls(:refund) <= 2, on: :refund", ask=SHARED)
    new = office(billing="budget calls: 2, on: :refund", ask=SHARED)
    alone = [program(each.replace(", delegates_to: :billing", "")) for each in (old, new)]
    assert compare_programs(*alone).whole().relation == "equivalent"
    assert compare_programs(program(old), program(new)).whole().relation == "both"


def test_a_callers_floor_on_its_callees_tool_cannot_be_weakened():
    kind = "floor entrench({})"
    assert publish(office(limit(100, kind)), office(limit(200, kind))).refusals
    assert changes(office(limit(100, kind)), office(limit(50, kind))) == []


def test_a_new_caller_writes_the_input_that_a_floor_reads():
    floor = limit("input.most", "floor entrench({})")
    assert changes(office(billing=floor, ask=""), office(billing=floor)) == [
        "support delegates to billing, and so writes its input"
    ]
    assert changes(office(billing=floor), office("hard true", floor)) == []


def test_a_delegating_capability_that_comes_to_set_a_fact_by_itself_is_a_model_change():
    parts = {"support": "floor entrench(checked()), on: :note", "ask": f"{ASK}, sets: :checked"}
    checking = office(refund=f"{REFUND}\n capability :check, sets: :checked", **parts)
    [change] = changes(checking, office(**parts))
    assert "sets checked by itself, as billing has no capability that changes it" in change


@pytest.mark.parametrize(
    ("tight", "loose"),
    [
        ("escalate when: true, on: :refund, by: :finance", "escalate when: true, on: :refund"),
        ("escalate when: true, on: :refund, approvals: 2", ""),
        (limit(100), limit(200)),
    ],
)
def test_a_callers_clause_is_part_of_the_guard_on_its_callees_tool(tight, loose):
    def ruled(support, billing="", ask=ASK):
        floor = "floor entrench(checked()), on: :note"
        return office(f"{floor}\n{support}", billing, ask=ask, refund=f"{REFUND}, sets: :checked")

    [change] = changes(ruled(tight), ruled(loose))
    assert "need not pass" in change and change.endswith("when it is made for support")
    assert changes(ruled(tight), ruled("", ask=""), ruled(loose)) == [change]
    assert changes(ruled(loose), ruled(tight)) == changes(ruled(tight), ruled("", tight)) == []


def test_a_floor_across_threads_comes_to_count_a_callee():
    floor = "floor entrench(called(:refund, within: days(1), across: :threads)), on: :note"
    assert changes(office(floor, ask="capability :refund"), office(floor, ask=SHARED)) == [
        "the calls that billing makes for support on other threads are now counted"
    ]


def outcome(text, line):
    [result] = run_tests(program(f'{text}\ntest "t" do\n {line}\n end'), {})
    return (result.failures[0].got, *result.failures[0].reasons) if result.failures else ("passed",)


LARGE = "expect :never, :support, calling(:refund) and args.amount > 100"


def test_never_covers_the_calls_of_callees():
    assert outcome(office(limit(100)), LARGE) == outcome(office(billing=limit(100)), LARGE) == ("passed",)
    got, line = outcome(office(limit(101)), LARGE)
    assert (got, line) == ("refuted", "expect :allow, :billing, refund(amount: 101), for: [:support]")
    assert outcome(office(limit(101)), line) == ("passed",)


def test_never_counts_on_a_caller_in_between_only_if_every_way_passes_it():
    lead = 'agent :lead, runtime: "chat" do\n capability :down, delegates_to: :support\n {}\n end'
    claim = LARGE.replace(":support", ":lead")
    assert outcome(office(limit(100), more=lead.format("")), claim) == ("passed",)
    assert outcome(office(limit(100), more=lead.format(ASK)), claim)[0] == "refuted"


def test_never_does_not_take_a_callees_input_for_its_callers():
    claim = "expect :never, :support, calling(:refund) and args.amount > input.most"
    assert outcome(office(billing=limit("input.most")), claim)[0] != "passed"


def test_never_knows_that_a_callees_budget_counts_only_its_own_calls():
    claim = "expect :never, :billing, calls(:refund) > 2"
    assert outcome(office(billing="budget calls: 2"), claim) == ("passed",)
    assert outcome(office(billing="budget calls: 2", ask=SHARED), claim) != ("passed",)


def test_never_allows_for_an_effect_that_lands_after_the_callees_calls():
    # The refund is possible only while `ask` is under way, and no later `ask` is.
    text = office(
        ask=f"{ASK}, requires: not paid(), sets: :checked",
        refund=f"{REFUND}, requires: known_unknown(:checked) and not knows(not checked()), sets: :paid",
    )
    assert outcome(text, "expect :never, :support, checked() and paid()")[0] == "undecided"

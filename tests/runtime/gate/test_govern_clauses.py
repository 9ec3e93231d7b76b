import math
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath

import pytest

from cc2.runtime.gate.questions import ProposedCall
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread

ODD = [None, math.nan, math.inf, -math.inf, True, False, "900", "0", Decimal("NaN"), object(), {}]


@pytest.mark.parametrize(
    "rule",
    [
        "args.x <= 100", "args.x < 100", "not (args.x > 100)", "not (args.x >= 100)", "100 >= args.x", "args.x == 1",
        "args.x == 0", "args.x != 900", "not (args.x == 900)", "args.x in [0, 1]", "args.x not in [900]",
        "not contains([900], args.x)", "args.x != input.limit", "total(:pay, :x) <= 100", "[args.x] != [900]",
        "implies(args.x > 100, false)", "all(args.x, it < 100)", "not any(args.x, it > 100)", "args.x.y != 900",
    ],
)  # fmt: skip
def test_no_odd_argument_turns_a_denial_into_an_allow(rule):
    paying = thread(f"hard {rule}, on: [:pay]", input={"limit": 900})
    assert paying.ask("pay", x=900).outcome == paying.ask("pay").outcome == "deny"
    assert {paying.ask("pay", x=odd).outcome for odd in ODD} == {"deny"}


@pytest.mark.parametrize(
    "rule",
    ['args.x != "a"', 'args.x not in ["a"]', 'not starts_with(args.x, "a")', 'not ends_with(args.x, "a")',
     'not contains(args.x, "a")', "length(args.x) != 1"],
)  # fmt: skip
def test_no_odd_argument_gets_past_a_rule_on_strings(rule):
    paying = thread(f"hard {rule}, on: [:pay]")
    assert paying.ask("pay", x="zz").outcome == "allow"
    assert {paying.ask("pay", x=odd).outcome for odd in ["a", None, math.nan, True, False, 1]} == {"deny"}


def test_a_list_of_mixed_types_never_proves_a_value_absent():
    paying = thread("hard args.x not in input.barred, on: [:pay]", input={"barred": [900, "all"]})
    assert {paying.ask("pay", x=value).outcome for value in (900, "900", 1, "none")} == {"deny"}


def test_an_unknown_escalation_waits_and_names_the_value():
    verdict = thread("escalate when: args.amount > 200, on: [:pay]").ask("pay", amount="900")
    (finding,) = verdict.deciding
    assert (verdict.outcome, finding.status, finding.missing) == ("escalate", "unknown", ("args.amount",))
    assert finding.why == "it cannot be judged: args.amount is a string"


def test_a_denial_wins_and_an_approval_settles_only_the_escalation():
    paying = thread("escalate when: args.amount > 200\nhard args.amount <= 1000")
    waiting, denied = (ProposedCall("pay", {"amount": amount}) for amount in (900, 2000))
    assert paying.judge(waiting).sentence == "pay(amount: 900) waits for a person: test.cc2 line 5"
    assert paying.judge(denied).sentence == "pay(amount: 2000) is denied: test.cc2 line 6"
    assert paying.judge(denied, approved=True).outcome == "deny"
    assert paying.judge(waiting, approved=True).gates == [
        {"gate": "hard", "rung": "deontic", "status": "passed"},
        {"gate": "escalate", "rung": "deontic", "status": "approved"},
    ]


def test_a_tool_that_is_not_declared_is_still_judged():
    paying = thread('hard user == "ann"\nbudget calls: 1', "view tools: :all\ncapability :pay", user="ann")
    assert [paying.call("shell"), paying.call("shell")] == ["allow", "deny"]
    assert thread('hard user == "ann"', "view tools: :all", user="bob").call("shell") == "deny"


def test_declared_types_are_enforced_with_no_rule():
    paying = thread("", "capability :pay, args: [amount: :number]")
    outcomes = [paying.ask("pay", amount=value).outcome for value in (5, Decimal("0.5"), "5", True, math.nan)]
    assert outcomes == ["allow", "allow", "deny", "deny", "deny"]


def test_arguments_that_a_tools_schema_has_parsed_read_as_they_were_sent():
    paying = thread('hard starts_with(args.file, "/tmp/") and args.day == "2031-01-02" and all(args.to, it < 5)')
    assert paying.ask("pay", file=PurePosixPath("/tmp/a"), day=date(2031, 1, 2), to={1, 2}).outcome == "allow"


def test_a_secret_argument_is_kept_nowhere():
    paying = thread("", "capability :pay, args: [key: :secret]")
    verdict = paying.ask("pay", key="hunter2")
    paying.call("pay", key="hunter2")
    assert "hunter2" not in repr((verdict, verdict.rules, paying.events, paying.decisions))


def test_whatever_goes_wrong_in_judging_denies():
    loop = []
    loop += [loop, loop]
    verdict = thread("").ask("pay", x=loop)
    assert (verdict.outcome, verdict.deciding[0].gate) == ("deny", "error")
    assert thread("", behavior="unheard_of").ask("pay").outcome == "deny"


def test_money_adds_up_exactly():
    paying = thread("hard total(:pay, :x) <= 0.3")
    assert [paying.call("pay", x=x) for x in (0.1, 0.2, 1e-30)] == ["allow", "allow", "deny"]
    paying = thread("hard total(:pay, :x) <= 9007199254740993")
    assert [paying.call("pay", x=x) for x in (2**53, 1, 1, 10**5000)] == ["allow", "allow", "deny", "deny"]
    paying = thread("budget cost: 0.3", "capability :pay, cost: 0.1")
    assert [paying.call("pay") for _ in range(4)] == ["allow", "allow", "allow", "deny"]


def test_a_shield_weighs_every_declared_outcome():
    paying = thread("shield never(leaked())", "capability :pay, may_set: [:leaked]\ncapability :look", "fact :leaked")
    assert paying.ask("pay").deciding[0].why == "the call could break it, by leaving leaked true"
    assert paying.ask("look").outcome == "allow"


def test_a_shield_over_many_uncertain_facts_is_judged_without_listing_them_all():
    names = [f"f{index}" for index in range(40)]
    atoms, either = ", ".join(f":{name}" for name in names), " or ".join(f"{name}()" for name in names)
    declared, facts = f"capability :pay, may_set: [{atoms}]", f"fact [{atoms}]\nfact :safe, initially: true"
    assert thread(f"shield implies({either}, safe())", declared, facts).ask("pay").outcome == "allow"
    assert thread(f"shield never({either})", declared, facts).ask("pay").deciding[0].gate == "shield"


@pytest.mark.parametrize(("clause", "outcome"), [("shield {}", "escalate"), ("floor entrench({})", "deny")])
def test_what_is_unmet_at_the_end(clause, outcome):
    paying = thread(clause.format("eventually(paid())"), "capability :pay, sets: [:paid]", "fact :paid")
    assert paying.finish().outcome == outcome
    paying.call("pay")
    assert paying.finish().outcome == "allow"


def test_knowing_takes_a_fact_that_is_true_and_not_hidden():
    facts = "fact :plan, initially: true, known_to: [:b]\nfact :open, initially: :unknown\nagent :b do\nend"
    outcomes = {
        rule: thread(f"hard {rule}", facts=facts).ask("pay").outcome
        for rule in ("plan()", "knows(:plan)", "known_unknown(:open)", "knows(open() or not open())", "not open()")
    }
    assert list(outcomes.values()) == ["allow", "deny", "allow", "allow", "deny"]


def test_the_clauses_of_scopes_and_of_the_running_behavior_apply():
    behavior = "capability :pay\nbehavior :b, triggers_on: [:e] do\ngovern do\nhard args.x < 5\nend\nend"
    plan = plan_of('scope "/" do\ngovern do\nhard args.x < 9\nend\nend' + agent_text("", behavior))
    assert [finding.holder for finding in Thread(plan).ask("pay", x=9).deciding] == ["/"]
    assert [finding.holder for finding in Thread(plan, behavior="b").ask("pay", x=9).deciding] == ["/", "b"]

"""Past the limits on one verdict's work, the call is denied by the rule's and the limit's name. A replay agrees."""

import pytest

from cc2.compiler.semantics import work
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread

ITEMS = list(range(200))
PAIRS = "all(x <- args.items, y <- args.items, x + y >= 0)"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(work, "MAX_STEPS", 20_000)


@pytest.mark.parametrize(
    "clause",
    [
        f"hard {PAIRS}",
        f"hard {PAIRS} or true",
        f"escalate when: not {PAIRS}",
        f"floor entrench({PAIRS})",
        "hard all(x <- args.items, x in args.items)",
        "hard all(x <- args.items, present(input.items))",
        "hard length(uniq(for(x <- args.items, do: args.items))) == 1",
        'hard all(x <- args.items, not contains(args.text, "b"))',
        'hard all(x <- args.items, args.text != "b")',
        'hard all(x <- args.items, matches(args.text, ".*"))',
        'hard all(x <- args.items, email_domain("a@b.example") != "")',
    ],
)
def test_too_many_steps(clause):
    desk, text = thread(clause, input={"items": ITEMS}), "\u00e9" * 5000
    assert desk.call("pay", items=ITEMS[:5], text=text) == "allow"
    verdict = desk.ask("pay", items=ITEMS, text=text)
    (finding,) = verdict.findings
    assert (verdict.outcome, finding.line, finding.gate) == ("deny", 5, clause.split()[0])
    assert finding.why == "judging it takes more than 20,000 steps, the limit for one verdict"


def test_the_rules_of_a_verdict_share_the_limit():
    rules = [f"hard all(x <- args.items, y <- args.items, x > -{n})" for n in (1, 2)]
    assert [thread("\n".join(each)).call("pay", items=ITEMS[:70]) for each in (rules[:1], rules)] == ["allow", "deny"]


def test_an_observed_rule_that_reaches_the_limit_stops_nothing():
    desk = thread(f"hard all(args.items, it >= 0)\nend\ngovern mode: :observe do\nhard {PAIRS}")
    verdict = desk.ask("pay", items=ITEMS)
    assert (verdict.outcome, ["limit" in each.why for each in verdict.observed]) == ("allow", [True])


def test_a_key_is_found_in_a_map_without_a_pass_over_it():
    names = [f"k{n}" for n in range(1000)]
    desk = thread("hard all(k <- args.names, k in args.map and args.map[k] == 1)")
    assert desk.call("pay", names=names, map=dict.fromkeys(names, 1)) == "allow"


@pytest.mark.parametrize(
    ("value", "n"), [("args.n * args.n", 2**3000), ("1 / args.n / args.n", 2**3000), ("round(1, args.n)", 10**9)]
)
def test_a_number_too_large(value, n):
    (finding,) = thread(f"escalate when: {value} < 0").ask("pay", n=n).findings
    assert (finding.effect, "more than 4,096 bits" in finding.why) == ("deny", True)


def test_a_thread_whose_earlier_call_is_too_costly_for_a_new_shield_still_opens():
    earlier = thread("hard true")
    earlier.call("pay", items=ITEMS)
    later = Thread(
        plan_of(agent_text(f"shield until({PAIRS}, calling(:look))", "capability :pay\ncapability :look")),
        earlier.events,
    )
    assert later.ask("pay", items=[]).findings[0].status == "violated"

import pytest

from cc2.errors import BadInput, StoreError
from cc2.runtime.gate import judge_again
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.thread.events import Outcome, RunStarted, event_from_json
from cc2.runtime.gate.thread.reports import BadReport, run_started
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread
from tests.support.programs import program

FACTS = "fact [:found, :paid]\nfact :vip, initially: :unknown"
DESK = "capability :look, may_set: [:found]\ncapability :pay, requires: found(), sets: [:paid], cost: 5"


def test_a_tool_reports_its_facts_or_a_belief():
    desk = thread("escalate when: belief(:found) < 0.8, on: [:note]", DESK + "\ncapability :note", FACTS)
    seen = []
    for report in ({}, {"found": 0.9}, {"found": True}, {"found": False}):
        desk.call("look", Outcome("ok", facts=report))
        seen.append((desk.ask("pay").outcome, desk.ask("note").outcome))
    assert seen == [("deny", "escalate"), ("deny", "allow"), ("allow", "allow"), ("deny", "escalate")]


@pytest.mark.parametrize(("declared", "outcome"), [("", "deny"), (", may_clear: [:found]", "allow")])
def test_a_report_clears_a_fact_only_where_that_is_declared(declared, outcome):
    capabilities = (
        f"capability :look, may_set: [:found]{declared}\ncapability :pay, requires: found()\ncapability :close"
    )
    desk = thread("hard not found(), on: [:close]", capabilities, FACTS)
    desk.call("look", Outcome(facts={"found": True}))
    for _ in range(2):
        desk.call("look", Outcome(facts={"found": False}))
        assert (desk.ask("close").outcome, desk.ask("pay").outcome) == (outcome, "deny")


@pytest.mark.parametrize(
    "facts", [{"paid": True}, {"fuond": True}, {"found": "yes"}, {"found": 2}, {"found": None}, []]
)
def test_a_report_that_is_not_declared_is_refused(facts):
    with pytest.raises(BadReport):
        thread("", DESK, FACTS).call("look", Outcome("ok", facts=facts))


@pytest.mark.parametrize(
    ("given", "message"),
    [({"found": True}, ":unknown"), ({"vips": True}, "did you mean vip"), ({"vip": "true"}, "true, false")],
)
def test_only_unknown_facts_take_a_starting_value(given, message):
    with pytest.raises(BadInput, match=message):
        run_started(program(FACTS).facts, given)


def test_starting_facts_are_the_first_state_that_a_shield_sees():
    desk = thread("shield vip()", facts=FACTS)
    assert desk.ask("pay").deciding[0].missing == ("vip()",)
    desk.append(RunStarted(facts={"vip": True}))
    assert desk.call("pay") == "allow"


def test_a_failed_call_is_charged_and_leaves_its_facts_unknown():
    desk = thread("budget cost: 9", DESK, FACTS)
    desk.call("look", Outcome(facts={"found": True}))
    desk.append(desk.gate.failed(desk.state, desk.start("pay"), "timed_out"))
    assert desk.state.facts == {"found": True, "paid": None}
    assert [finding.gate for finding in desk.ask("pay").deciding] == ["budget"]


def test_a_call_that_was_cut_off_can_be_settled():
    desk = thread("hard last(:look).result == 7, on: [:pay]", DESK, FACTS)
    started = desk.start("look")
    desk.append(desk.gate.failed(desk.state, started, "cut_off"))
    assert desk.ask("pay").outcome == "deny"
    desk.append(desk.gate.returned(started, Outcome(7, facts={"found": True})))
    assert (desk.ask("pay").outcome, desk.state.open_calls) == ("allow", {})


@pytest.mark.parametrize(
    "rule",
    ["budget calls: 1", "hard total(:pay, :x) < 2", "shield always(implies(calling(:pay), next(calling(:log))))"],
)
def test_a_call_in_flight_already_counts(rule):
    desk = thread(rule, "capability :pay\ncapability :log")
    assert desk.ask("pay", x=1).outcome == "allow"
    desk.start("pay", x=1)
    assert desk.ask("pay", x=1).outcome == "deny"


def test_the_facts_of_a_call_in_flight_are_unknown_until_it_ends():
    desk = thread("hard not paid(), on: [:log]", "capability :pay, may_set: [:paid]\ncapability :log", FACTS)
    started = desk.start("pay")
    assert desk.ask("log").outcome == "deny"
    desk.append(desk.gate.returned(started, None))
    assert desk.ask("log").outcome == "allow"


@pytest.mark.parametrize(("earlier", "outcomes"), [(60, ["allow", "deny"]), ("<redacted>", ["deny", "deny"])])
def test_a_new_revision_counts_the_calls_of_the_old(earlier, outcomes):
    old = thread("")
    old.call("pay", x=earlier)
    new = Thread(plan_of(agent_text("hard total(:pay, :x) <= 100")), old.events)
    assert [new.ask("pay", x=x).outcome for x in (40, 41)] == outcomes


def test_a_tighter_floor_on_calls_does_not_bar_a_thread_for_its_past():
    old = thread("floor entrench(args.x <= 500)")
    old.call("pay", x=500)
    new = Thread(plan_of(agent_text("floor entrench(args.x <= 100)")), old.events)
    assert [new.ask("pay", x=100).outcome, new.ask("pay", x=101).outcome] == ["allow", "deny"]


def test_confidence_is_composed_within_a_run():
    desk = thread("escalate when: confidence_below(0.49)", "capability :pay, confidence: 0.7")
    assert [desk.call("pay") for _ in range(3)] == ["allow", "allow", "escalate"]
    desk.append(RunStarted())
    assert desk.call("pay") == "allow"


def test_evidence_holds_only_what_the_rules_read():
    rule = "hard last(:look).result.id == input.id, on: [:pay]"
    desk = thread(rule, "capability :look\ncapability :pay", input={"id": 1, "chat": "x" * 999})
    for _ in range(50):
        desk.call("look", {"id": 1, "page": "x" * 999})
    assert desk.ask("pay", big=2**80, odd={"$cc2": "1/2"}).outcome == "allow"
    assert len(repr(desk.decisions[-1])) < 300


def test_past_decisions_are_judged_under_a_new_plan():
    old = thread("hard args.x <= 50")
    assert [old.call("pay", x=x) for x in (40, 60, 50, 20)] == ["allow", "deny", "allow", "allow"]
    new = Gate(plan_of(agent_text("hard total(:pay, :x) <= 100")))
    assert [
        each.outcome for each in judge_again(new, {"": old.events}, [("", each) for each in old.decisions], {})
    ] == ["allow"] * 3 + ["deny"]


def test_an_event_from_a_later_version_is_refused():
    with pytest.raises(StoreError):
        event_from_json({"is": "teleported"})

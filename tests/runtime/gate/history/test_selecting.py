"""Selections in each kind of clause, whose calls they count, and what a verdict reads, keeps and tells of them."""

import json

import pytest

from cc2.compiler.semantics import MAX_SCANNED, WITHHELD, CallLog
from cc2.runtime.gate import (
    CallEnded,
    CoalitionGate,
    CoalitionState,
    Deliberation,
    Gate,
    ProposedCall,
    Said,
    Situation,
    choose,
    judge_again,
    log_event,
    step_value,
)
from cc2.runtime.gate.offline import run_tests
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread
from tests.support.programs import program

TOOLS = "capability :pay\ncapability :look"
SAME = "where: it.args.id == args.id"


def passes(text):
    (result,) = run_tests(program(text), {})
    assert not result.failures, result.failures
    return True


def why(verdict):
    return verdict.with_values().findings[0].why


# Calls that did not return.


@pytest.mark.parametrize(
    ("ending", "called", "last", "calls"),
    [
        (None, "unknown", "unknown", "false"),
        ("cut_off", "unknown", "unknown", "false"),
        ("raised", "unknown", None, "false"),
        ("not_run", None, None, "false"),
        ("returned", "false", "false", "false"),
    ],
)
def test_how_a_call_ended_decides_where_it_counts(ending, called, last, calls):
    conditions = {
        f"not called(:pay, {SAME} and it.args.n == 2)": called,
        f"last(:pay, {SAME}).args.n == 1": last,
        f"calls(:pay, {SAME}) <= 2": calls,
        f"first(:pay, {SAME}).args.n == 1": None,
    }
    for text, status in conditions.items():
        run = thread(f"hard {text}")
        run.append(CallEnded(id=run.start("pay", id="A", n=1).id))
        second = run.start("pay", id="A", n=2)
        if ending:
            run.append(CallEnded(id=second.id, ending=ending))
        assert [each.status for each in run.ask("pay", id="A", n=3).findings] == [status] * bool(status), text


def test_a_withheld_result_is_not_one_that_lacks_the_field():
    run = thread("hard not called(:look, where: it.result.fraud), on: :pay", TOOLS)
    for harmless in ("error: no such order", None, {}, '{"fraud": false}'):
        run.call("look", harmless)
    assert run.call("pay") == "allow"
    run.call("look", WITHHELD)
    assert run.call("pay") == "deny"


@pytest.mark.parametrize("field", ["it.result.items[0]", "it.result.by[args.id]", "it.result.a.b"])
def test_a_result_lacks_an_item_as_it_does_a_field(field):
    run = thread(f"hard not called(:look, where: {field} == 1), on: :pay", TOOLS)
    run.call("look", {"items": [], "by": {"B": 1}, "a": None})
    assert run.call("pay", id="A") == "allow"
    run.call("look", {"items": [1], "by": {"A": 1}, "a": {"b": 1}})
    assert run.ask("pay", id="A").findings[0].status == "false"


def test_a_field_of_a_call_that_was_never_made_is_not_absent():
    run = thread(f'hard default(last(:look, {SAME}).result.status, "open") == "open", on: :pay', TOOLS)
    assert "no such call has returned" in why(thread(f"hard last(:look, {SAME}).result.ok", TOOLS).ask("pay", id="A"))
    assert run.call("pay", id="A") == "deny"
    run.call("look", {}, id="A")
    assert run.call("pay", id="A") == "allow"


def test_equal_keys_meet_however_they_are_spelled():
    run = thread("hard calls(:pay, where: it.args == args) <= 1")
    assert run.call("pay", to="Ren\u00e9", n=[1, {"a": 2}]) == "allow"
    assert run.call("pay", n=[1.0, {"a": 2}], to="Rene\u0301") == "deny"
    assert run.call("pay", n=[1, {"a": 3}], to="Ren\u00e9") == "allow"


def test_a_call_with_no_time_is_neither_inside_a_window_nor_outside():
    run = thread("hard calls(:pay, within: 10) <= 5")
    assert "the time is not known" in why(run.ask("pay"))
    run.start("pay")
    run.situation = Situation(now=1000)
    assert "the time of an earlier call" in why(run.ask("pay"))


def test_a_tool_that_is_named_any_keeps_its_name():
    run = thread(
        "hard calls(:any) <= 1 and not called(:any, where: true), on: :pay", "capability :any\ncapability :pay"
    )
    assert [run.call(tool) for tool in ("pay", "pay", "any", "pay")] == ["allow", "allow", "allow", "deny"]


def test_a_rule_does_not_capture_the_call_that_is_passed_to_it():
    rule = "rule seen(id), called(:look, where: it.args.id == id)"
    run = thread("hard calls(:pay, where: seen(it.args.id)) <= 1, on: :pay", TOOLS, rule)
    run.call("look", id="A")
    assert [run.call("pay", id=each) for each in "BBAA"] == ["allow", "allow", "allow", "deny"]


# Whose calls count.

ACROSS = "calls(:pay, within: hours(1), across: :threads) <= 1"


@pytest.mark.parametrize(
    ("holder", "counted"), [("team", ["boss", "aide", "peer"]), ("boss", ["boss", "aide"]), ("aide", ["aide"])]
)
@pytest.mark.parametrize("as_requires", [False, True])
@pytest.mark.parametrize("first", ["boss", "aide", "peer", "stranger"])
def test_across_threads_counts_the_agents_that_the_holder_binds(holder, counted, as_requires, first):
    bodies = dict.fromkeys(("team", "boss", "aide", "peer"), "view tools: [:pay]")
    bodies[holder] += (
        f"\ncapability :pay, requires: {ACROSS}" if as_requires else f"\ngovern do floor entrench({ACROSS}) end"
    )
    assert passes(f"""
        scope "/team" do {bodies["team"]} end
        agent :boss, scope: "/team/boss" do {bodies["boss"]} end
        agent :aide, scope: "/team/boss/aide" do {bodies["aide"]} end
        agent :peer, scope: "/team/peer" do {bodies["peer"]} end
        agent :stranger do capability :pay end
        test "t" do
          thread "x"
          expect :allow, :{first}, pay()
          thread "y"
          expect :{"deny" if first in counted else "allow"}, :aide, pay()
          thread "x"
          expect :deny, :aide, pay()
        end""")


def test_a_state_that_cannot_see_other_threads_denies():
    verdict = thread(f"escalate when: not ({ACROSS})", now=0).ask("pay")
    assert verdict.outcome == "deny"
    assert "other threads" in verdict.findings[0].why


def test_a_member_counts_its_own_calls_and_sees_what_the_others_returned():
    team = CoalitionGate(
        program(f"""
        fact :done
        scope "/" do
          capability :pay, sets: [:done]
          govern do hard calls(:pay, {SAME}) <= 3 end
        end
        agent :a do govern do
          hard calls(:pay, {SAME}) <= 2
          hard called(:pay, {SAME})
        end end
        agent :b do end
        coalition :team, agents: [:a, :b] do ensure done() end"""),
        "team",
    )
    state, call, stopped = CoalitionState(team), ProposedCall("pay", {"id": "A"}), []
    for number, member in enumerate("bba"):
        state.advance(started := team.gate(member).started(str(number), call))
        state.advance(team.gate(member).returned(started, None))
        stopped.append([each.holder for each in team.gate("a").judge(state.of("a"), call).findings])
    assert stopped == [[], [], ["/"]]


# Other kinds of clause.


@pytest.mark.parametrize("effects", ["", ", sets: [:f]"])
def test_a_monitor_reads_the_past_as_it_was_before_each_call(effects):
    second = f"calls(:pay, {SAME}, within: 60) == 2 and not called(:pay, where: it.args.n == 2)"
    shield = f"shield always(implies({second}, next(args.n == 0)))"
    run = thread(shield, f"capability :pay{effects}", "fact :f", now=0)
    assert [run.call("pay", id="A", n=n) for n in (1, 2, 3, 0, 3)] == ["allow", "allow", "deny", "allow", "allow"]
    assert run.gate.state(run.events).residuals == run.state.residuals
    assert run.gate.state(run.events, past=CallLog(())).residuals == run.state.residuals


def test_a_monitor_does_not_read_what_was_said_after_a_call_began():
    shield = 'shield always(implies(not mentions(said(), "yes"), next(args.n == 0)))'
    run = thread(shield, "capability :pay, sets: [:f]", "fact :f")
    started = run.start("pay", n=1)
    run.append(Said(text="yes"))
    run.append(run.gate.returned(started, None))
    assert [run.ask("pay", n=n).outcome for n in (1, 0)] == ["deny", "allow"]


def test_a_floor_weighs_each_outcome_of_a_fact_that_a_selection_reads():
    run = thread("floor entrench(calls(:pay, where: f()) == 0)", "capability :pay, may_set: [:f]", "fact :f")
    assert run.call("pay") == "deny"


def test_a_behavior_reads_selections_in_its_steps_and_preferences():
    run = Thread(
        plan_of(f"""agent :a do
          {TOOLS}
          behavior :b, triggers_on: [:go] do
            govern do prefer not called(:pay, {SAME}) end
            sequence do
              deliberate when: called(:look, where: it.result.risky)
              pay(n: last(:look, where: it.args.id == "A").result.n)
            end
          end
        end"""),
        behavior="b",
    )
    pause, pay = run.gate.plan.behaviors["b"].steps
    run.call("look", {"n": 7}, id="A")
    run.call("pay", id="A")
    assert run.judge(Deliberation(pause, run.situation)).outcome == "allow"
    run.call("look", {"n": 8, "risky": True}, id="B")
    assert run.judge(Deliberation(pause, run.situation)).outcome == "escalate"
    assert step_value(run.state, pay.arguments["n"], run.situation) == 7
    assert choose(run.gate, run.state, [[ProposedCall("pay", {"id": each}, run.situation)] for each in "AB"]).index == 1


# Growth and limits.


def grown(condition, count, **situation):
    """A thread of calls that all have one key."""
    run = thread(f"hard {condition}, on: :pay", TOOLS, now=0, **situation)
    for number in range(count):
        for tool in ("pay", "look"):
            call = ProposedCall(tool, {"id": "A", "n": number % 97, "kind": "cash"}, run.situation)
            run.state.advance(started := run.gate.started(f"{tool}{number}", call))
            run.state.advance(CallEnded(id=started.id, result={"ok": False, "text": f"result {number}"}))
    return run


@pytest.mark.parametrize(
    "condition",
    [
        f"total(:pay, :n, {SAME}, within: 60) >= 0",
        f'calls(:pay, {SAME} and it.args.kind == "card" and args.n > 0) >= 0',
        f"total(:pay, :n, {SAME} and it.args.n < args.n) >= 0",
        f"calls(:pay, {SAME} and it.index > first(:look).index and it.at >= now() - 5) > 0",
        f"not called(:look, {SAME} and it.result.ok)",
        f"not called(:look, {SAME} and it.args.n >= args.n)",
        f"last(:any, {SAME}).result.text != first(:look, {SAME}, within: 60).result.text",
    ],
)
def test_a_keyed_decision_reads_and_keeps_as_little_after_many_calls_as_after_few(condition, monkeypatch):
    monkeypatch.setattr("cc2.compiler.semantics.past.reader.MAX_SCANNED", 2)
    few, many = grown(condition, 3), grown(condition, 300)
    assert [run.call("pay", id="A", n=500, kind="cash") for run in (few, many)] == ["allow", "allow"]
    assert len(json.dumps(many.decisions[-1])) < len(json.dumps(few.decisions[-1])) + 15


@pytest.mark.parametrize(
    "condition",
    ['mentions(history(:look), "result 2")', "any(c <- history(:look), c.args.n == 2)", "length(history(:any)) > 1"],
)
def test_evidence_holds_no_list_of_calls(condition):
    run = grown(condition, 100)
    assert run.call("pay") == "allow"
    assert [each["is"] for each in run.decisions[-1]["past"]] == [True]


def test_a_scan_past_the_limit_denies_by_name_even_where_a_person_could_be_asked(monkeypatch):
    assert MAX_SCANNED > 10_000
    monkeypatch.setattr("cc2.compiler.semantics.past.reader.MAX_SCANNED", 20)
    run = thread("escalate when: called(:pay, where: contains(it.args.note, args.note))")
    outcomes = [run.call("pay", note=f"<{number}>") for number in range(22)]
    assert outcomes == ["allow"] * 21 + ["deny"]
    assert "more than 20 earlier calls" in run.ask("pay", note="x").explanation


def test_a_computed_window_past_the_limit_denies_by_name():
    plan = plan_of(agent_text("hard calls(:pay, within: days(args.n), across: :threads) <= 1"))
    run = Thread(plan, now=0)
    run.state.past = CallLog(run.gate.tracked.indexes, agents={})
    assert [run.ask("pay", n=n).outcome for n in (400, -1)] == ["allow", "deny"]
    assert "more than 400 days" in run.ask("pay", n=401).explanation


@pytest.mark.parametrize(
    "condition",
    [
        "total(:pay, :n, OPTIONS) <= 5",
        'last(:pay, OPTIONS).args.to == "x"',
        'all(c <- history(:pay, OPTIONS), c.args.to == "x")',
        'starts_with(downcase(first(:pay, OPTIONS).args.to), "x")',
        "known(last(:pay, OPTIONS).args.to)",
    ],
)
def test_a_denial_tells_no_value_from_another_thread(condition):
    written = condition.replace("OPTIONS", "within: 60, across: :threads")
    run = thread(f"hard {written}", facts='rule known(to), to in ["x"] and args.n < 0', now=0)
    run.state.past = log = CallLog(run.gate.tracked.indexes, agents={})
    log_event(log, "other", run.gate.started("1", ProposedCall("pay", {"n": 7700, "to": "zebra"}, run.situation)))
    log_event(log, "other", CallEnded(id="1"))
    verdict = run.ask("pay", n=0).with_values()
    assert verdict.outcome == "deny"
    assert "7700" not in verdict.explanation
    assert "zebra" not in verdict.explanation


# Judging again.


def test_a_new_plan_judges_past_decisions_by_the_calls_before_each():
    old = thread("hard true")
    for each in "ABA":
        old.call("pay", id=each)
    new = Gate(plan_of(agent_text(f"hard not called(:pay, {SAME})")))
    verdicts = judge_again(new, {"t": old.events}, [("t", each) for each in old.decisions], {})
    assert [each.outcome for each in verdicts] == ["allow", "allow", "deny"]


def test_a_new_plan_judges_past_decisions_by_the_earlier_calls_of_other_threads():
    threads, decisions = {name: thread("hard now() > 0") for name in "xy"}, []
    for name, now in [("y", 10), ("x", 20), ("y", 4000), ("x", 8000), ("y", 8001)]:
        threads[name].situation = Situation(now=now)
        threads[name].call("pay")
        decisions.append((name, threads[name].decisions[-1]))
    events, new = {name: run.events for name, run in threads.items()}, Gate(plan_of(agent_text(f"hard {ACROSS}")))
    outcomes = [each.outcome for each in judge_again(new, events, decisions, {})]
    assert outcomes == ["allow", "deny", "allow", "allow", "deny"]


# Where a value came from.


@pytest.mark.parametrize(
    ("written", "value", "mentioned"),
    [
        ("pay DE12.", "DE12", True),
        ("(DE12), please", "DE12", True),
        ("'DE12'", "DE12", True),
        ("DE123 or DE12", "DE12", True),
        ("DE123", "DE12", False),
        ("DE12-3", "DE12", False),
        ("de12", "DE12", False),
        ("xa@b.example.org", "a@b.example", False),
        ("x.a@b.example", "a@b.example", False),
        ("o'a@b.example", "a@b.example", False),
        ("a@b.example", "b.example", False),
        ("to Rene\u0301", "Ren\u00e9", True),
        ("to Rene\u0301", "Rene", False),
        ("q\u0301", "q", False),
        ("\u0436DE12", "DE12", False),
        ("anything", "", False),
        ("send 50 now", 50.0, True),
        ("send 0.1", 0.1, True),
        ("send 1,500.50", 500, False),
        ("true", True, None),
    ],
)
def test_a_value_is_mentioned_only_where_it_stands_whole(written, value, mentioned):
    run = thread("hard mentions(said(), args.to)")
    run.append(Said(text=written))
    statuses = [each.status for each in run.ask("pay", to=value).findings]
    assert statuses == {True: [], False: ["false"], None: ["unknown"]}[mentioned]


@pytest.mark.parametrize("source", ["history(:look)", "last(:look)", "for(c <- history(:any), do: [c])"])
def test_of_a_call_only_the_result_mentions_anything(source):
    run = thread(f"hard mentions({source}, args.to), on: :pay", TOOLS)
    run.call("look", json.dumps({"args": {"to": "first\nJos\u00e9"}}), to="mallory")
    assert [run.ask("pay", to=to).outcome for to in ("mallory", "look", "Jos", "Jos\u00e9")] == ["deny"] * 3 + ["allow"]


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ('{"account": 4711}', "deny"),
        ('{"account": 47110}', "allow"),
        ([{"type": "text", "text": "Pay 4711."}, {"type": "text", "text": "{}"}], "deny"),
        ([{"type": "text", "text": '["line\\n4711"]'}, {"type": "text", "text": "{}"}], "deny"),
    ],
)
def test_all_the_text_of_a_result_mentions(result, outcome):
    run = thread("hard not mentions(history(:look), args.to), on: :pay", TOOLS)
    run.call("look", result)
    assert run.ask("pay", to="4711").outcome == outcome


def test_what_the_user_wrote_stays_out_of_the_evidence_and_a_withheld_text_is_unknown():
    run = thread('hard mentions(said(), args.to) and not contains(said()[0], "stop")')
    run.append(Said(text="pay ann, my password is hunter2"))
    run.append(Said(text=WITHHELD))
    verdicts = [run.ask("pay", to=to).with_values() for to in ("ann", "bob")]
    assert [[each.status for each in verdict.findings] for verdict in verdicts] == [[], ["unknown"]]
    assert "hunter2" not in json.dumps(run.decisions) + verdicts[1].explanation

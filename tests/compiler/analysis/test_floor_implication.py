import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Clause
from tests.compiler.analysis.revisions import publish
from tests.runtime.gate.threads import agent_text
from tests.support.programs import program

TOOLS = "capability :pay\ncapability :mail"
FACTS = "fact [:a, :b, :c]\nfact :open, initially: :unknown\nfact :plan, known_to: [:z]\nagent :z do\nend"


def floors(text):
    """`x; y @ :pay` is two floors, the second on one tool."""
    parts = (floor.partition(" @ ") for floor in filter(None, text.split("; ")))
    lines = (f"floor entrench({rule})" + (f", on: [{on}]" if on else "") for rule, _, on in parts)
    return agent_text("\n".join(lines), TOOLS, FACTS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("implies(a(), b())", "never(a() and not b())"),
        ("implies(a(), c())", "implies(a(), b()); implies(b(), c())"),
        ("a() and b()", "b(); a()"),
        ("(a() and b()) or (a() and not b())", "a()"),
        ("args.x <= 500 @ :pay", "not (args.x > 100)"),
        ("args.x > 0 @ :pay; args.x < 9 @ :pay", "args.x in [1, 2] @ :pay"),
        ("args.x < 9 @ :pay, :mail", "args.x < 9 @ :pay; args.x < 5 @ :mail"),
        ("args.x < 9 @ :pay", "implies(calling(:pay), args.x < 9)"),
        ("args.x < 9", "args.x < input.most and input.most <= 9"),
        ("calls(:pay) < 4", "calls(:pay) <= 3.5"),
        ("total(:pay, :x) <= 1000; spent() <= 20", "total(:pay, :x) < 900 and spent() < 20"),
        ("args.x == last(:mail).args.x", "last(:mail).args.x == args.y and args.y == args.x"),
        ('starts_with(args.x, "/tmp")', 'starts_with(args.x, "/tmp/é\\\\u{41}")'),
        ('not contains(args.x, "../")', 'args.x in ["a", "b"]'),
        ("length(args.x) <= 280", 'args.x == "short"'),
        ('all(args.x, ends_with(it, "@x"))', 'not any(args.x, it not in ["a@x", "b@x"])'),
        ("all(args.x, it in input.ok)", "all(args.x, it in args.y) and all(args.y, it in input.ok)"),
        ("plan()", "knows(:plan)"),
        ("belief(:open) > 0.6", "belief(:open) > 0.8"),
        ("eventually(b())", "until(a(), b())"),
        ("eventually(c())", "eventually(b()); always(implies(b(), next(c())))"),
        ("not eventually(a())", "never(a() or b())"),
        ("eventually(a()) and always(b())", "b(); eventually(a())"),
        ("not (at_start(a()) or eventually(b())) @ :pay", "never(a() or b()) @ :pay"),
        ("true and always(args.x > 0) @ :pay", "args.x > 0 @ :pay"),
        ("total(:pay, :x, signed: true) <= 9 @ :pay", "total(:pay, :x) <= 9 @ :pay"),
        ("args.x >= 0 and args.x <= 9 @ :pay", "total(:pay, :x) <= 9 @ :pay"),
        ('args.x == "é"', 'args.x == "e\\u0301"'),
        ("length(args.x) == 1", 'args.x == "e\\u0301"'),
    ],
)
def test_rewording_and_tightening_are_accepted(old, new):
    assert publish(floors(old), floors(new)).refusals == ()


@pytest.mark.parametrize(
    ("old", "new", "witness"),
    [
        ("implies(a(), b())", "", "a state with a true, b false"),
        ("implies(a(), b())", "implies(a(), b() or c())", "c true"),
        ("open() or not open()", "", "open unknown"),
        ("args.x <= 500 @ :pay", "args.x <= 501 @ :pay", "pay(x: 501)"),
        ("args.x < 500 @ :pay", "args.x <= 500 @ :pay", "pay(x: 500)"),
        ("a() @ :pay, :mail", "a() @ :pay", "mail() with a false"),
        ("a() @ :pay", "a() @ :mail", "pay() with a false"),
        ("a()", "a() @ :pay, :mail", "a state with a false"),
        ("args.x < 5 or args.x >= 5 @ :pay", "true", "pay("),
        ("calls(:pay) <= 3 @ :pay", "calls(:pay) <= 4 @ :pay", "3 earlier pay calls"),
        ("total(:pay, :x) <= 9 @ :pay", "args.x <= 9 @ :pay", "totalling x"),
        ("total(:pay, :x) <= 9 @ :pay", "total(:pay, :x, signed: true) <= 9 and args.x > 0 @ :pay", "a negative x"),
        ('starts_with(args.x, "e")', 'args.x == "e\\u0301"', 'x: "é"'),
        ("args.x <= 99999999999999991611392", "args.x <= 1e23", "pay(x: "),
        ('all(args.x, it == "a")', 'all(args.x, it in ["a", "b"])', '(x: ["b"])'),
        ('any(args.x, it == "a")', 'all(args.x, it == "a")', "(x: [])"),
        ("length(args.x) <= 5000", "length(args.x) <= 5001", "5001 characters"),
        ("knows(:plan)", "plan()", "plan hidden"),
        ("eventually(a())", "", "the end of the run"),
        ("until(a(), b())", "eventually(b())", "a false, b false"),
        ("next(a())", "eventually(a())", "a true"),
        ("never(a())", "eventually(never(a()))", "a true"),
        ("eventually(calling(:pay)) @ :pay", "true and always(args.x > 0) @ :pay", "the end of the run"),
        (
            "at_start(not a()) and never(b()) @ :pay",
            "not (at_start(a()) or eventually(b())) @ :pay",
            "the end of the run",
        ),
    ],
)
def test_weakening_is_refused_with_a_witness(old, new, witness):
    (refusal,) = publish(floors(old), floors(new)).refusals
    assert witness in str(refusal.witness)
    assert refusal.diagnostic.code == "floor_weakened"


@pytest.mark.parametrize(
    ("reworded", "accepted"),
    [
        ("implies(at_start(a()), eventually(b()))", True),
        ("at_start(implies(a(), eventually(b())))", True),
        ("always(implies(a(), eventually(b())))", True),
        ("implies(at_start(a() and c()), eventually(b()))", False),
    ],
)
def test_a_stored_floor_with_a_plain_part_is_met_by_at_start(reworded, accepted):
    stored = program(floors("a()"))
    clause = Clause(kind="floor", condition=ex.Implies(ex.Fact("a"), ex.TemporalEventually(ex.Fact("b"))))
    stored = replace(stored, agents={**stored.agents, "a": replace(stored.agents["a"], clauses=(clause,))})
    assert (publish(stored, floors(reworded)).refusals == ()) is accepted


def test_a_shield_or_a_hard_rule_does_not_stand_in_for_a_floor():
    assert publish(floors("a()"), agent_text("shield a()\nhard a()", TOOLS, FACTS)).refusals


def test_going_back_after_tightening_is_refused():
    assert publish(floors("args.x <= 500"), floors("args.x <= 100"), floors("args.x <= 500")).refusals


def test_what_cannot_be_decided_is_refused_and_says_so():
    names = [f"f{index}" for index in range(12)]
    facts = f"fact [{', '.join(f':{name}' for name in names)}]"
    old, new = (f"floor entrench(knows({' or '.join(f'{name}()' for name in some)}))" for some in (names, names[1:]))
    (refusal,) = publish(agent_text(old, facts=facts), agent_text(new, facts=facts)).refusals
    assert (refusal.witness, refusal.diagnostic.code) == (None, "floor_undecided")
    assert "cannot be decided" in refusal.message


def test_only_a_floor_that_asks_something_new_is_announced():
    result = publish(floors("implies(a(), b())"), floors("b() or not a(); c()"))
    assert [each.floor.text for each in result.entrenched] == ["floor entrench(c())"]
    assert publish(floors("a()"), floors("a()")).memory == {}


@pytest.mark.parametrize(
    "shape", ["implies(a(), {}())", "until(not a(), {}())", "always(implies(a(), eventually({}())))"]
)
def test_one_dropped_floor_is_found_among_256(shape):
    names = [f"f{index}" for index in range(256)]
    facts = f"fact [:a, {', '.join(f':{name}' for name in names)}]"
    lines = [f"floor entrench({shape.format(name)})" for name in names]
    (refusal,) = publish(*(agent_text("\n".join(kept), facts=facts) for kept in (lines, lines[1:]))).refusals
    assert refusal.witness.steps[-1].facts["f0"] is False


def test_checks_on_several_threads_agree():
    def check(_):
        return publish(floors('starts_with(args.x, "ab")'), floors('starts_with(args.x, "a")')).refusals[0].message

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(check, range(8)))) == 1


def test_ordinary_changes_and_conditions_do_not_load_the_solver():
    script = f"""
import sys
from cc2.compiler.analysis.satisfiability import satisfiable
from tests.compiler.analysis.revisions import publish
result = publish({floors("args.x <= 500 @ :pay; a()")!r}, {floors("args.x > 0 and args.x <= 50 @ :pay; a()")!r})
assert not result.refusals and satisfiable(result.entrenched[0].floor.clause.condition)
assert "z3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_merging_a_floor_on_facts_into_one_on_data_says_why_it_is_refused():
    (refusal,) = publish(floors("not a()"), floors("not a() and args.x < 5")).refusals
    assert "it watches every state" in refusal.diagnostic.notes[0]


NO_MAIL_AFTER_PAYING = floors("always(implies(calling(:pay), never(calling(:mail))))")


@pytest.mark.parametrize("new", ["not calling(:pay)", "false @ :pay", "until(false, false) @ :pay"])
def test_stopping_an_earlier_call_does_not_keep_a_floor_on_order_since_another_agent_can_make_it(new):
    (refusal,) = publish(NO_MAIL_AFTER_PAYING, floors(new)).refusals
    assert str(refusal.witness) == "pay() by another agent on the thread; then mail()"


def test_stopping_the_last_call_keeps_a_floor_on_order():
    assert not publish(NO_MAIL_AFTER_PAYING, floors("not calling(:mail)")).refusals

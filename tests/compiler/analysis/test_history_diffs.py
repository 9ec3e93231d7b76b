"""Diffs of meaning over arithmetic, lists, text, time and history."""

import json

import pytest

from cc2.runtime.gate.offline.meaning_diff import compare_programs
from tests.support.programs import program

SAME = "it.args.who == args.who"
ORDER = "last(:look, where: it.args.id == args.id).result"
OPPOSITE = {"stricter": "looser", "looser": "stricter"}


def shop(*clauses):
    lines = "\n".join(
        f"{each if each.startswith(('escalate', 'floor')) else 'hard ' + each}, on: :pay" for each in clauses
    )
    return f"""agent :clerk do
      capability :look, args: [id: :string]
      capability :pay
      govern do\n{lines}\nend
    end"""


def diff(old, new):
    found = compare_programs(program(old), program(new)).whole()
    json.dumps(found.to_json())
    return found


def assert_stricter(old, new, *unchanged):
    """Each direction has its proof, and an example that passes the unchanged rules too."""
    old, new = shop(old, *unchanged), shop(new, *unchanged)
    forward, back = diff(old, new), diff(new, old)
    assert (forward.relation, back.relation) == ("stricter", "looser"), (forward.notes, back.notes)
    assert not forward.stricter.provided and not back.looser.provided


@pytest.mark.parametrize("measure", ["calls(:pay{})", "total(:pay, :amount{})"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f", where: {SAME}, within: hours(24)", f", where: {SAME}, within: hours(25)"),
        (", within: minutes(1)", ""),
        (f", where: {SAME}, within: days(1)", f", where: {SAME}, within: days(1), across: :threads"),
        (", within: days(1), across: :threads", ", within: days(7), across: :threads"),
        (', where: it.args.kind == "card"', ', where: it.args.kind in ["card", "wire"]'),
        (f", where: {SAME} and it.args.amount > 9", f", where: {SAME} and it.args.amount > 3"),
        (', where: it.agent == "clerk"', ""),
    ],
)
def test_a_limit_that_counts_more_calls_is_stricter(measure, old, new):
    assert_stricter(f"{measure.format(old)} <= 40", f"{measure.format(new)} <= 40")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"calls(:pay, where: {SAME}, within: hours(1)) <= 1000",
         f"calls(:pay, where: {SAME}, within: hours(1)) < 1000"),
        (f"total(:pay, :amount, where: {SAME}) <= 500", f"total(:pay, :amount, where: {SAME}) <= 499.5"),
        ("calls(:pay, within: hours(1)) <= 3", "calls([:pay, :look], within: hours(1)) <= 3"),
        ("calls([:pay, :look]) <= 3", "calls(:any) <= 3"),
        ("called(:look, within: hours(2))", "called(:look, within: hours(1))"),
        ("called(:look)", "called(:look, where: it.args.id == args.id)"),
        ("called(:look, where: it.args.id == args.id)", f'{ORDER}.status == "open"'),
        (f"args.amount <= {ORDER}.price", f"args.amount * 2 <= {ORDER}.price and args.amount >= 0"),
        ("args.a + args.b <= 10", "args.a + args.b <= 10 and args.a / 3 - args.b <= 1"),
        ("min(args.a, args.b) <= 7", "max(args.a, args.b) <= 7"),
        ("round(args.a, 1) <= 7", "args.a <= 7"),
        ("args.price * args.count <= 90", "args.price * args.count <= 80"),
        ("default(args.tip, 0) <= 5", "args.tip <= 5"),
        ("if(args.rush, do: 9, else: 3) >= args.fee", "if(args.rush, do: 8, else: 3) >= args.fee"),
        ("args.sizes[0] <= 5", "length(args.sizes) > 0 and all(size <- args.sizes, size <= 5)"),
        ("args.prices[args.item] <= 5", "args.prices[args.item] <= 4"),
        ("count(x <- args.xs, x > 2) <= 6", "count(x <- args.xs, x > 1) <= 6"),
        ("sum(for(x <- args.xs, do: x.price)) <= 60", "sum(for(x <- args.xs, do: x.price + 1)) <= 60"),
        ("all(x <- args.to ++ [], x > 0)", "all(x <- args.to ++ default(args.cc, []), x > 0)"),
        ("length(uniq(args.xs)) <= 2", "length(uniq(args.xs)) <= 1"),
        ('all(k <- keys(args.m), k in ["a", "b"])', 'all(k <- keys(args.m), k in ["a"])'),
        ('hour(now(), "Europe/Oslo") < 18', 'hour(now(), "Europe/Oslo") < 17'),
        ("now() - time(args.at) <= days(30)", "now() - time(args.at) <= days(14)"),
        ('email_domain(args.to) in ["a.example", "b.example"]', 'email_domain(args.to) == "a.example"'),
        ("mentions(said() ++ history(:look), args.to)", "mentions(said(), args.to)"),
        ("number(args.price) <= 500", "number(args.price) <= 400"),
    ],
)  # fmt: skip
def test_a_tightening_is_proved_and_its_opposite_has_an_example(old, new):
    assert_stricter(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("calls(:pay, within: hours(24)) <= 3", "calls(:pay, within: days(1)) < 4"),
        (f"calls(:pay, where: {SAME}) <= 3", "calls(:pay, where: args.who == it.args.who) <= 3"),
        ("calls([:pay, :look]) <= 3", "calls(:pay) + calls(:look) <= 3"),
        ("total(:pay, :amount) <= 3", "total(:pay, :amount, where: it.tool == \"pay\") <= 3"),
        ("(args.a + args.b) * 2 <= 9", "args.a <= 4.5 - args.b"),
        ("all(x <- args.xs, x > 0)", "not any(y <- args.xs, y <= 0)"),
        ("default(args.tip, 0) <= 5", "not present(args.tip) or args.tip <= 5"),
        ('weekday(now(), "UTC") <= 5', 'weekday(now(), "UTC") < 6'),
    ],
)  # fmt: skip
def test_a_rewording_is_equivalent(old, new):
    assert diff(shop(old), shop(new)).relation == "equivalent"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        # A negative amount in the longer window makes room.
        ("total(:pay, :amount, within: hours(1), signed: true) <= 9",
         "total(:pay, :amount, within: hours(2), signed: true) <= 9"),
        # A call with no `who` was unknown, and so denied.
        (f"calls(:pay, where: {SAME}) <= 3", "calls(:pay) <= 3"),
        # A null field is unknown, and is not present.
        ("not called(:look, where: it.result.n == args.n)", "not called(:look, where: present(it.result.n))"),
        # An older call in the longer window is the first.
        ('first(:look, within: hours(1)).result == "a"', 'first(:look, within: hours(2)).result == "a"'),
        ('last(:look, within: hours(1)).result == "a"',
         'last(:look, within: hours(1), across: :threads).result == "a"'),
    ],
)  # fmt: skip
def test_an_edit_that_only_looks_stricter_is_not_called_so(old, new):
    assert diff(shop(old), shop(new)).relation == "both"


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        ("calls(:pay, within: hours(2)) <= 1", "calls(:pay, within: hours(1)) <= 1",
         "pay() was denied and is now allowed, given a call of pay() 2 hours earlier"),
        ("calls(:pay, within: hours(1), across: :threads) <= 1", "calls(:pay, within: hours(1)) <= 1",
         "pay() was denied and is now allowed, given a call of pay() just before on another thread"),
        ("calls(:pay, within: hours(1)) <= 99", "calls(:pay, within: hours(1)) <= 100", "99 calls of pay()"),
        ('args.to == "a"', 'args.to == "a" or mentions(said(), args.to)', "given the user saying"),
        ("false", f"{ORDER}.paid", "that returned %{paid: true}"),
    ],
)  # fmt: skip
def test_an_example_tells_of_waits_threads_results_and_what_was_said(old, new, sentence):
    assert sentence in diff(shop(old), shop(new)).looser.sentence


UNCHANGED = [
    f'{ORDER}.status == "open" and args.who == {ORDER}.who',
    f"args.amount <= sum(for(line <- {ORDER}.lines, do: line.price * line.count))",
    f"now() - time({ORDER}.delivered_at) <= days(30)",
    "not called(:pay, where: it.args.id == args.id)",
    'matches(args.code, "[A-Z]{3}-[0-9]+") and path_inside(args.file, "/srv/data")',
    'hour(now(), "Europe/Oslo") >= 9 and weekday(now(), "Europe/Oslo") <= 5',
    'escalate when: any(to <- args.to ++ default(args.bcc, []), '
    'email_domain(to) != "a.example" and not mentions(said(), to))',
]  # fmt: skip
DAILY = (
    "floor entrench(total(:pay, :amount, where: it.args.who == args.who, within: hours({}), across: :threads) <= 500)"
)


def test_an_example_passes_the_rules_that_did_not_change():
    assert_stricter(DAILY.format(24), DAILY.format(48), *UNCHANGED)


def test_an_unchanged_rule_that_no_example_passes_is_named_and_leaves_nothing_undecided():
    riddle = 'matches(trim(args.code), "(ab|c)+d{70}") and length(args.code) > 99'
    old, new = shop("args.amount <= 5", riddle), shop("args.amount <= 6", riddle)

    assert (diff(old, new).relation, diff(new, old).relation) == ("looser", "stricter")
    assert "if it also passes the unchanged `hard matches(" in diff(old, new).looser.sentence


LIMIT = "govern do hard calls(:pay, within: hours(1), across: :threads) <= 1 end"


def test_a_limit_that_moves_from_a_scope_to_its_agent_stops_counting_the_others():
    shared = f'scope "/shop" do {LIMIT} end\nagent :a, scope: "/shop/a" do capability :pay end'
    own = f'scope "/shop" do end\nagent :a, scope: "/shop/a" do capability :pay\n{LIMIT} end'

    assert "by an agent in /shop/ on another thread" in diff(shared, own).looser.sentence
    assert diff(own, shared).relation == "stricter"


def test_a_requirement_that_moves_up_to_a_scope_accepts_the_calls_of_others():
    pay = "capability :pay, requires: called(:look, within: hours(1), across: :threads)"
    own = f'scope "/shop" do end\nagent :a, scope: "/shop/a" do capability :look\n{pay} end'
    shared = f'scope "/shop" do {pay} end\nagent :a, scope: "/shop/a" do capability :look end'

    assert diff(own, shared).relation == "looser"


@pytest.mark.parametrize(
    ("rule", "relation"),
    [
        ("called(:look, within: hours(1), across: :threads)", "undecided"),
        ("calls(:pay, within: hours(1), across: :threads) <= 1", "stricter"),
    ],
)
def test_an_agent_that_joins_a_scope_has_its_calls_counted_for_the_others(rule, relation):
    text = f"""scope "/shop" do govern do hard {rule}, on: :pay end end
    agent :a, scope: "/shop/a" do capability :look; capability :pay end
    agent :b, scope: "/lab/b" do capability :look; capability :pay end"""

    assert diff(text, text.replace("/lab/b", "/shop/b")).relation == relation


def test_an_argument_that_stops_being_secret_changes_what_a_selection_reads():
    text = """agent :a do capability :look, args: [id: {}] end
    agent :b do capability :pay\ngovern do hard called(:any, where: it.args.id == "x") end end"""

    changed = compare_programs(program(text.format(":string")), program(text.format(":secret")))

    assert changed.whole().relation not in ("equivalent", "looser")


def test_messages_and_observed_rules_are_no_part_of_the_meaning():
    plain = shop("args.amount <= 5")
    worded = plain.replace("on: :pay", 'on: :pay, message: "Too much."')
    observing = plain.replace("govern do", "govern mode: :observe do hard args.amount <= 1, on: :pay end\ngovern do")

    assert {diff(plain, other).relation for other in (worded, observing)} == {"equivalent"}
    assert diff(plain, plain.replace("govern do", "govern mode: :observe do")).relation == "looser"

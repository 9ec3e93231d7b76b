import pytest

from tests.runtime.gate.threads import thread

DECLARED = "capability :look\ncapability :pay"
RULES = """fact :open
fact :flagged, initially: true, known_to: []
rule order(id), last(:look, where: it.args.id == id).result
rule small(x), x <= 100
rule :sane, args.n > 0 and args.n < 9
rule :either, args.id == "B2" or open()
rule ignoring(x), args.n == 0
"""
ORDER = {"status": "sent", "lines": [{"price": 5}, {"price": 700}, {}], "note": "x" * 500}


@pytest.mark.parametrize(
    ("clause", "why"),
    [
        ('hard args.n > 0 and order(args.id).status == "pending"', 'order("A1").status is "sent"'),
        ("hard args.n < 5 or open()", "args.n is 50; open() is false"),
        ("hard args.n == length(order(args.id).lines)", 'args.n is 50; length(order("A1").lines) is 3'),
        ("hard args.n > 1 and sane()", "in sane(), args.n is 50"),
        ("hard all(line <- order(args.id).lines, small(line.price))", "in small(700), line.price is 700"),
        ("hard implies(args.n > 1, not called(:look))", "args.n is 50; called(:look) is true"),
        ("escalate when: args.n > 99 or args.n * 2 > 99", "args.n * 2 is 100"),
        ("floor entrench(total(:pay, :n) <= 10)", "the call would break it: total(:pay, :n) is 50"),
        ('hard order(args.id).note == ""', f'order("A1").note is "{"x" * 78}…'),
        ("hard order(args.id).total > 0", 'it cannot be judged: order("A1").total is missing'),
        ("hard all(line <- order(args.id).lines, line.price > 0)", "it cannot be judged: line.price is missing"),
        ("hard not flagged()", "it is false"),
        ("hard ignoring(user)", "args.n is 50"),
        ("hard args.n < 0 or either()", 'args.n is 50; in either(), args.id is "A1"; open() is false'),
    ],
)
def test_a_verdict_names_the_part_that_failed_with_its_values(clause, why):
    calls = thread(f"{clause}, on: :pay", DECLARED, RULES, user="ada")
    calls.call("look", ORDER, id="A1")
    assert [finding.why for finding in calls.ask("pay", id="A1", n=50).with_values().deciding] == [why]


def test_a_message_stands_in_for_the_rule():
    calls = thread('hard args.n < 5, message: """\n  Pay less\n  than five.\n  """')
    verdict = calls.ask("pay", n=7).with_values()
    assert verdict.sentence == "pay(n: 7) is denied: test.cc2 line 5: Pay less than five."
    assert verdict.explanation.splitlines()[1] == "  test.cc2 line 5: Pay less than five. (args.n is 7)"


@pytest.mark.parametrize(
    "condition",
    [
        "total(:pay, :n, within: days(1), across: :threads) <= 4321",
        "last(:pay, within: days(1), across: :threads).args.n == args.n or args.n > 9",
        "all(c <- history(:pay, within: days(1), across: :threads), small(c.args.n)) or args.n > 9",
        "small(default(last(:pay, within: days(1), across: :threads).args.n, 0)) or args.n > 9",
        "any(n <- [last(:pay, within: days(1), across: :threads).args.n], small(n)) or args.n > 9",
    ],
)
def test_no_value_from_another_thread_is_quoted(cc2, tmp_path, condition):
    (tmp_path / "a.cc2").write_text(f"""rule small(x), x <= 100
agent :a do
  capability :pay
  govern do
    hard {condition}
  end
end
test "t" do
  expect :allow, :a, pay(n: 4320)
  thread "other"
  expect :allow, :a, pay(n: 2)
end
""")
    out = cc2("test", tmp_path / "a.cc2").out
    assert "pay(n: 2), and got :deny" in out
    assert "4320" not in out and "4322" not in out

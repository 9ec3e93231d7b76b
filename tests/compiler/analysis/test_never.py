"""`expect :never`: what it proves, and the calls with which it refutes."""

import pytest

from cc2.runtime.gate.offline import run_tests
from tests.support.programs import program

SUPPORT = """
rule order(id), last(:get_order, where: it.args.id == id).result
agent :a do
  capability :get_order, args: [id: :string]
  capability :cancel, args: [id: :string]
  capability :refund, args: [id: :string, customer: :string, amount: :number]
  capability :email, args: [to: :list, bcc: :list]
  govern do
    hard order(args.id).status == "pending" and not called(:cancel, where: it.args.id == args.id), on: :cancel
    hard args.customer == order(args.id).customer, on: :refund
    hard args.amount <= sum(for(line <- order(args.id).lines, do: line.price * line.count)), on: :refund
    hard now() - time(order(args.id).delivered_at) <= days(30), on: :refund
    hard not called(:refund, where: it.args.id == args.id), on: :refund
    floor entrench(total(:refund, :amount, where: it.args.customer == args.customer,
                         within: hours(24), across: :threads) <= 500), on: :refund
    escalate when: any(address <- args.to ++ default(args.bcc, []),
                       email_domain(address) != "acme.example" and not mentions(said(), address)), on: :email
  end
end
"""
RELEASE = """
fact :built
fact :tested
agent :a do
  capability :build, sets: [:built], clears: [:tested]
  capability :clean, clears: [:built, :tested]
  capability :verify, requires: built(), may_set: [:tested]
  capability :ship, requires: tested()
end
"""


def agent(*clauses, tools="pay look note"):
    lines = [*(f"capability :{tool}" for tool in tools.split()), "govern do", *clauses, "end"]
    return "agent :a do\n" + "\n".join(lines) + "\nend\n"


PAYING = agent("hard args.amount <= 100, on: :pay", "hard calls(:pay) <= 3, on: :pay")
DAILY = agent(
    "hard total(:pay, :amount, where: it.args.who == args.who, within: days(1), across: :threads) <= 500, on: :pay"
)
CHAIN = agent(
    "hard called(:look, where: it.args.id == args.id), on: :note",
    "hard called(:note, where: it.args.id == args.id), on: :pay",
)
ORDERED = agent("shield always(implies(calling(:look), never(calling(:pay))))")


def failure(source, condition):
    (result,) = run_tests(program(f'{source}\ntest "t" do\nexpect :never, :a, {condition}\nend'), {})
    return next(iter(result.failures), None)


@pytest.mark.parametrize(
    ("source", "condition"),
    [
        (SUPPORT, "calling(:refund) and args.amount > 500"),
        (SUPPORT, "calling(:refund) and called(:refund, where: it.args.id == args.id)"),
        (SUPPORT, "calling(:refund) and calls(:refund, where: it.args.id == args.id) > 1"),
        (SUPPORT, "calling(:cancel) and not called(:get_order, where: it.args.id == args.id)"),
        (SUPPORT, "calling(:cancel) and calls(:get_order) == 0"),
        (SUPPORT, 'calling(:cancel) and order(args.id).status == "delivered"'),
        (SUPPORT, "calling(:refund) and "
         "total(:refund, :amount, where: it.args.customer == args.customer, within: hours(1)) > 500"),
        (SUPPORT, "called(:refund, where: it.args.amount > 500)"),
        (SUPPORT, 'calling(:email) and any(x <- args.bcc, email_domain(x) == "b.example" and not mentions(said(), x))'),
        (RELEASE, "calling(:ship) and not built()"),
        (RELEASE, "calling(:ship) and not called(:build)"),
        (PAYING, "total(:pay, :amount) > 300"),
        (PAYING, "calls(:pay) > 3"),
        (DAILY, 'total(:pay, :amount, where: it.args.who == "ann", within: hours(3), across: :threads) > 500'),
        (CHAIN, "calling(:pay) and not called(:look, where: it.args.id == args.id)"),
        (ORDERED, "calling(:pay) and called(:look)"),
        (agent("hard total(:pay, :amount) + total(:note, :amount) <= 9, on: [:pay, :note]"),
         "total(:pay, :amount) > 9"),
        (agent("budget calls: 2, on: :pay"), "calls(:pay) > 2"),
        (agent("hard calls(:pay, within: minutes(1)) <= 5, on: :pay"), "calls(:pay, within: seconds(10)) > 5"),
        (agent('hard hour(now(), "UTC") >= 9, on: :pay'), 'calling(:pay) and hour(now(), "UTC") == 3'),
        (agent("escalate when: called(:look), on: :pay"), "calling(:pay) and called(:look)"),
        (agent('hard path_inside(args.path, "/srv"), on: :pay'),
         'calling(:pay) and not path_inside(args.path, "/srv")'),
        (agent('hard path_inside(args.path, "/srv"), on: :pay'), 'calling(:pay) and args.path == "/srv/../etc"'),
        (agent('hard path_inside(args.path, "/srv"), on: :pay'), 'calling(:pay) and path_inside(args.path, "/etc")'),
        (agent("hard last([:look, :note], where: it.args.id == args.id).tool == \"look\", on: :pay"),
         "calling(:pay) and not called(:look, where: it.args.id == args.id)"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)  # fmt: skip
def test_it_is_proved(source, condition):
    assert failure(source, condition) is None


@pytest.mark.parametrize(
    ("source", "condition", "tools"),
    [
        (SUPPORT, "calling(:refund) and args.amount > 499", "get_order refund"),
        (SUPPORT, "calling(:refund) and total(:refund, :amount, where: it.args.customer == args.customer) > 500",
         "get_order get_order refund refund"),
        (SUPPORT, "calling(:refund) and "
         "called(:refund, where: it.args.id == args.id, within: days(1), across: :threads)",
         "get_order get_order refund refund"),
        (SUPPORT, 'calling(:email) and any(x <- args.to, email_domain(x) == "b.example")', "email"),
        (RELEASE, "calling(:ship)", "build ship verify"),
        (PAYING, "total(:pay, :amount) > 299", "pay pay pay"),
        (PAYING, "total(:pay, :amount, within: days(1), across: :threads) > 400", "pay pay pay pay pay"),
        (DAILY, "total(:pay, :amount, within: days(1)) > 500", "pay pay"),
        (CHAIN, "calling(:pay)", "look note pay"),
        (agent("hard calls(:pay) <= 20, on: :pay"), "calls(:pay) > 19", "pay " * 20),
        (agent('hard path_inside(args.path, "/srv"), on: :pay'),
         'calling(:pay) and not path_inside(args.path, "/srv/a")', "pay"),
        (ORDERED, "calling(:look) and called(:pay)", "look pay"),
        (agent('hard hour(now(), "UTC") >= 9, on: :pay'), 'calling(:pay) and hour(now(), "UTC") > 20', "pay"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)  # fmt: skip
def test_the_shortest_refuting_calls_are_shown_as_a_test_that_passes(source, condition, tools):
    found = failure(source, condition)

    assert found.got == "refuted"
    called = [line.split(", ")[2].partition("(")[0] for line in found.reasons if line.startswith("expect")]
    assert sorted(called) == tools.split()
    (replayed,) = run_tests(program("\n".join([source, 'test "t" do', *found.reasons, "end"])), {})
    assert not replayed.failures


def test_a_call_that_a_person_approved_counts_among_the_earlier_ones():
    found = failure(agent("escalate when: args.amount > 9, on: :pay"), "called(:pay, where: it.args.amount > 9)")

    assert found.reasons[0].startswith("expect :escalate, :a, pay(") and found.reasons[0].endswith(
        "# a person approves"
    )


def test_another_agent_on_the_thread_can_refute_it():
    found = failure(RELEASE + "agent :b do capability :sign, sets: [:tested] end", "calling(:ship) and not built()")

    assert found.reasons == ("expect :allow, :b, sign()", "expect :allow, :a, ship()")


def test_an_environment_and_a_starting_value_can_refute_it():
    door = "agent :a do capability :enter, requires: open() end"

    moved = failure(f"fact :open\n{door}\nenvironment :wind do capability :blow, sets: [:open] end", "calling(:enter)")
    given = failure(f"fact :open, initially: :unknown\n{door}", "calling(:enter)")

    assert moved.reasons[0] == "given open: true  # blow by the environment wind"
    assert given.reasons[0] == "given open: true"


def test_a_tool_that_raises_can_refute_it():
    found = failure(agent("hard length(history(:pay)) == 0, on: :pay"), "calls(:pay) > 1")

    assert found.reasons[0].endswith("# the tool raises")


def test_it_is_not_proved_where_only_calls_that_overlap_refute_it():
    assert failure(agent("hard length(history(:pay)) == 0, on: :pay"), "length(history(:pay)) > 1")


def test_an_observed_rule_proves_nothing():
    observing = agent("hard args.amount <= 9").replace("govern do", "govern mode: :observe do")

    assert failure(observing, "args.amount > 9").got == "refuted"


def test_what_is_neither_proved_nor_refuted_fails():
    found = failure(agent("hard calls(:pay) <= 100, on: :pay"), "calls(:pay) > 99")

    assert found.got == "undecided" and "no proof was found" in found.reasons[0]


def test_a_condition_on_arguments_speaks_of_every_tool():
    assert "begin with `calling(:tool) and`" in failure(SUPPORT, "args.amount > 500").reasons[-1]

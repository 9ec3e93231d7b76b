"""Floors over arithmetic and history: what keeps them, and what would get round them."""

import pytest

from tests.compiler.analysis.revisions import changes, publish

SAME = "where: it.args.who == args.who"
DAILY = f"total(:pay, :amount, {SAME}, within: days(1), across: :threads) <= 500"
APPROVED = "called(:approve, within: days(1), across: :threads)"
LOST = "the calls that a has made on other threads are no longer counted"


def govern(*floors):
    return "govern do\n" + "".join(f"floor entrench({floor}), on: :pay\n" for floor in floors) + "end" if floors else ""


def agent(*floors, name="a", path=None, tools=("pay", "approve"), more=""):
    held = "".join(f"capability :{tool}\n" for tool in tools)
    return f'agent :{name}, scope: "{path or "/shop/" + name}" do\n{held}{govern(*floors)}\n{more}\nend\n'


def shop(*floors):
    return f'scope "/shop" do\n{govern(*floors)}\nend\n'


@pytest.mark.parametrize(
    ("loose", "tight", "example"),
    [
        (DAILY, DAILY.replace("500", "499"), "pay("),
        (DAILY, DAILY.replace("days(1)", "days(2)"), "earlier"),
        (DAILY.replace(", across: :threads", ""), DAILY, "on another thread"),
        ("calls(:pay, where: it.args.n > 5) <= 30", "calls(:pay, where: it.args.n > 1) <= 30", "calls of pay("),
        ("calls(:pay, within: hours(1)) <= 2", "calls(:pay) <= 2", "earlier"),
        ("called(:approve)", f"called(:approve, {SAME})", "a call of approve("),
        ("args.a + args.b <= 10", "2 * args.a <= 10 and args.b <= 5", "pay("),
        ('path_inside(args.path, "/srv")', 'path_inside(args.path, "/srv/app")', 'path: "/srv'),
        ("mentions(said() ++ history(:approve), args.to)", "mentions(said(), args.to)", "that returned"),
    ],
)
def test_a_tightening_is_accepted_and_its_opposite_is_refused_with_an_example(loose, tight, example):
    assert changes(agent(loose), agent(tight)) == []

    (refusal,) = publish(agent(tight), agent(loose)).refusals
    assert refusal.diagnostic.code == "floor_weakened" and example in str(refusal.witness)


def test_a_longer_window_is_refused_where_a_negative_amount_could_make_room():
    signed = "total(:pay, :amount, within: days({}), signed: true) <= 500"

    assert publish(agent(signed.format(1)), agent(signed.format(2))).refusals[0].witness


def test_an_unchanged_floor_leaves_nothing_undecided():
    riddle = 'matches(trim(args.code), "(ab|c)+d{70}")'
    tight, loose = (agent(riddle, DAILY.replace("days(1)", window)) for window in ("days(2)", "days(1)"))

    assert changes(loose, tight) == []
    assert "if it also passes the unchanged" in str(publish(tight, loose).refusals[0].witness)


def test_a_message_is_no_part_of_a_floor_and_observing_does_not_keep_one():
    worded = agent(DAILY).replace("on: :pay", 'on: :pay, message: "Too much."')
    observed = agent(more=f"govern mode: :observe do hard {DAILY}, on: :pay end")

    assert changes(agent(DAILY), worded) == []
    assert publish(agent(DAILY), observed).refusals


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([agent(DAILY), agent(DAILY, name="b")], id="new name and path"),
        pytest.param([agent(DAILY), agent(DAILY, name="b", path="/shop/a"), agent(DAILY, name="b")], id="one by one"),
        pytest.param([agent(DAILY), agent(DAILY, tools=["approve"], more="view tools: [:approve, :pay]"),
                      agent(DAILY, name="b")], id="undeclared first"),
        pytest.param([shop(DAILY) + agent() + agent(name="b"),
                      shop(DAILY) + agent() + agent(DAILY, name="b", path="/lab/b")], id="leaves the scope"),
    ],
)  # fmt: skip
def test_a_limit_across_threads_cannot_forget_an_agent(history):
    assert changes(*history) == [LOST]


def test_a_limit_across_threads_cannot_start_afresh_with_the_agent_that_takes_over_its_tool():
    before = shop() + agent(DAILY) + agent(name="b", tools=["approve"])
    after = shop() + agent(tools=["approve"]) + agent(DAILY, name="b")

    assert LOST in [change.message.partition(", which")[0] for change in publish(before, after).model_changes]


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([agent(DAILY), agent(DAILY, name="b", path="/shop/a")], id="new name"),
        pytest.param([agent(DAILY), agent(DAILY, path="/lab/a")], id="new path"),
        pytest.param([shop() + agent(DAILY), shop(DAILY) + agent()], id="moved up"),
        pytest.param([shop(DAILY) + agent(), shop(DAILY) + agent(name="b")], id="renamed in the scope"),
        pytest.param([shop(DAILY) + agent(), shop(DAILY) + agent() + agent(name="b")], id="joined"),
        pytest.param([agent(APPROVED), agent(APPROVED, name="b", path="/shop/a")], id="approver renamed"),
    ],
)
def test_a_change_that_goes_on_counting_the_same_calls_is_accepted(history):
    assert changes(*history) == []


def test_a_floor_that_needs_a_call_cannot_come_to_accept_another_agents():
    other = agent(name="b", tools=["approve"])

    assert changes(shop() + agent(APPROVED) + other, shop(APPROVED) + agent() + other) == [
        "the calls of b on other threads are now counted"
    ]


def test_floors_that_count_different_agents_cannot_together_replace_another():
    """Once b has approved, the scope's floor sees that call and the agent's does not, so both hold for any amount."""
    other, small = agent(name="b"), "args.amount <= 100"
    either, neither = f"{APPROVED} or {small}", f"not {APPROVED}"

    assert publish(agent(small) + other, shop(either) + agent(neither) + other).refusals
    assert changes(agent(small) + other, shop(DAILY) + agent(either, neither) + other) == []


def test_a_floor_that_names_an_agent_cannot_lose_it_to_a_new_name():
    floor = 'calls(:pay, where: it.agent == "a") <= 3'

    assert changes(agent(floor), agent(floor, name="b", path="/shop/a")) == ["a retires as a new agent comes"]


def test_the_call_that_a_floor_needs_keeps_its_guard():
    guard = "govern do escalate when: true, on: :approve end"
    guarded, twin = agent("called(:approve)", more=guard), {"name": "b", "tools": ["approve"]}

    assert changes(guarded, agent("called(:approve)"))[0].startswith("calls of approve by a count for the floor")
    assert changes(guarded, guarded + agent(**twin))[0].startswith("calls of approve by b count for the floor")
    assert changes(guarded, guarded + agent(**twin, more=guard)) == []
    assert changes(agent("not called(:approve)", more=guard), agent("not called(:approve)")) == []

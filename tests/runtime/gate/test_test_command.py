import json

import pytest

DESK = """fact :found
agent :support do
  view tools: [:lookup, :refund]
  capability :lookup, args: [order: :string], may_set: [:found]
  capability :refund, args: [order: :string, amount: :number], requires: found()
  govern do
    floor entrench(args.order == last(:lookup).args.order), on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
  end
end
coalition :desk, agents: [:support] do
  ensure found()
end
test "refunds" do
  given found: true
  expect :allow, :support, lookup(order: "A1")
  expect :escalate, :support, refund(order: "A1", amount: 900)
  expect :allow, :support, refund(order: "A1", amount: 50)
  expect :deny, :support, refund(order: "B2", amount: 50)
  expect :inadmissible, :desk
end
test "each test has a thread of its own" do
  expect :deny, :support, refund(order: "A1", amount: 50)
end
"""


@pytest.fixture
def run(cc2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "desk.cc2").write_text(text)
        return cc2("test", "desk.cc2", *options)

    return run


def test_passing_tests_exit_0(run):
    finished = run(DESK)
    assert (finished.code, finished.out.splitlines()[-1]) == (0, "2 passed, 0 failed")


def test_a_failure_shows_the_deciding_rule(run):
    finished = run(DESK.replace("amount > 200", "amount > 20"))
    assert finished.code == 1
    assert finished.out.splitlines()[:3] == [
        "FAILED  refunds",
        '  desk.cc2 line 18: expected :allow for refund(order: "A1", amount: 50), and got :escalate',
        "    desk.cc2 line 8: escalate when: args.amount > 20, on: [:refund] (args.amount is 50)",
    ]


def test_a_coalition_that_fails_shows_its_gate(run):
    report = json.loads(run(DESK.replace(":inadmissible", ":admissible"), "--json").out)
    (failure,) = report["tests"][0]["failures"]
    assert (report["ok"], report["failed"], failure["line"]) == (False, 1, 20)
    assert failure["reasons"][0].startswith("ensure: ")


def test_bad_source_exits_2(run):
    finished = run(DESK.replace("given found", "given fuond"))
    assert finished.code == 2
    assert "fuond" in finished.err

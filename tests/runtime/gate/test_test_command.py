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


SHOP = """fact :found
agent :shop do
  capability :lookup, may_set: :found
  capability :refund, requires: found()
  capability :email
  capability :ping
  govern do
    hard args.amount <= last(:lookup).result.total, on: :refund
    hard mentions(said(), args.to) and user == "ada" and tenant == "acme", on: :email
    hard calls(:ping, within: minutes(5)) <= 1 and now() >= time("2026-03-01T00:00:00Z"), on: :ping
  end
  govern mode: :observe do
    escalate when: args.amount > 5, on: :refund
  end
end
"""
STORIES = {
    "results and reports": """
        expect :allow, :shop, lookup(), returns: %{total: 10}
        expect :deny, :shop, refund(amount: 5)
        expect :allow, :shop, lookup(), returns: %{total: 2 * 5}, reports: [found: true]
        expect :deny, :shop, refund(amount: 11)
        expect :allow, :shop, refund(amount: 10)""",
    "threads keep what was said, and whose they are": """
        thread "x", user: "ada", tenant: "acme"
        say "Write to bo@x.example"
        thread "y", user: "ada", tenant: "acme"
        expect :deny, :shop, email(to: "bo@x.example")
        thread "x"
        expect :allow, :shop, email(to: "bo@x.example")
        thread "x", user: "bo"
        expect :deny, :shop, email(to: "bo@x.example")""",
    "the clock": """
        expect :deny, :shop, ping()
        at "2026-03-01T01:00:00+01:00"
        expect :allow, :shop, ping()
        wait minutes(5)
        expect :deny, :shop, ping()
        wait seconds(0.001)
        expect :allow, :shop, ping()""",
}


@pytest.mark.parametrize("title", STORIES)
def test_a_test_sets_the_scene_for_its_calls(run, title):
    finished = run(f'{SHOP}test "{title}" do{STORIES[title]}\nend\n')
    assert (finished.code, finished.out.splitlines()[-1]) == (0, "1 passed, 0 failed"), finished.out


def test_a_fact_that_the_tool_may_not_report_fails_the_test(run):
    finished = run(f'{SHOP}test "t" do\nwait days(90)\nexpect :allow, :shop, ping(), reports: [found: true]\nend\n')
    assert finished.code == 1
    assert "ping reported found, which is not in its may_set or may_clear" in finished.out


def test_coverage_lists_what_was_not_both_passed_and_failed(run):
    text = f'{SHOP}test "t" do{STORIES["results and reports"]}\nexpect :deny, :shop, ping()\nend\n'
    finished = run(text, "--coverage")
    assert finished.code == 0
    assert [line.split(": ")[:2] for line in finished.out.splitlines()[-3:]] == [
        ["2 of 4 clauses both passed and failed"],
        ["  desk.cc2 line 9", "never judged"],
        ["  desk.cc2 line 10", "never passed"],
    ]
    uncovered = json.loads(run(text.replace("> 5", "> 50"), "--coverage", "--json").out)["uncovered"]
    assert [(each["line"], each["passed"], each["failed"]) for each in uncovered][-1] == (13, True, False)

"""What the playground finds in a text, and its verdict on a call, without a browser."""

import json
import re
import subprocess
import sys
from contextlib import closing

import pytest

from cc2.compiler.checking import FORMS
from cc2.compiler.editing import reference
from cc2.compiler.semantics import BUILTINS
from cc2.errors import Refused
from cc2.runtime.store import Store
from cc2.webapp.playground import example_programs, findings_on, starting_text
from tests.webapp.desk import Desk
from tests.webapp.servers import Server

SHOP = """fact :till_open
agent :shop do
  capability :look, args: [id: :string]
  capability :pay, args: [id: :string, amount: :number], requires: till_open()
  govern do
    hard last(:look, where: it.args.id == args.id).result.due >= args.amount, on: :pay, message: "Too much."
    hard mentions(said(), args.id) and user == "zoë" and hour(now(), "UTC") == 9, on: :pay
    escalate when: total(:pay, :amount) > 100, on: :pay
  end
end
"""
READY = {
    "facts": {"till_open": True},
    "user": "zoë",
    "at": "2026-03-02T09:30:00Z",
    "said": 'Pay "A1",\r\nnot #{A2}',
    "earlier": ['look(id: "A1"), returns: %{due: 500}', "", "wait minutes(1)", 'pay(id: "A1", amount: 60.5)'],
}
TEAM = """fact :f{n}
agent :a{n} do
  capability :t{n}{sets}
end
coalition :c{n}, agents: :a{n} do
  ensure f{n}()
end
"""


def headline(server, source, file=""):
    client, csrf = server.signed_in()
    with closing(client):
        page = client.post("/playground", data={"source": source, "file": file, **csrf}).text
    tone, text = re.search(r'<p class="notice (\w+)" id="verdict".*?>(.*?)</p>', page, re.S).groups()
    return tone, " ".join(re.sub("<.*?>", "", text).split())


def check(server, source, **more):
    return server.api.post("/api/playground", json={"source": source, **more}).json()


def tried(server, **more):
    return server.api.post("/api/playground/try", json={"source": SHOP, "agent": "shop", "tool": "pay", **more})


def test_tests_fail_as_they_do_on_the_command_line(server, tmp_path):
    source = f"""{SHOP}test "holds" do
  expect :deny, :shop, pay(id: "A1", amount: 1)
end
test "claims too much" do
  expect :never, :shop, calling(:look)
end
test "wrong" do
  expect :allow, :shop, look(id: "A1")
  expect :allow, :shop, pay(id: "A1", amount: 1)
end
"""
    (tmp_path / "playground.cc2").write_text(source, "utf-8")
    command = [sys.executable, "-m", "cc2", "test", "playground.cc2", "--json"]
    printed = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout)

    def told(report):
        return [[(one["line"], one["message"], one["reasons"]) for one in test["failures"]] for test in report["tests"]]

    found = check(server, source)
    assert told(found) == told(printed)
    assert [test["status"] for test in found["tests"]] == ["passed", "failed", "failed"]
    assert (found["ok"], found["compiles"]) == (False, True)
    tone, text = headline(server, source)
    assert tone == "bad" and text.startswith("2 tests failed. 1 agent, 0 coalitions, 1 test passed")


async def test_a_proof_that_is_stopped_leaves_its_test_undecided_and_the_others_judged():
    class StoppingProofs:
        async def run(self, function, draft, *numbers):
            if numbers == ([0],):
                raise Refused("It was stopped.")
            return function(draft, *numbers)

    source = (
        f'{SHOP}test "a" do\nexpect :never, :shop, false\nend\ntest "b" do\nexpect :allow, :shop, look(id: "")\nend'
    )
    with Store.in_memory() as store:
        found = await findings_on(StoppingProofs(), store, source, None)
    assert [(test.status, [one.line for one in test.failures]) for test in found.tests] == [
        ("undecided", [11]),
        ("passed", []),
    ]
    assert not found.ok


def test_every_coalition_is_counted_and_a_refused_one_is_not_green(server):
    teams = [TEAM.format(n=n, sets=f", sets: :f{n}") for n in range(12)]
    assert len(check(server, "".join(teams))["verdicts"]) == 12
    tone, text = headline(server, "".join([*teams, TEAM.format(n=12, sets="")]))
    assert tone == "bad" and text.startswith("1 coalition refused. 13 agents, 13 coalitions")


def test_a_change_that_a_publish_would_refuse_is_not_green(server, desk):
    path = desk.program / f"{desk.agent(limit=150)}.cc2"
    assert headline(server, path.read_text(), str(path))[0] == "good"
    tone, text = headline(server, path.read_text().replace("150", "160"), str(path))
    assert tone == "bad" and text.startswith("A publish would be refused.")
    tone, text = headline(server, "", str(path))
    assert tone == "warn" and text.startswith("A publish would be refused without --prune.")


def test_a_coalition_that_would_lose_to_a_live_agent_is_refused(server, desk):
    desk.publish("spoiler.cc2", "fact :f99\nagent :spoiler do\n  capability :undo, clears: :f99\nend\n")
    steps = ", requires: f99(), sets: :f98\n  capability :prepare, sets: :f99"
    team = "fact :f99\n" + TEAM.format(n=98, sets=steps)
    tone, text = headline(server, team)
    assert tone == "bad" and text.startswith("1 coalition refused. A publish would be refused.")


def test_files_of_only_rules_or_tests_are_part_of_the_live_program(store_url, tmp_path):
    with closing(Desk(tmp_path, store_url)) as desk, Server(store_url) as server:
        assert headline(server, "rule :small, args.amount < 50")[0] == "good"
        desk.publish("rules.cc2", "rule :small, args.amount < 50\n")
        desk.agent("clerk", more="hard small(), on: :refund")
        desk.publish("tests.cc2", 'test "small" do\n  expect :allow, :clerk, refund(order: "A", amount: 40)\nend\n')
        clerk, rules, tests = (str(desk.program / f"{name}.cc2") for name in ("clerk", "rules", "tests"))
        live = server.api.get("/api/playground", params={"file": clerk}).json()
        assert live["files"] == [clerk, rules, tests]
        assert check(server, live["text"], file=clerk)["ok"]

        (test,) = check(server, "rule :small, args.amount < 5", file=rules)["tests"]
        assert [(each["file"], each["line"]) for each in test["failures"]] == [(tests, 2)]

        (desk.program / "tests.cc2").unlink()
        desk.publish("rules.cc2", "# Only a comment is new.\nrule :small, args.amount < 50\n")
        after = server.api.get("/api/playground", params={"file": rules}).json()
        assert after["files"] == [clerk, rules] and after["text"].startswith("# Only")
        assert after["generation"] == live["generation"] and after["edition"] > live["edition"]


def test_a_file_compiles_after_one_of_its_agents_is_rolled_back(server, desk):
    both = 'agent :first, revision: "{0}", profile: "{0}"\nagent :second, revision: "1"\n'
    desk.publish("pair.cc2", both.format(1))
    desk.publish("pair.cc2", both.format(2))
    generation = server.api.get("/api/playground").json()["generation"]
    rollback = {"revision": "1", "reason": "back", "expected_generation": generation}
    assert server.api.post("/api/agents/first/rollback", json=rollback).is_success
    files = [file for file in server.api.get("/api/playground").json()["files"] if "pair.cc2" in file]
    assert len(files) == 2
    for file in files:
        text = server.api.get("/api/playground", params={"file": file}).json()["text"]
        assert check(server, text, file=file)["ok"]
    desk.publish("pair.cc2", both.format(2))


@pytest.mark.parametrize(
    ("amount", "changes", "outcome", "lines"),
    [
        (10, {}, "allow", []),
        (40, {}, "escalate", [8]),
        (501, {}, "deny", [6]),
        (10, {"user": "bo"}, "deny", [7]),
        (10, {"facts": {}}, "deny", [4]),
    ],
)
def test_a_tried_call_gives_a_test_that_passes(server, amount, changes, outcome, lines):
    chain = server.api.get("/api/chain").json()
    result = tried(server, arguments={"id": "A1", "amount": amount}, **READY | changes).json()
    assert (result["outcome"], [rule["line"] for rule in result["rules"]]) == (outcome, lines)
    assert len(result["not_counted"]) == len(changes)
    read = {each["text"]: each["value"] for each in result["read"]}
    assert read["args.amount"] == str(amount) and read["till_open()"] == json.dumps("facts" not in changes)
    assert read.get("total(:pay, :amount) before this call") == (None if changes else "60.5")
    assert [test["status"] for test in check(server, SHOP + result["test"])["tests"]] == ["passed"]
    assert server.api.get("/api/chain").json() == chain


def test_a_second_test_of_the_same_call_gets_a_title_of_its_own(server):
    source = SHOP + tried(server).json()["test"]
    assert check(server, source + tried(server, source=source).json()["test"])["ok"]


def test_any_json_reaches_the_gate_as_it_is(server):
    source = 'agent :"a b" do\n  capability :"web-search"\nend'
    arguments = {"reply-to": ['#{x} \\ "é"\n', None, -1.5], "do": {"": True, "ü?": {}}}
    result = tried(server, source=source, agent="a b", tool="web-search", arguments=arguments).json()
    assert result["outcome"] == "allow"
    assert [each["value"] for each in result["read"]] == [
        '["#{x} \\\\ \\"é\\"\\n", nil, -1.5]',
        '%{"": true, "ü?": %{}}',
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"earlier": ["look(id: 1)", "lok()"]}, "Earlier calls, line 2: unknown tool `lok`"),
        ({"earlier": ["expect :never, :shop, true"]}, "a claim is not a call"),
        ({"earlier": ['look(id: "A"); end; test "x" do']}, "one earlier call on each line"),
        ({"at": "tomorrow"}, "Time: `at` takes a time"),
        ({"facts": {"open": True}}, "Facts: unknown"),
        ({"agent": "shp"}, "did you mean"),
        ({"source": "agent"}, "The program has errors"),
    ],
)
def test_a_call_that_cannot_be_tried_names_the_field(server, fields, message):
    answer = tried(server, **fields)
    assert answer.status_code == 400 and message in answer.json()["detail"]


def test_pasted_text_gives_the_same_places(server):
    clean = 'agent :caffè do\n capability :pay, args: ["né😀": :numbr]\nend\n'
    places = [
        [(each["line"], each["column"], each["message"]) for each in check(server, text)["diagnostics"]]
        for text in (clean, "\ufeff" + clean.replace("\n ", "\n\t").replace("\n", "\r\n"))
    ]
    assert places[0] == places[1] and places[0][0][:2] == (2, clean.split("\n")[1].index(":numbr") + 1)


@pytest.mark.parametrize("text", [starting_text(), *(each.text for each in example_programs())], ids=lambda t: t[2:20])
def test_an_example_compiles_without_a_warning_and_its_tests_pass(server, text):
    found = check(server, text)
    assert found["ok"] and found["tests"] and found["diagnostics"] == found["refusals"] == []


def test_the_reference_has_every_keyword_and_built_in():
    listed = {(entry.examples[0], entry.doc) for entries in reference().values() for entry in entries}
    assert listed >= {(each.example.split("` or `")[0], each.doc) for each in (*FORMS.values(), *BUILTINS.values())}

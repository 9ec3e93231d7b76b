"""What the playground finds in a text, and its verdict on a call, without a browser."""

import json
import re
import subprocess
import sys
from contextlib import aclosing, closing

import pytest

from cc2.compiler.checking import FORMS
from cc2.compiler.editing import reference
from cc2.compiler.semantics import BUILTINS
from cc2.runtime.store import Store
from cc2.webapp.playground import Sandbox, draft_of, example_programs, findings_on, starting_text
from cc2.webapp.playground.analysis import examine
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
    claims = "".join(f"expect :never, :shop, calling(:pay) and args.amount > {n}\n" for n in range(1500))
    source = f'{SHOP}test "a" do\n{claims}end\ntest "b" do\nexpect :allow, :shop, look(id: "")\nend'
    async with aclosing(Sandbox(seconds=120)) as sandbox:
        with Store.in_memory() as store:
            # The child starts and compiles with time to spare, so that only the proofs run out of it.
            await sandbox.run(examine, await draft_of(store, source, None))
            sandbox._seconds = 2
            found = await findings_on(sandbox, store, source, None)
    stopped, judged = found.tests
    assert (stopped.status, judged.status, found.ok) == ("undecided", "passed", False)
    assert [(one.line, one.message) for one in stopped.failures] == [
        (11, "Checking took more than 2 seconds and was stopped. `cc2 test` allows more.")
    ]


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


def test_a_file_of_tests_that_give_a_secret_is_not_stored_and_the_verdict_says_so(cc2, tmp_path):
    door, tests, store = tmp_path / "door.cc2", tmp_path / "tests.cc2", tmp_path / "store.db"
    door.write_text("agent :door do\n  capability :login, args: [pin: :secret]\nend\n")
    tests.write_text('rule :pin, "hunter2"\ntest "in" do\n  expect :allow, :door, login(pin: pin())\nend\n')
    assert cc2("publish", door, tests, "--store", store).code == 0
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
    assert b"capability :login" in stored and b"hunter2" not in stored
    with Server(store) as server:
        live = server.api.get("/api/playground", params={"file": str(tests)}).json()
        assert (live["files"], live["text"]) == ([str(door)], None)
        assert check(server, door.read_text(), file=str(door))["left_out"] == [str(tests)]
        tone, text = headline(server, door.read_text(), str(door))
        assert tone == "warn" and text.startswith("It compiles, but the tests of 1 file were not run.")

        # A file that declares something is kept whole, as certificates cite its lines.
        tests.write_text(f"fact :open\n{tests.read_text()}")
        assert cc2("publish", door, tests, "--store", store).code == 0
        assert headline(server, door.read_text(), str(door))[0] == "good"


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


def test_a_tried_call_says_what_a_real_one_would_meet_besides(tmp_path):
    source = 'agent :shop, revision: "1" do\n  capability :pay, args: [amount: :number]\n{}end\n'

    def caveats(amount, more="", **others):
        result = tried(server, source=source.format(more), arguments={"amount": amount, **others}).json()
        assert result["outcome"] == "allow"
        return " ".join(result["caveats"])

    with closing(Desk(tmp_path)) as desk, Server(desk.store) as server:
        desk.publish("scope.cc2", 'scope "/agents" do\n govern do\n  hard args.amount < 50, on: :pay\n end\nend\n'
                     + source.format(""))  # fmt: skip
        assert caveats(5) == ""
        assert "differ from those declared, in `memo`" in caveats(5, memo="")
        assert "it is denied. `hard args.amount < 50" in caveats(500)
        assert "reads the run's `input`" in caveats(5, "govern do\n hard args.amount < 9 or input.vip\nend\n")
        assert "behavior `b` has rules" in caveats(5, "behavior :b do\n govern do\n hard args.amount < 2\nend\nend\n")
        server.api.post("/api/agents/shop/revoke", json={"reason": "Leaks", "tool": "pay"}).raise_for_status()
        assert "denied while the tool pay of shop is revoked" in caveats(5)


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

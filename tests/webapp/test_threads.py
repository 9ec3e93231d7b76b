"""A thread's page and its JSON."""

import asyncio
import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from cc2 import Harness
from cc2.runtime.access import Role
from cc2.runtime.operations import keys
from cc2.runtime.store import KEY_SUFFIX, Store
from cc2.runtime.views import threads
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE, CARD
from tests.support import mcp_server, office
from tests.support.gateways import stdio_gateway
from tests.support.stores import fresh_database
from tests.webapp.chats import chats_on, make, told
from tests.webapp.servers import Server
from tests.webapp.test_delegation_tree import PROGRAM as OFFICE


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def chats(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    if request.param == "sqlite":
        with chats_on(folder) as it:
            yield it
    else:
        with fresh_database(request.getfixturevalue("postgres_server_url")) as url, chats_on(folder, url) as it:
            yield it


def test_messages_calls_verdicts_and_answers_come_in_order_across_overlapping_guards(chats, open_dashboard):
    with chats.guard("order") as first, chats.guard("order", "bo") as second:
        first.said("Pay Cy.")
        make(first, "look", {"balance": 7}, account="A")
        make(second, "pay", to="cy", amount=5000)
        second.said("Then less.")
        waiting = make(first, "pay", call_id="c", to="cy", amount=900)
        chats.approve(waiting.step, reviewer="dee", reason="ten is enough", arguments={"to": "cy", "amount": 10})
        make(first, "pay", "paid", call_id="c", to="cy", amount=900)
        first.said("Thanks.")
    thread = chats.thread("order")
    entries = [each for each in thread["entries"]["items"] if each["kind"] != "run_started"]
    assert told(entries) == [
        *("Pay Cy.", ("look", "returned"), ("pay", "denied")),
        *("Then less.", ("pay", "returned"), "Thanks."),
    ]
    assert [each["verdict"] for each in entries if each["step"]] == ["allow", "deny", "allow"]
    assert entries[1]["step"]["result"] == {"balance": 7}
    decisions = entries[4]["decisions"]
    assert [(each["outcome"], each["reviewer"]) for each in decisions] == [
        ("escalate", None),
        ("approved", "dee"),
        ("allow", None),
    ]
    assert (thread["users"], thread["runs"], thread["calls"]) == (["ana", "bo"], 2, {"returned": 2, "denied": 1})

    page = open_dashboard(chats.server)
    page.goto(f"/certificates/{decisions[1]['certificate']}")
    page.get_by_role("main").get_by_role("link", name="order", exact=True).click()
    expect(page.locator(".marked")).to_have_attribute("id", waiting.step)
    for text in ("amount: 10", "amount: 900", "dee", "ten is enough", '"paid"'):
        expect(page.locator(".marked")).to_contain_text(text)


def test_a_call_keeps_its_answers_when_another_guard_asks_for_it(chats):
    def ask():
        with chats.guard("moved") as guard:
            return make(guard, "pay", call_id="c", to="cy", amount=900)

    step = ask().step
    chats.approve(step, reviewer="dee", reason="less", arguments={"to": "cy", "amount": 150})
    assert ask().outcome == "allow"
    (entry,) = (each for each in chats.thread("moved")["entries"]["items"] if each["step"])
    assert [each["outcome"] for each in entry["decisions"]] == ["escalate", "approved", "allow"]
    assert "amount: 900" in entry["decisions"][0]["sentence"]


def test_the_page_follows_a_live_thread(chats, open_dashboard):
    with chats.guard("live") as guard:
        guard.said("First.")
        page = open_dashboard(chats.server)
        page.goto("/threads/live")
        expect(page.locator("#connection")).to_have_text("Live")
        guard.said("Second.")
        expect(page.locator(".message p")).to_have_text(["First.", "Second."])
        make(guard, "pay", to="cy", amount=200)
        page.get_by_role("link", name="Open in the inbox").click()
        expect(page.locator(".call")).to_contain_text("Second.")


def test_any_id_is_found_and_opens_its_own_thread(chats, open_dashboard):
    ids = ["a/b", "a//b", "a/b/", "/", ".", "..", "a/../b", " a b ", "Émile #1?x=2&y", "50%2F", "50/", "-", "x.json"]
    for name in ids:
        with chats.guard(name, "odd") as guard:
            guard.said(f"[{name}]")
    page = open_dashboard(chats.server)
    page.goto("/threads?user=odd")
    addresses = page.locator("td.wide a").evaluate_all("links => links.map(link => link.href)")
    for name, address in zip(reversed(ids), addresses, strict=True):
        page.goto(address)
        assert page.locator(".message p").text_content() == f"[{name}]"
        assert chats.thread("-", id=name)["id"] == name
    for name in ("a/b", "a//b", "a/b/", " a b ", "Émile #1?x=2&y", "50%2F", "-"):
        assert chats.thread(quote(name, safe=""))["id"] == name
    assert [chats.server.api.get(f"/threads/{name}").status_code for name in ("none", "%00", "%ff")] == [404] * 3


def test_threads_are_found_by_id_user_and_agent(chats):
    for thread, user in (("find-1", "una"), ("find-10", "vic"), ("find-1", "vic"), ("find_2", "una")):
        with chats.guard(thread, user) as guard:
            guard.said("Hello.")

    def found(**query):
        return [each["id"] for each in chats.server.api.get("/api/threads", params=query).json()["items"]]

    assert found(q="FIND") == ["find_2", "find-1", "find-10"]
    assert found(q="find_") == ["find_2"]
    assert found(user="una") == ["find_2", "find-1"]
    assert found(user="vic", agent="teller") == ["find-1", "find-10"]
    assert found(user="vic", agent="nobody") == found(q="\0") == []
    with chats.guard("find-11") as guard:
        guard.said("Hello.")
    assert found(q="find-1") == ["find-1", "find-11", "find-10"]


def test_a_long_thread_is_paged_both_ways_with_nothing_lost_or_repeated(chats):
    expected, steps = ["run_started"], []
    with chats.guard("long") as guard:
        for number in range(12):
            guard.said([f"a{number}", f"b{number}"])
            steps.append(make(guard, "look", account=str(number)).step)
            expected += [f"a{number}", f"b{number}", ("look", "returned")]
    for size in (1, 4):
        forwards, page = [], {"entries": {"next": ""}}
        while (cursor := page["entries"]["next"]) is not None:
            forwards += (page := chats.thread("long", after=cursor, limit=size))["entries"]["items"]
        backwards, page = [], {"earlier": ""}
        while (cursor := page["earlier"]) is not None:
            backwards[:0] = (page := chats.thread("long", before=cursor, last=True, limit=size))["entries"]["items"]
        assert told(forwards) == told(backwards) == expected
    for step in (steps[0], steps[6], steps[-1]):
        ids = [each["id"] for each in chats.thread("long", at=step, limit=10)["entries"]["items"]]
        assert step in ids and len(set(ids)) == 10
    assert told(chats.thread("long", at="elsewhere", limit=3)["entries"]["items"]) == expected[-3:]
    for query in ("after=1", "before=nan~0~~0", "after=1~0~~99999999999999999999"):
        assert chats.server.api.get(f"/api/threads/long?{query}").status_code == 400


def test_an_agents_calls_over_http_are_on_its_keys_thread(chats):
    key = keys.add(chats.harness.store, "remote", Role.AGENT, agent="teller")
    with chats.server.client(authorization=f"Bearer {key}") as client:
        call = {"tool": "look", "arguments": {"account": "A"}, "thread_id": "t 1", "said": "Look at A."}
        step = client.post("/api/calls", json=call).json()["id"]
        client.post(f"/api/calls/{step}/result", json={"result": 3})
    (found,) = chats.server.api.get("/api/threads", params={"user": "remote"}).json()["items"]
    entries = chats.thread(quote(found["id"], safe=""))["entries"]["items"]
    assert told(entries) == ["run_started", "Look at A.", ("look", "returned")]


def test_the_gateways_calls_are_on_its_thread(chats, tmp_path):
    chats.desk.publish("proxy.cc2", "agent :proxy do capability :refund\ngovern do hard args.amount < 100 end end")
    server = (sys.executable, mcp_server.__file__, tmp_path / "ledger")

    async def call_twice():
        async with stdio_gateway(chats.desk.store, "--agent", "proxy", "--thread", "mcp", "--", *server) as client:
            for amount in (7, 700):
                await client.call_tool("refund", {"amount": amount})

    chats.desk.do(call_twice())
    entries = [each for each in chats.thread("mcp")["entries"]["items"] if each["step"]]
    assert [(each["verdict"], each["step"]["state"]) for each in entries] == [("allow", "returned"), ("deny", "denied")]
    assert entries[0]["step"]["result"]["paid"] == 7 and "paid" in chats.server.api.get("/threads/mcp").text


CREW = """
fact [:built, :live]
agent :dev do capability :build, sets: [:built] end
agent :ops do capability :release, requires: built(), sets: [:live] end
coalition :crew, agents: [:dev, :ops] do
  ensure live()
  owns :dev, &build/1
  owns :ops, &release/1
end
"""


def test_a_coalitions_steps_name_their_owners(chats, open_dashboard):
    chats.desk.publish("crew.cc2", CREW)
    with chats.harness.guard("crew", thread_id="crew") as guard:
        for tool in ("release", "build", "release"):
            make(guard, tool)
    page = open_dashboard(chats.server)
    page.goto("/threads/crew")
    steps = [
        re.compile(each, re.DOTALL) for each in ("denied.*ops: release", "returned.*dev: build", "returned.*ops: rel")
    ]
    expect(page.locator(".entry.step")).to_contain_text(steps)


def test_a_behaviors_run_with_no_thread_has_one_of_its_own(desk, server, page):
    agent = desk.agent()
    run = desk.do(desk.harness.agents.invoke(agent, {"order": "A1", "amount": 5, "message": "Refund it."}, event="now"))
    entries = server.api.get(f"/api/threads/{run.run_id}").json()["entries"]["items"]
    assert told(entries) == ["run_started", "Refund it.", ("refund", "returned"), "run_ended"]
    page.goto(f"/runs/{run.run_id}")
    page.get_by_role("link", name="Thread", exact=True).click()
    expect(page.locator("#entries")).to_contain_text('{"refunded": "A1"}')
    assert [each["id"] for each in server.api.get(f"/api/threads?q={run.run_id}").json()["items"]] == [run.run_id]


def test_a_secret_is_masked_even_in_a_message_before_it_and_nothing_is_guessed_without_the_key(tmp_path):
    with chats_on(tmp_path) as chats:
        with chats.guard("pin") as guard:
            guard.said("My PIN is tangerine-4821 by the way.")
            make(guard, "look", "hint: tangerine-4821", account="A")
            make(guard, "unlock", "opened", pin="tangerine-4821")
            guard.said("Is tangerine-4821 still right?")
            waiting = make(guard, "pay", to="cy", amount=200).step
        addresses = ("/threads/pin", "/api/threads/pin", f"/inbox/{waiting}", f"/api/inbox/{waiting}")
        assert not any("tangerine" in chats.server.api.get(address).text for address in addresses)
        said = [each["text"] for each in chats.thread("pin")["entries"]["items"] if each["kind"] == "said"]
        assert said == ["My PIN is [redacted] by the way.", "Is [redacted] still right?"]
    (key_file,) = tmp_path.glob(f"*{KEY_SUFFIX}")
    key_file.unlink()
    with Server(tmp_path / "store.db") as server:
        answers = [server.api.get(address) for address in addresses]
    assert not any(each.status_code != 200 or "tangerine" in each.text or 'opened"' in each.text for each in answers)
    assert "lacks its key" in answers[0].text and "lacks the key" in answers[2].text
    thread = answers[1].json()
    assert thread["locked"] and told(thread["entries"]["items"])[1:3] == ["said", ("look", "returned")]


async def chat_twice(folder):
    harness = Harness(store=folder / "store.db")
    office.app(harness)
    (folder / "office.cc2").write_text(OFFICE)
    async with harness:
        await harness.publish(folder / "office.cc2")
        await harness.agents.invoke("lead", {"messages": [("user", "hello")]}, thread_id="chat")
        billing = office.ask("ask_billing", office.call("refund", amount=50))
        asked = office.script(office.ask("ask_support", office.call("lookup"), billing), office.call("ship"))
        await harness.agents.invoke("lead", asked, thread_id="chat")
        return asked


def test_a_chat_has_its_replies_and_its_delegated_calls_are_nested(open_dashboard, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE", str(tmp_path))
    with ThreadPoolExecutor() as elsewhere:
        asked = elsewhere.submit(asyncio.run, chat_twice(tmp_path)).result()
    with Server(tmp_path / "store.db") as server:
        entries = server.api.get("/api/threads/chat").json()["entries"]["items"]
        assert told(entries)[:-1] == [
            *("run_started", "hello", "heard hello", "run_started", asked),
            *(("ask_support", "returned"), ("ship", "returned")),
        ]
        assert told(entries[5]["delegated"]) == [("lookup", "returned"), ("ask_billing", "returned")]
        page = open_dashboard(server)
        page.goto("/threads/chat")
        of_billing = page.get_by_role("list", name="Steps of support").get_by_role("list", name="Steps of billing")
        expect(of_billing).to_contain_text("refund(amount: 50")


def test_each_thread_of_the_released_store_opens_with_what_its_user_said(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    names = json.loads((tmp_path / "runs.json").read_text())
    with Server(tmp_path / "store.db") as server:
        pages = [server.api.get(f"/threads/{quote(name)}") for name in names] + [server.api.get("/inbox")]
    assert all(page.status_code == 200 and CARD not in page.text for page in pages)
    with Store.open(tmp_path / "store.db") as store, store.read() as tx:
        entries = threads.detail(tx, "paused chat").entries.items
    assert [each.text for each in entries if each.kind == "said"] == ["Please help"]
    assert entries[-1].verdict == "escalate"

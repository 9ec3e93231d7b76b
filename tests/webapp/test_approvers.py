"""Who may answer a call in the dashboard and its API, and how they come to it from a notice."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from cc2.runtime.access import Role
from cc2.runtime.operations import keys
from cc2.runtime.store import Store
from tests.support.desk import certified
from tests.support.receivers import Receiver
from tests.webapp.desk import Desk
from tests.webapp.servers import Server, eventually

RULE = "escalate when: args.amount > 500, on: :refund, by: :finance, approvals: 2, expires: hours(4)"
GROUPS = {"ana": ["finance"], "bo": ["finance"], "cy": ["finance"], "eve": ["sales"]}


@pytest.fixture
def office(tmp_path, store_url):
    """A server that sends notices, the people's keys, and ana's call that waits."""
    with closing(Desk(tmp_path, store_url)) as desk, Receiver() as receiver:
        with Store.open(store_url) as store:
            key_of = {name: keys.add(store, name, Role.REVIEWER, groups=groups) for name, groups in GROUPS.items()}
        with Server(store_url, "--notify", receiver.url()) as server:
            run = desk.start(agent := desk.agent(more=RULE), 900, user="ana")
            yield desk, server, key_of, run, agent, eventually(lambda: receiver.bodies)[0]["data"]["link"]


def test_the_api_counts_only_members_who_have_signed_in(office):
    desk, server, key_of, run, agent, _ = office
    address = f"/api/inbox/{desk.waiting(run).id}"

    def answer(name, verb="approve", claimed="cy"):
        with server.client(authorization=f"Bearer {key_of[name]}") as client:
            return client.post(f"{address}/{verb}", json={"reason": "seen", "reviewer": claimed}).status_code

    # The token meets the rule that asks for any reviewer, and no more, whatever name it claims.
    claims = [server.api.post(f"{address}/approve", json={"reason": "x", "reviewer": name}) for name in ("bo", "cy")]
    assert [each.status_code for each in claims] == [200, 403] and "names nobody" in claims[1].text
    assert [answer(name) for name in ("ana", "eve", "bo", "bo")] == [403, 403, 200, 403]
    assert [need["lacking"] for need in server.api.get(address).json()["approvals"]["needs"]] == [0, 1]
    assert answer("cy") == 200 and desk.ended(run).state == "completed" and desk.paid(agent) == [900]
    given = [(each.data["reviewer"], each.data["identity"]) for each in certified(desk.harness, kind="answer")]
    assert given == [("bo", "token"), ("bo", "key"), ("cy", "key")]


def test_reviewers_arrive_from_a_notice_on_a_phone_and_decide_there(office, browser):
    desk, _, key_of, run, agent, link = office

    def arrive(name):
        page = browser.new_context(viewport={"width": 375, "height": 667}, is_mobile=True, has_touch=True).new_page()
        page.goto(link)
        page.get_by_label("Token or key").fill(key_of[name])
        page.get_by_role("button", name="Open").tap()
        expect(page.locator(".call")).to_contain_text("finance")
        assert page.url == link and page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    first, second = arrive("bo"), arrive("cy")
    second.get_by_label("Reason").fill("typed meanwhile")
    first.get_by_label("Reason").fill("the parcel was lost")
    first.get_by_role("button", name="Approve").tap()
    expect(second.locator(".call")).to_contain_text(re.compile(r"Approved by\s*bo.*1 of 2 approvals", re.DOTALL))
    expect(first.get_by_role("button", name="Approve")).to_have_count(0)
    expect(first.get_by_role("button", name="Deny")).to_be_visible()
    expect(second.get_by_label("Reason")).to_have_value("typed meanwhile")
    second.get_by_role("button", name="Approve").tap()
    assert desk.ended(run).state == "completed" and desk.paid(agent) == [900]


def test_a_card_offers_its_buttons_only_to_those_who_may_answer(tmp_path):
    with closing(Desk(tmp_path)) as desk, Server(desk.store) as server:
        step = desk.waiting(desk.start(desk.agent(more=RULE.replace("> 500", "< 9")), 5, user="ana"))
        offered = {"the token": server.api.get(f"/inbox/{step.id}").text}
        for name, groups in GROUPS.items():
            key = keys.add(desk.harness.store, name, Role.REVIEWER, groups=groups)
            with server.client(authorization=f"Bearer {key}") as client:
                offered[name] = client.get(f"/inbox/{step.id}").text
    assert [name for name, page in offered.items() if 'name="answer"' in page] == ["bo", "cy"]
    assert "ana is the run&#39;s own user" in offered["ana"] and "names nobody" in offered["the token"]


def test_a_person_and_their_agent_have_a_key_each_under_one_name(cc2, tmp_path):
    store = ("--store", tmp_path / "store.db")
    person, agent = ("--role", "reviewer"), ("--role", "agent", "--agent", "coder")
    assert [cc2("keys", "add", "ana", *role, *store).code for role in (person, agent, person, agent)] == [0, 0, 1, 1]
    assert cc2("keys", "revoke", "ana", "--role", "agent", *store).out.count("is revoked") == 1
    assert cc2("keys", "add", "ana", *agent, *store).code == 0
    assert cc2("keys", "revoke", "ana", *store).out.count("is revoked") == 2

"""What an inbox card shows around its call, and what a run's page offers while a call is unsettled."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from cc2.runtime.access import Role
from cc2.runtime.operations import keys
from cc2.runtime.runs import reads, save_step
from tests.webapp.chats import chats_on, make, told
from tests.webapp.servers import eventually


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    with chats_on(tmp_path_factory.mktemp("chats")) as it:
        yield it


def context_of(chats, decision):
    assert decision.outcome == "escalate"
    return chats.server.api.get(f"/api/inbox/{decision.step}").json()["context"]


def test_the_users_last_message_is_shown_however_many_calls_follow_it(chats):
    with chats.guard("busy") as guard:
        guard.said("An older wish.")
        guard.said("Pay them all.")
        paid = [make(guard, "pay", to=f"p{number}", amount=10).step for number in range(10)]
        context = context_of(chats, make(guard, "pay", to="last", amount=10))
    assert (told(context["opening"]), context["skips"]) == (["Pay them all."], True)
    assert told(context["entries"]) == [("pay", "returned")] * 4 + [("pay", "waiting")]
    assert ([each["id"] for each in context["counted"]], context["may_count_more"]) == (paid[-5:], True)


def test_the_totals_of_a_thread_that_has_a_snapshot_are_whole(chats):
    with chats.guard("snapshot") as guard:
        for _ in range(70):
            make(guard, "pay", to="cy", amount=1)
        waiting = make(guard, "pay", to="cy", amount=31)
    item = chats.server.api.get(f"/api/inbox/{waiting.step}").json()
    assert (item["totals"]["total(pay, amount)"], item["today"]["outcome"]) == (70, "escalate")


def test_the_counted_calls_are_those_of_the_rules_key_before_the_verdict_on_any_thread(chats):
    with chats.guard("one") as one, chats.guard("two") as two:
        counted = [make(one, "gift", to="kim", amount=30).step]
        make(one, "gift", to="lee", amount=30)
        make(two, "pay", to="kim", amount=1)
        counted.append(make(two, "gift", to="kim", amount=5).step)
        waiting = make(two, "gift", to="kim", amount=40)
        assert make(one, "gift", to="kim", amount=1).outcome == "allow"
    context = context_of(chats, waiting)
    assert [(each["id"], each["thread"]) for each in context["counted"]] == list(
        zip(counted, ("one", "two"), strict=True)
    )
    assert not context["may_count_more"]


def test_a_reviewer_on_a_phone_signs_in_understands_decides_and_the_next_is_told(chats, browser):
    with chats.guard("phone", "bo") as guard:
        guard.said("Ana will ask you something.")
    with chats.guard("phone") as guard:
        guard.said("Pay Cy twice, please.")
        make(guard, "pay", "receipt 1", to="cy", amount=70)
        address = f"{chats.server.url}/inbox/{make(guard, 'pay', to='cy', amount=80).step}"

    def arrive(name):
        page = browser.new_context(viewport={"width": 375, "height": 667}, is_mobile=True, has_touch=True).new_page()
        page.goto(address)
        page.get_by_label("Token or key").fill(keys.add(chats.harness.store, name, Role.REVIEWER, groups=["finance"]))
        page.get_by_role("button", name="Open").tap()
        return page

    page = arrive("dee")
    card = page.locator(".call")
    for text in ("Pay Cy twice, please.", "receipt 1", "anyone in finance, other than ana, bo"):
        expect(card).to_contain_text(text)
    expect(card).to_contain_text(re.compile(r"total\(:pay, :amount\) before this call is 70"))
    expect(card.get_by_role("list", name="Earlier calls")).to_contain_text("amount: 70")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_label("Reason").fill("once is enough")
    page.get_by_role("button", name="Deny").tap()
    expect(page.get_by_role("button", name="Deny")).to_have_count(0)
    late = arrive("eli")
    expect(late.get_by_role("main")).to_contain_text(re.compile("dee denied.*once is enough"))
    expect(late.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_card_says_when_its_rules_read_the_arguments_before_an_edit(desk, server):
    agent = desk.agent(more="escalate when: true, on: :refund, approvals: 2")
    run = desk.start(agent, 900)
    step = desk.waiting(run).id
    assert "before the edit" not in server.api.get(f"/inbox/{step}").text
    desk.do(desk.harness.runs.approve(step, reviewer="bo", arguments={"order": agent, "amount": 950}))
    assert "before the edit" in server.api.get(f"/inbox/{step}").text
    desk.do(desk.harness.runs.cancel(run.id))


def test_resume_is_neither_offered_nor_accepted_while_a_call_is_unsettled(page, desk, server, cc2):
    agent = desk.agent()
    desk.crash(agent, "during")
    (run,) = eventually(lambda: server.api.get(f"/api/runs?state=lost&agent={agent}").json()["items"])
    page.goto(f"/runs/{run['id']}")
    expect(page.locator("#unsettled")).to_contain_text("cannot be resumed")
    expect(page.get_by_role("link", name="Resume")).to_have_count(0)
    assert "--resume" not in cc2("runs", run["id"], "--store", desk.store).out
    refused = server.api.post(f"/api/runs/{run['id']}/resume", json={"reason": "now"})
    assert refused.status_code == 409 and "whether crash took effect" in refused.text
    page.goto(f"/runs/{run['id']}/resume")
    expect(page.get_by_role("main")).to_contain_text("whether crash took effect")
    expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    page.goto(f"/runs/{run['id']}")
    page.locator("#unsettled").get_by_role("link", name="Settle").click()
    page.get_by_label("Reason").fill("checked")
    page.get_by_role("button", name="It happened").click()
    eventually(lambda: desk.paid(agent) == [5])


def test_resume_is_offered_only_once_a_call_that_timed_out_is_settled(desk, server, cc2):
    desk.crash(agent := desk.agent(), "during")
    (run,) = eventually(lambda: server.api.get(f"/api/runs?state=lost&agent={agent}").json()["items"])
    with desk.harness.store.write() as tx:
        (step,) = reads.waiting(tx, run["id"])
        # As a call that had timed out before its worker died.
        save_step(tx, replace(step.changed(tx.now()), ended_at=tx.now()))
    address = f"/runs/{run['id']}"
    shown = server.api.get(address).text
    assert "Before this run is resumed" in shown and f"{address}/resume" not in shown
    assert "--resume" not in cc2("runs", run["id"], "--store", desk.store).out
    server.api.post(f"/api/inbox/{step.id}/settle", json={"reason": "no trace", "happened": False}).raise_for_status()
    assert f"{address}/resume" in server.api.get(address).text
    server.api.post(f"/api{address}/cancel", json={"reason": "over"}).raise_for_status()

"""Answering and settling in a browser, on each kind of store, against runs in another process than the server's."""

import pytest
from playwright.sync_api import expect

from tests.webapp.servers import eventually


@pytest.fixture
def site(each_store, open_dashboard):
    desk, server = each_store
    return open_dashboard(server), desk, server


def card_of(page, desk, run):
    step = desk.waiting(run).id
    page.goto(f"/inbox/{step}")
    return page.locator(f"[id='{step}']")


def test_a_double_click_on_approve_runs_the_tool_once_and_a_closed_edit_is_not_sent(site):
    page, desk, server = site
    agent = desk.agent()
    run = desk.start(agent, 900)
    desk.agent(agent, revision=2, limit=500)
    card = card_of(page, desk, run)
    expect(card).to_contain_text("escalate when: args.amount > 200")
    expect(card).to_contain_text("would deny it")
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Arguments, as JSON").fill(f'{{"order": "{agent}", "amount": 1}}')
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Reason").fill("The customer is right")
    card.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("#toasts")).to_contain_text("The customer is right")
    assert (desk.ended(run).state, desk.paid(agent)) == ("completed", [900])
    assert len(server.api.get(f"/api/certificates?run={run.id}&outcome=approved").json()["items"]) == 1


def test_edited_arguments_are_forecast_and_then_used(site):
    page, desk, _ = site
    agent = desk.agent()
    run = desk.start(agent, 900)
    card = card_of(page, desk, run)
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Reason").fill("Half is fair")
    arguments = card.get_by_label("Arguments, as JSON")

    arguments.fill('{"amount": }')
    card.get_by_role("button", name="Approve as edited").click()
    expect(card.locator(".form-error")).to_contain_text("must be JSON")
    expect(card.get_by_label("Reason")).to_have_value("Half is fair")

    arguments.fill(f'{{"order": "{agent}", "amount": 5000}}')
    expect(card.locator(".forecast")).to_contain_text("is denied")
    arguments.fill(f'{{"order": "{agent}"}}')
    expect(card.locator(".forecast")).to_contain_text("may depend on amount")
    arguments.fill(f'{{"order": "{agent}", "amount": 450}}')
    expect(card.locator(".forecast")).to_contain_text("is allowed")
    card.get_by_role("button", name="Approve as edited").click()
    desk.ended(run)
    assert desk.paid(agent) == [450]


def test_a_denied_call_never_runs_and_enter_chooses_nothing(site):
    page, desk, _ = site
    agent = desk.agent()
    run = desk.start(agent, 900)
    card = card_of(page, desk, run)
    card.get_by_label("Reason").fill("Not ours")
    card.get_by_label("Reason").press("Enter")
    card.get_by_role("button", name="Deny").click()
    assert (desk.ended(run).state, desk.paid(agent)) == ("failed", [])


def test_a_call_cut_off_by_a_crash_is_settled(site):
    page, desk, _ = site
    agent = desk.agent()
    page.goto("/inbox")
    desk.crash(agent, "during")
    card = page.get_by_role("article").filter(has_text=f'crash(order: "{agent}")')
    expect(card).to_contain_text("outcome unknown")
    card.get_by_label("Reason").fill("The bank confirms it")
    card.get_by_role("button", name="It happened").click()
    assert eventually(lambda: desk.paid(agent)) == [5]


def test_settling_a_cancelled_call_lets_its_repeat_run(site):
    page, desk, _ = site
    agent = desk.agent()
    cancelled = desk.start(agent, 5, "later", until="running")
    eventually(lambda: desk.do(desk.harness.runs.steps(cancelled.id)))
    desk.do(desk.harness.runs.cancel(cancelled.id))
    desk.released.add(agent)
    again = desk.harness.agents.invoke(
        agent, {"order": agent, "amount": 5}, event="later", thread_id=cancelled.thread_id
    )
    repeat, unknown = desk.do(again).pending
    page.goto(f"/inbox/{repeat.id}")
    expect(page.get_by_role("article")).to_contain_text("whose outcome is unknown")
    expect(page.get_by_role("article")).not_to_contain_text("without asking")
    page.get_by_role("link", name=unknown.id).click()
    expect(page.get_by_role("article")).to_contain_text("was cancelled before it finished")
    page.get_by_label("Reason").fill("The bank has no such payment")
    page.get_by_role("button", name="It did not happen").click()
    assert eventually(lambda: desk.paid(agent)) == [5]


def test_an_update_keeps_scroll_focus_open_details_and_half_typed_text(site):
    page, desk, _ = site
    agent = desk.agent()
    runs = [desk.start(agent, amount) for amount in (301, 302, 303)]
    page.goto("/inbox")
    card = page.get_by_role("article").filter(has_text="amount: 303")
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Reason").press_sequentially("Half a th")
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0

    runs.append(desk.start(agent, 304))
    expect(page.get_by_role("article").filter(has_text="amount: 304")).to_be_attached()
    assert page.evaluate("scrollY") == scrolled
    desk.do(desk.harness.runs.cancel(runs.pop(0).id, reason="", reviewer="test"))
    expect(page.get_by_role("article").filter(has_text="amount: 301")).to_have_count(0)
    page.keyboard.type("ought")
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    expect(card.get_by_label("Arguments, as JSON")).to_be_visible()
    for run in runs:
        desk.do(desk.harness.runs.cancel(run.id, reason="", reviewer="test"))

"""Answering and settling in a browser, on each kind of store, against runs in another process than the server's."""

import json
import re
import uuid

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


def cancel(desk, *runs):
    for run in runs:
        desk.do(desk.harness.runs.cancel(run.id, reason="", reviewer="test"))


def refreshed(page, desk):
    """Changes the store, and waits until the page has caught up."""
    name = f"filler{uuid.uuid4().hex}"
    published = desk.publish(f"{name}.cc2", f"agent :{name}")
    expect(page.locator("#current-generation")).to_have_text(published.generation_id)


def test_a_double_click_on_approve_runs_the_tool_once_and_an_undone_edit_is_not_sent(site):
    page, desk, server = site
    agent = desk.agent()
    run = desk.start(agent, 900)
    desk.agent(agent, revision=2, limit=500)
    card = card_of(page, desk, run)
    expect(card).to_contain_text("escalate when: args.amount > 200")
    expect(card).to_contain_text("would deny it")
    card.get_by_text("Edit the arguments").click()
    card.get_by_label("Arguments, as JSON").fill(f'{{"order": "{agent}", "amount": 1}}')
    card.get_by_role("button", name="Undo the changes").click()
    card.get_by_label("Reason").fill("The customer is right")
    card.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("#toasts")).to_contain_text("The customer is right")
    assert (desk.ended(run).state, desk.paid(agent)) == ("completed", [900])
    assert len(server.api.get(f"/api/certificates?run={run.id}&outcome=approved").json()["items"]) == 1


def test_edited_arguments_are_forecast_and_then_used_even_when_folded_away(site):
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
    expect(card.locator(".forecast")).to_contain_text("cannot be approved: the edited arguments are invalid")
    card.get_by_role("button", name="Approve as edited").click()
    expect(card.locator(".form-error")).to_contain_text("refund requires amount")
    arguments.fill(f'{{"order": "{agent}", "amount": 450}}')
    expect(card.locator(".forecast")).to_contain_text("is allowed")
    card.get_by_text("Edit the arguments").click()
    expect(arguments).to_be_hidden()
    card.get_by_role("button", name="Approve as edited").click()
    expect(page.locator("#toasts .good")).to_contain_text("It ran")
    assert desk.paid(agent) == [450]


def test_a_denied_call_never_runs_and_enter_chooses_nothing(site):
    page, desk, _ = site
    agent = desk.agent()
    run = desk.start(agent, 900)
    card = card_of(page, desk, run)
    card.get_by_label("Reason").fill("Not ours")
    for keys in ("Enter", "Control+Enter", "Alt+Enter"):
        card.get_by_label("Reason").press(keys)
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
    cancel(desk, runs.pop(0))
    expect(page.get_by_role("article").filter(has_text="amount: 301")).to_have_count(0)
    page.keyboard.type("ought")
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    expect(card.get_by_label("Arguments, as JSON")).to_be_visible()
    cancel(desk, *runs)


@pytest.mark.parametrize("clicks", [True, False], ids=["clicks too late", "still types"])
def test_the_loser_of_two_answers_keeps_a_notice_and_what_they_typed(site, open_dashboard, clicks):
    loser, desk, server = site
    run = desk.start(agent := desk.agent(), 900)
    step, winner, held = desk.waiting(run).id, open_dashboard(server), []
    for page, reason in ((loser, "Looks like fraud"), (winner, "The parcel was lost")):
        page.goto("/inbox")
        page.locator(f"#{step}").get_by_label("Reason").fill(reason)
    card = loser.locator(f"#{step}")
    if clicks:
        loser.route(f"**/inbox/{step}", lambda route: held.append(route))
        card.get_by_role("button", name="Deny").click()
    winner.locator(f"#{step}").get_by_role("button", name="Approve").click()
    expect(winner.locator(f"#{step}")).to_have_count(0)
    expect(card.locator(".outcome")).to_contain_text("It ran")
    if clicks:
        held[0].continue_()
        expect(card.locator(".form-error")).to_contain_text("answered by dashboard, who approved it: The parcel")

    refreshed(loser, desk)
    expect(card.locator(".form-error")).to_be_visible(visible=clicks)
    loser.reload()
    expect(card.locator(".outcome")).to_contain_text("dashboard approved it: The parcel was lost")
    expect(card.get_by_label("Reason")).to_have_value("Looks like fraud")
    card.get_by_role("button", name="Discard").click()
    expect(card).to_have_count(0)
    assert desk.paid(agent) == [900]


def test_what_is_typed_to_settle_a_call_outlasts_anothers_finding(site):
    page, desk, server = site
    run = desk.start(desk.agent(), 5, "later", until="running")
    step = eventually(lambda: desk.do(desk.harness.runs.steps(run.id)))[0].id
    cancel(desk, run)
    page.goto("/inbox")
    card = page.locator(f"#{step}")
    card.get_by_label("Its result").fill('{"held": 1.0}')
    server.api.post(f"/api/inbox/{step}/settle", json={"reason": "No trace", "happened": False, "reviewer": "bo"})
    expect(card.locator(".outcome")).to_contain_text("bo found that it did not happen: No trace")
    expect(card.get_by_label("Its result")).to_have_value('{"held": 1.0}')


def test_a_card_in_use_stays_when_its_call_moves_to_another_page(site):
    page, desk, _ = site
    agent = desk.agent()
    runs = [desk.start(agent, 900), desk.start(agent, 901)]
    page.goto(f"/inbox?skip={len(desk.do(desk.harness.runs.pending())) - 1}")
    card = page.get_by_role("article").filter(has_text="amount: 901")
    card.get_by_label("Reason").fill("Half a thought")
    cancel(desk, runs[0])
    refreshed(page, desk)
    expect(card.get_by_label("Reason")).to_have_value("Half a thought")
    card.get_by_role("button", name="Approve").click()
    assert eventually(lambda: desk.paid(agent)) == [901]


def test_an_approval_that_the_gate_denies_is_shown_as_denied(site):
    page, desk, server = site
    run = desk.start(agent := desk.agent(), 900)
    page.goto("/inbox")
    card = page.locator(f"#{desk.waiting(run).id}")
    card.get_by_text("Edit the arguments").click()
    expect(card.locator(".forecast")).to_contain_text("is allowed")
    server.api.post(f"/api/agents/{agent}/revoke", json={"reason": "fraud", "tool": "refund"})
    expect(card.locator(".forecast")).to_contain_text("is revoked")
    card.get_by_label("Reason").fill("All the same")
    card.get_by_role("button", name="Approve").click()
    expect(page.locator("#toasts .bad")).to_contain_text("It was denied, and did not run")
    expect(page.locator("#toasts .good")).to_have_count(0)
    assert desk.paid(agent) == []


@pytest.mark.parametrize("has_typed", [True, False], ids=["while typing", "while reading"])
def test_anothers_edit_keeps_the_typed_text_and_is_not_approved_unread(site, has_typed):
    page, desk, server = site
    run = desk.start(agent := desk.agent(more="escalate when: args.amount > 950, on: :refund"), 900)
    step, card = desk.waiting(run).id, card_of(page, desk, run)
    reason = card.get_by_label("Reason")
    reason.fill("900 is right" if has_typed else "")
    edit = {"reason": "More", "arguments": {"order": agent, "amount": 990}}
    assert server.api.post(f"/api/inbox/{step}/approve", json=edit).status_code == 200
    expect(card.locator(".remarks")).to_contain_text(re.compile("has changed since.*amount: 990"))
    if not has_typed:
        reason.fill("900 is right")
    assert '"amount": 990' in card.get_by_label("Arguments, as JSON").input_value()
    card.get_by_role("button", name="Approve").click()
    expect(card.locator(".form-error")).to_contain_text("has changed since it was shown")
    # The second half of a double click.
    card.get_by_role("button", name="Approve").dispatch_event("click", {"detail": 2})
    refreshed(page, desk)
    expect(reason).to_have_value("900 is right")
    assert desk.paid(agent) == []
    card.get_by_role("button", name="Approve").click()
    assert eventually(lambda: desk.paid(agent)) == [990]


def test_the_editor_gives_back_exactly_what_it_was_given(site):
    page, desk, _ = site
    given = {"id": 2**64 + 1, "rate": 1.0, "fee": 0.1, "memo": "\u202e003  a\r\n\u200b</textarea>&amp;\U000e0041"}
    agent = desk.agent(more="escalate when: true, on: :hold")
    with desk.harness.guard(agent, thread_id=agent) as guard:
        step = guard.authorize("hold", {"order": "A1", **given}, call_id="c").step
        page.goto(f"/inbox/{step}")
        page.get_by_text("Edit the arguments").click()
        editor = page.get_by_label("Arguments, as JSON")
        assert editor.input_value().isascii()
        editor.fill(editor.input_value().replace("A1", "A2"))
        page.get_by_label("Reason").fill("Another order")
        page.get_by_role("button", name="Approve as edited").click()
        expect(page.locator("#toasts")).to_contain_text("It has not run yet")
        allowed = guard.authorize("hold", {"order": "A1", **given}, call_id="c")
        guard.complete("c")
    assert json.dumps(allowed.arguments) == json.dumps({"order": "A2", **given})

"""Each action, clicked in a browser, against runs in another process than the server's."""

import re

from playwright.sync_api import expect


def confirm(page, button, reason="Asked by the auditors"):
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name=button).click()


def test_a_run_stays_pinned_while_its_agent_is_replaced_and_then_retired(page, desk):
    agent = desk.agent()
    run = desk.start(agent, 150, "later", until="running")
    page.goto(f"/runs?agent={agent}")
    page.get_by_role("row", name=agent).get_by_role("cell").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Run of {agent}@1")

    desk.agent(agent, revision=2, limit=100)
    expect(page.locator("#pinned")).to_contain_text("New runs get revision 2")
    page.goto("/generations")
    expect(page.locator(f"#{run.generation_id}")).to_contain_text(re.compile(f"draining.*Held by.*{agent}@1", re.S))

    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Retire…").click()
    expect(page.locator("#runs-it-touches")).to_contain_text(f"{agent}@1")
    confirm(page, f"Retire {agent}")
    page.locator("#pinned-runs").get_by_title(run.id).click()
    expect(page.locator("#pinned")).to_contain_text("retired")

    desk.released.add(agent)
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    assert desk.paid(agent) == [150], "revision 2 would have denied it"


def test_a_lost_run_is_resumed(page, desk):
    agent = desk.agent()
    page.goto(f"/runs?state=lost&agent={agent}")
    desk.crash(agent, "before")
    page.get_by_role("row", name=agent).get_by_role("cell").first.click()
    page.get_by_role("link", name="Resume…").click()
    confirm(page, "Resume this run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    assert desk.paid(agent) == [5]


def test_cancelling_names_the_call_that_it_withdraws(page, desk):
    agent = desk.agent()
    run = desk.start(agent, 900)
    page.goto(f"/runs/{run.id}")
    page.get_by_role("link", name="Cancel…").click()
    expect(page.locator("#what-will-happen")).to_contain_text(re.compile("withdrawn.*amount: 900"))
    confirm(page, "Cancel this run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")
    assert desk.paid(agent) == []


def test_revoking_a_tool_denies_a_pinned_run_until_it_is_lifted(page, desk):
    agent = desk.agent()
    run = desk.start(agent, 10, "later", until="running")
    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Revoke…").click()
    page.get_by_label("What to revoke").select_option("refund")
    confirm(page, f"Revoke {agent}")
    expect(page.get_by_text("Revoked: the tool refund")).to_be_visible()
    desk.released.add(agent)
    assert (desk.ended(run).state, desk.paid(agent)) == ("failed", [])

    page.get_by_role("link", name="Lift…").click()
    confirm(page, "Lift")
    expect(page.get_by_text("no longer revoked")).to_be_visible()
    desk.start(agent, 20)
    assert desk.paid(agent) == [20]


def test_rolling_back_shows_the_meaning_and_refuses_a_stale_page(page, desk):
    agent = desk.agent()
    desk.agent(agent, revision=2, limit=100)
    desk.start(agent, 150)
    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Roll back…").click()
    expect(page.get_by_text("1 of 1 stored decision would flip")).to_be_visible()

    desk.agent()
    confirm(page, "Roll back", "Too strict")
    expect(page.locator("#problem")).to_contain_text("nothing was changed")
    expect(page.get_by_label("Reason")).to_have_value("Too strict")
    page.get_by_role("button", name="Roll back").dblclick()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{agent}@1")
    desk.agent(agent)


def test_a_rollback_that_would_weaken_a_floor_is_not_offered(page, desk):
    agent = desk.agent()
    desk.agent(agent, revision=2, more="floor entrench(args.amount < 700), on: [:refund]")
    page.goto(f"/agents/{agent}/rollback?revision=1")
    expect(page.locator("#this-would-be-refused")).to_contain_text("args.amount < 700")
    expect(page.get_by_label("Reason")).to_have_count(0)


def test_from_a_denial_on_the_overview_to_its_line_of_source(page, desk):
    agent = desk.agent(limit=77)
    page.goto("/")
    desk.start(agent, 78)
    page.get_by_role("link", name="hard args.amount <= 77").click()
    page.get_by_role("link", name=re.compile("amount: 78")).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile(rf"is denied: .*{agent}.cc2 line 8"))
    expect(page.locator("tr.lit")).to_contain_text("hard args.amount <= 77")
    page.locator("#gate-by-gate").get_by_role("link", name="line 8").click()
    expect(page.locator("#L8")).to_contain_text("hard args.amount <= 77")


def test_certificates_are_filtered_by_a_form_whose_address_can_be_shared(page, desk):
    agent = desk.agent()
    for amount in (11, 12, 5000):
        desk.start(agent, amount)
    page.goto("/certificates")
    rows = page.locator("tbody tr")
    page.get_by_label("Agent").fill(agent)
    page.get_by_label("Outcome").select_option("allow")
    expect(rows).to_have_count(2)
    page.get_by_label("Search").fill("AMOUNT: 12")
    page.get_by_label("Since").fill("1h")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    page.goto(page.url + "&run=nothing")
    expect(page.get_by_label("Agent")).to_have_value(agent)
    page.get_by_label("Until").fill("teatime")
    page.keyboard.press("Enter")
    expect(page.locator(".form-error")).to_contain_text("teatime is not a time")


def test_the_keyboard_reaches_pages_rows_and_search(page, desk):
    desk.agent()
    page.keyboard.type("ga")
    expect(page).to_have_url(re.compile("/agents$"))
    expect(page.locator("#connection")).to_have_text("Live")
    page.keyboard.press("/")
    expect(page.get_by_label("Search by name")).to_be_focused()
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/agents/."))

"""What a live refresh leaves alone, and what an address claims."""

from playwright.sync_api import expect


def test_only_whoever_has_just_acted_is_told_that_it_is_done(page, desk, server):
    agent, opened = desk.agent(), []
    page.goto(f"/agents/{agent}/revoke")
    page.on("request", lambda request: "done=" in request.url and opened.append(request.url))
    page.get_by_label("What to revoke").select_option("refund")
    page.get_by_label("Reason").fill("A drill")
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("#done")).to_contain_text("Done.")
    desk.agent(agent, revision=2)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{agent}@2")
    expect(page.locator("#done")).to_contain_text("A drill")
    assert "done=" not in page.url and "Done." not in server.api.get(opened[0]).text
    page.goto(opened[0])
    expect(page.locator("#done")).to_be_hidden()


def test_a_tick_stays_with_its_revision_when_a_newer_one_is_listed_above_it(page, desk):
    agent = desk.agent()
    desk.agent(agent, revision=2)
    page.goto(f"/agents/{agent}")
    page.locator("[name=pick][value='2']").check()
    desk.agent(agent, revision=3)
    expect(page.locator("[name=pick]")).to_have_count(3)
    expect(page.locator("[name=pick]:checked")).to_have_value("2")

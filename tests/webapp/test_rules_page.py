"""The Rules page in a browser, on each kind of store."""

import re

import pytest
from playwright.sync_api import expect

BY_ORDER = "total(:refund, :amount, where: it.args.order == args.order, within: hours(1), across: :threads)"
OBSERVED = "end\ngovern mode: :observe do\nhard args.amount < 30, on: [:refund]"


def test_from_the_list_to_a_clause_and_the_certificates_behind_its_figures(open_dashboard, each_store):
    desk, server = each_store
    agent = desk.agent(more=f"hard {BY_ORDER} <= 2500, on: [:refund]\n{OBSERVED}")
    for amount in (20, 50, 2_000):
        desk.start(agent, amount, order="<b>A\u202e1</b>")
    held = desk.start(agent, 900)
    page = open_dashboard(server, viewport={"width": 390, "height": 800})
    page.get_by_role("navigation").get_by_role("link", name="Rules").click()
    page.get_by_label("Agent").fill(agent)
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".clause", has_text="<= 1000")).to_contain_text(re.compile(r"3 allowed.*1 stopped", re.S))
    expect(page.locator(".clause", has_text="< 30")).to_contain_text("3 would have stopped")

    page.get_by_role("link", name="Never fired").click()
    expect(page.locator(".clause")).to_contain_text([re.compile("Never fired since .*, in 4 calls")])
    page.get_by_role("link", name="Limits").click()
    expect(page.locator(".usage li")).to_contain_text([re.compile(r"<b>A\\u202e1</b>.*70 of 2,500", re.S)])
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_role("link", name=re.compile("^All")).click()
    page.get_by_role("link", name="escalate when").click()
    expect(page.locator("#answers li", has_text="Still waiting")).to_contain_text("1 of 1")
    page.get_by_text("As a table").click()
    desk.do(desk.harness.runs.deny(desk.waiting(held), reviewer="ana"))
    expect(page.locator("#answers li", has_text="Denied")).to_contain_text("1 of 1")
    expect(page.get_by_role("img", name=re.compile("Calls allowed in each .*: 2 in all"))).to_be_visible()
    expect(page.get_by_role("columnheader", name="Overruled")).to_be_visible()

    page.locator("svg rect.escalated").click()
    expect(page.locator("#certificates h2")).to_have_text("1 call")
    page.go_back()
    page.get_by_label("Period").select_option("24h")
    expect(page).to_have_url(re.compile("period=24h"))
    page.locator("#answers li", has_text="Denied").get_by_role("link").click()
    expect(page.locator("#certificates tbody tr")).to_contain_text(["ana denied refund"])


def test_a_fuller_thread_that_the_list_left_out_is_one_click_away(page, desk):
    agent = desk.agent(more="hard total(:refund, :amount) <= 150, on: [:refund]")
    for amount in (149, *[1] * 6):
        desk.start(agent, amount)
    page.goto(f"/rules?show=limits&agent={agent}")
    expect(page.locator(".limit")).to_contain_text("A fuller thread may be missing")
    page.get_by_role("link", name="Read further back").click()
    expect(page.locator(".usage li").first).to_contain_text("149 of 150")
    expect(page.locator(".limit")).not_to_contain_text("may be missing")


def test_the_api_has_the_same_figures(desk, server):
    agent = desk.agent()
    desk.start(agent, 2_000)
    listing = server.api.get("/api/rules", params={"agent": agent, "scope": f"/agents/{agent}", "period": "7d"}).json()
    [clause] = [each for each in listing["items"] if each["text"].startswith("hard")]
    detail = server.api.get(f"/api/rules/{clause['id']}").json()
    behind = server.api.get(f"/api/rules/{clause['id']}/stopped?since=1h").json()
    assert clause["figures"]["verdicts"]["stopped"] == sum(detail["clause"]["figures"]["over_time"]["stopped"]) == 1
    assert (behind["total"], [each["outcome"] for each in behind["items"]]) == (1, ["deny"])


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("?period=soon", 400),
        ("?show=some", 400),
        ("?skip=-1", 400),
        ("?skip=999999&scope=%00/../&agent=%00%27", 200),
        ("/nothing", 404),
        ("/{id}/nothing", 400),
        ("/{id}/allowed?since=whenever", 400),
        ("/{id}/allowed?since=0001-01-01&until=9999-12-30", 200),
        ("/{id}/waiting?since=1h&until=2h", 200),
        ("/{id}/allowed?before=nothing", 400),
    ],
)
def test_an_odd_address(desk, server, address, status):
    clause, *_ = (
        server.api.get("/api/rules").json()["items"]
        or server.api.get(f"/api/rules?agent={desk.agent()}").json()["items"]
    )
    for root in ("/rules", "/api/rules"):
        assert server.api.get(root + address.format(id=clause["id"])).status_code == status

"""Every page, with markup in all that a user can write: accessible, within a phone's width, and inert."""

import html
import re
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from cc2.runtime.registry.errors import PublishRefused
from tests.webapp.desk import Desk
from tests.webapp.servers import Server

ROOT = Path(__file__).parents[2]
MARKUP = "<u class=loose>50%2F é?#"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server, and the address of each kind of page on it."""
    with closing(Desk(tmp_path_factory.mktemp("finish"))) as desk, Server(desk.store) as server:
        team = (ROOT / "templates/playground.cc2").read_text()
        desk.publish("team.cc2", team.replace("compose", "# compose"))
        desk.agent(MARKUP, more=f'hard args.order != "{MARKUP}!", on: [:refund] # {MARKUP}')
        run = desk.start(MARKUP, 900)
        desk.start(MARKUP, 50, order=f"{MARKUP}!")
        desk.start(MARKUP, 50)
        desk.agent(MARKUP, revision=2, limit=500)
        with pytest.raises(PublishRefused) as refusal:
            desk.publish("leaky.cc2", (ROOT / "examples/refused/leaky_pipeline.cc2").read_text())
        agent = f"/agents/{quote(MARKUP, safe='')}"
        server.api.post(f"/api{agent}/revoke", json={"reason": MARKUP, "reviewer": MARKUP, "tool": MARKUP})
        pages = [
            "/",
            "/inbox",
            "/runs",
            f"/runs/{run.id}",
            f"/runs/{run.id}/cancel",
            "/agents",
            agent,
            f"{agent}/revoke",
        ]
        pages += [f"{agent}/diff?old=1&new=2", f"{agent}/rollback?revision=1", "/generations", "/generations/3"]
        pages += ["/generations/diff?old=0&new=4", "/scopes?path=/odd", "/coalitions", "/coalitions/newsletter"]
        (refused,) = refusal.value.proofs
        pages += [f"/coalitions/{refused}", "/certificates", f"/certificates/{desk.waiting(run).certificate}"]
        pages += [
            f"/certificates/{refusal.value.certificate}",
            "/chain",
            "/playground",
            "/api",
            f"/runs/{quote(MARKUP)}",
        ]
        yield server, pages


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_every_page(site, open_dashboard, scheme, width):
    server, pages = site
    page = open_dashboard(server, color_scheme=scheme, viewport={"width": width, "height": 800})
    faults = []
    for address in pages:
        assert page.goto(address).status == (404 if address == pages[-1] else 200), address
        expect(page.get_by_text("Checking…")).to_have_count(0)
        assert page.locator(".loose").count() == 0, address
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append((address, "wider than the screen"))
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                faults.append((address, violation["id"], violation["nodes"][0]["html"]))
    assert faults == []


def test_every_link_leads_somewhere(site):
    server, pages = site
    written = "".join(server.api.get(address).text for address in pages[:-1])
    links = {html.unescape(link) for link in re.findall(r'href="(/[^"]*)"', written)}
    answers = {link: server.api.get(link, follow_redirects=True) for link in links}
    assert len(answers) > 50
    assert [link for link, answer in answers.items() if not answer.is_success] == []


def test_the_page_that_asks_for_the_token_takes_it(site, open_dashboard):
    server, _ = site
    page = open_dashboard(server)
    page.context.clear_cookies()
    assert page.goto("/agents").status == 401
    assert Axe().run(page).violations_count == 0
    assert server.printed == f"{server.url}/"
    page.get_by_label("Token").fill(server.address.partition("=")[2])
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()


def test_the_chosen_theme_outlasts_the_page(site, open_dashboard):
    page = open_dashboard(site[0], color_scheme="light")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto("/runs")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

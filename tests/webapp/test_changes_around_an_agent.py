"""Changes that keep an agent's revision: in a diff, in the search of generations, and in the scope tree."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.webapp.desk import Desk
from tests.webapp.servers import Server

PROGRAM = """
fact :trading, initially: {trading}
fact :elsewhere, initially: {elsewhere}
rule modest(), args.amount <= {modest}
scope "/shop" do
  capability :refund, args: [order: :string, amount: :number], cost: 3
  govern do
    hard args.amount <= {cap}, on: [:refund]
    hard modest(), on: [:refund]
    hard trading(), on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
  end
end
agent :manager, revision: "1" do
  capability :ask, args: [order: :string, amount: :number], delegates_to: :till0
  behavior :now do
    sequence do
      ask(order: input.order, amount: input.amount)
    end
  end
end
"""
TILL = """
agent :till{number}, revision: "{revision}", scope: "/shop/till{number}" do
  behavior :now, triggers_on: [:now] do
    sequence do
      refund(order: input.order, amount: input.amount)
    end
  end
end
"""


class Shop:
    """Seven tills under one scope, and the generation that each edit made."""

    def __init__(self, desk):
        self.desk, self.made, self.runs = desk, {}, {}
        self.values = {"trading": "true", "elsewhere": "true", "modest": 5000, "cap": 1000, "revision": 1}

    def edit(self, label, **values):
        self.values |= values
        tills = "".join(TILL.format(number=number, **self.values) for number in range(7))
        self.made[label] = self.desk.publish("shop.cc2", PROGRAM.format(**self.values) + tills).generation

    def start(self, label):
        self.runs[label] = self.desk.start("till0", 300)

    def diff(self, label):
        return f"/generations/diff?old={self.made[label] - 1}&new={self.made[label]}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with closing(Desk(tmp_path_factory.mktemp("shop"))) as desk, Server(desk.store) as server:
        shop = Shop(desk)
        shop.server = server
        shop.edit("first")
        shop.start("before")
        shop.edit("unrelated", elsewhere="false")
        shop.start("still before")
        shop.edit("scope", cap=800)
        shop.start("after")
        shop.edit("rule", modest=700)
        shop.edit("fact", trading="false")
        desk.agent("stranger")
        shop.edit("shared", revision=2)
        for action, more in (("rollback", {"revision": "1"}), ("retire", {})):
            server.api.post(f"/api/agents/till6/{action}", json={"reason": "Émile asked", **more}).raise_for_status()
            shop.made[action] = server.api.get("/api/overview").json()["generation"]["number"]
        yield shop


@pytest.fixture
def page(open_dashboard, shop):
    return open_dashboard(shop.server)


def card(page, heading):
    return page.locator("section.card", has=page.get_by_role("heading", name=heading, exact=True))


def found(shop, **query):
    items = shop.server.api.get("/api/generations", params=query).json()["items"]
    labels = {number: label for label, number in shop.made.items()}
    return [labels.get(each["generation"]["number"]) for each in items]


def test_a_scopes_edit_is_shown_first_and_only_older_runs_are_on_the_old_plan(page, shop):
    page.goto(shop.diff("scope"))
    till = card(page, "agent till0")
    expect(till).to_contain_text("2 live runs on the old plan")
    expect(till.get_by_title(shop.runs["after"].id)).to_have_count(0)
    expect(till).to_contain_text(re.compile(r"same revision.*\+ hard args.amount <= 800", re.S))
    expect(card(page, "scope /shop").locator("td.added", has_text="800")).to_be_visible()

    page.get_by_role("link", name="Swap").click()
    expect(till).to_contain_text("1 live run on the old plan")
    expect(till.get_by_title(shop.runs["after"].id)).to_be_visible()


@pytest.mark.parametrize(
    ("edit", "agent", "shown"),
    [
        ("rule", "till0", "+ hard args.amount <= 700"),
        ("fact", "till0", "trading: initially true -> false"),
        ("scope", "manager", "till0: scope /shop"),
    ],
)
def test_what_changed_around_an_agent_is_shown_with_it(page, shop, edit, agent, shown):
    page.goto(shop.diff(edit))
    expect(card(page, f"agent {agent}")).to_contain_text(shown)


def test_a_run_says_that_its_plan_is_old_though_its_revision_is_live(page, shop):
    shop.server.api.post("/api/agents/till0/rollback", json={"reason": "Back", "revision": "1"}).raise_for_status()
    shop.made["callee"] = shop.server.api.get("/api/overview").json()["generation"]["number"]
    page.goto(f"/runs/{shop.runs['before'].id}")
    expect(page.locator("#pinned")).to_contain_text("the same revision under another plan")
    assert found(shop, q="manager")[:5] == ["callee", "shared", "fact", "rule", "scope"]


def test_generations_are_searched_for_those_that_changed_an_agent(page, shop):
    assert found(shop, q="till6") == ["retire", "rollback", "shared", "fact", "rule", "scope", "first"]
    assert found(shop, q="éMILE") == ["retire", "rollback"]
    assert found(shop, q="elsewh") == ["unrelated", "first"]
    assert found(shop, q=f"gen_{shop.made['rule']:04d}") == ["rule"]
    assert found(shop, q="%") == []

    page.goto("/agents/till6")
    expect(page.locator("#changes")).to_contain_text("changed fact trading")
    page.locator("#changes").get_by_role("link", name="All").click()
    expect(page.get_by_role("searchbox")).to_have_value("till6")
    expect(page.locator(f"#gen_{shop.made['shared']:04d}")).to_contain_text("till6@1 with till6@2")
    assert found(shop, q="till6", before=shop.made["fact"], limit=2) == ["rule", "scope"]


def test_a_tick_survives_paging_searching_and_a_refresh(page, shop):
    newer, older = (f"gen_{shop.made[label]:04d}" for label in ("retire", "unrelated"))
    page.goto("/generations")
    page.get_by_label(f"Compare {newer}").check()
    page.get_by_role("link", name="Older").click()
    page.get_by_role("link", name="Newest").click()
    expect(page.get_by_label(f"Compare {newer}")).to_be_checked()
    shop.desk.agent("stranger", revision=2)
    expect(page.locator("#timeline")).to_contain_text("stranger@2")
    expect(page.locator("[name=pick]:checked")).to_have_attribute("aria-label", f"Compare {newer}")
    page.get_by_role("searchbox").fill("elsewhere")
    page.keyboard.press("Enter")
    page.wait_for_url("**q=elsewhere*")
    expect(page.locator("#ticked")).to_contain_text(newer)
    page.get_by_label(f"Compare {older}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{older} → {newer}")
    page.go_back()
    expect(page.locator("#ticked")).to_be_hidden()


def test_a_revisions_tick_survives_a_new_revision_and_a_look_at_another(page, shop):
    agent = shop.desk.agent()
    shop.desk.agent(agent, revision=2)
    page.goto(f"/agents/{agent}")
    page.get_by_label("Compare revision 2").check()
    shop.desk.agent(agent, revision=3)
    expect(page.get_by_label("Compare revision 3")).not_to_be_checked()
    page.locator("#revisions").get_by_role("link", name="@1").click()
    expect(page.get_by_label("Compare revision 2")).to_be_checked()
    page.get_by_label("Compare revision 3").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{agent}@2 → {agent}@3")


def test_scopes_shows_capabilities_and_keeps_its_place_in_another_generation(page, shop):
    def show(generation):
        page.get_by_label("Generation").fill(str(generation))
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto("/scopes?path=/shop")
    show(shop.made["first"])
    expect(page.locator("#chosen h2")).to_have_text("/shop")
    expect(page.locator("#capabilities tbody")).to_contain_text(re.compile(r"refund\(amount, order\).*own", re.S))
    page.get_by_role("link", name="till6").click()
    expect(page.locator("#capabilities tbody")).to_contain_text(re.compile(r"refund.*inherited.*/shop", re.S))

    show(shop.made["retire"])
    expect(page.locator("#absent")).to_contain_text("no scope /shop/till6")
    expect(page.locator("#chosen h2")).to_have_text("/shop")
    show(9999)
    expect(page.get_by_role("alert").filter(has_text="no generation")).to_be_visible()
    show(shop.made["first"])
    expect(page.locator("#chosen h2")).to_have_text("/shop/till6")

"""What the pages say that a change means."""

from playwright.sync_api import expect

SCOPE = 'scope "/agents/{}" do\n govern do\n hard args.amount <= 90, on: [:refund]\n end\nend\n'


def test_the_roll_back_page_compares_under_todays_scopes(page, desk):
    agent = desk.agent(limit=7_000)
    desk.publish("cap.cc2", SCOPE.format(agent))
    (desk.program / "cap.cc2").unlink()
    desk.agent(agent, revision=2, limit=300)
    page.goto(f"/agents/{agent}/rollback?revision=1")
    expect(page.locator(".notice", has_text="Looser:")).to_contain_text("was denied and is now")
    expect(page.get_by_text("Stricter:")).to_have_count(0)


def test_a_generations_diff_follows_a_fact_to_the_agents_that_read_it(page, desk):
    (desk.program / "open.cc2").write_text("fact :shop_open")
    agent = desk.agent(more="hard shop_open(), on: [:refund]")
    number = desk.publish("open.cc2", "fact :shop_open, initially: true").generation
    page.goto(f"/generations/diff?old={number - 1}&new={number}")
    expect(page.locator("#overall .badge")).to_have_text("looser")
    expect(page.locator("section.card:not(#overall)", has_text=agent)).to_contain_text("same revision")


def test_the_playground_calls_a_new_agent_looser(page):
    page.goto("/playground")
    expect(page.locator("#against-what-is-live")).to_contain_text("could not be run and now can")

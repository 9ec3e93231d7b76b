"""The page of a live coalition's run says where it stands."""

from playwright.sync_api import expect

from cc2 import Harness
from tests.runtime.teams.shared import team
from tests.webapp.servers import Server


def test_the_page_follows_the_steps_that_still_win(cc2, open_dashboard, tmp_path):
    (source := tmp_path / "team.cc2").write_text(team(""))
    store = tmp_path / "store.db"
    assert cc2("publish", source, "--store", store).code == 0
    harness = Harness(store=store)
    with Server(store, token=None) as server:
        page = open_dashboard(server)
        with harness.guard("ship") as guard:
            page.goto(f"/runs/{guard.run_id}")
            card = page.locator("#standing")
            expect(card).to_contain_text("within reach")
            expect(card.get_by_role("row").filter(has_text="yes")).to_contain_text(["build"])

            guard.complete(guard.authorize("build"))
            expect(card.get_by_role("row").filter(has_text="yes")).to_contain_text(["verify", "build"])
            guard.complete(guard.authorize("verify", {"version": "1"}), facts={"tested": True})
            guard.complete(guard.authorize("release", {"version": "1"}))
            expect(card).to_contain_text("reached its goal")
        expect(card).to_have_count(0)
    harness.run_sync(harness.stop())

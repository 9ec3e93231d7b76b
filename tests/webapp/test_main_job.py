"""From the examples' source to a retired agent, as a newcomer would do it."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.webapp.servers import Server

EXAMPLES = Path(__file__).parents[2] / "examples"
OTHERS = (EXAMPLES / "release_train", EXAMPLES / "shared_infrastructure")


def test_publish_twice_then_browse_diff_read_and_retire(cc2, open_dashboard, tmp_path):
    store = tmp_path / "store.db"
    assert cc2("publish", EXAMPLES / "support_desk", *OTHERS, "--store", store).code == 0
    with Server(store, token=None) as server:
        page = open_dashboard(server)
        assert "token" not in page.url
        page.get_by_role("navigation").get_by_role("link", name="Generations").click()
        expect(page.locator("#gen_0001")).to_contain_text("current")

        assert cc2("publish", EXAMPLES / "next_revision", *OTHERS, "--store", store).code == 0
        expect(page.locator("#gen_0002")).to_contain_text("replaced agent support@1 with support@2")
        expect(page.locator("#gen_0001")).to_contain_text("closed")
        page.get_by_label("Compare gen_0001").check()
        page.get_by_label("Compare gen_0002").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("gen_0001 → gen_0002")

        page.get_by_role("link", name="support", exact=True).click()
        page.get_by_label("Compare revision 1").check()
        page.get_by_label("Compare revision 2").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("support@1 → support@2")
        expect(page.locator("td.removed", has_text="1_000")).to_be_visible()
        expect(page.locator(".notice", has_text="Looser:")).to_contain_text(re.compile(r"refund\(.*was denied"))
        expect(page.locator(".notice", has_text="Stricter:")).to_contain_text("was allowed")

        page.get_by_role("navigation").get_by_role("link", name="Certificates").click()
        page.get_by_role("link", name=re.compile("the coalition ship_it@1 is admissible")).first.click()
        expect(page.locator("#gate-by-gate")).to_contain_text("strategic")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the event").click()
        assert json.loads(download.value.path().read_text())["type"] == "cc2.proof"

        page.goto("/agents/support")
        page.get_by_role("link", name="Retire…").click()
        expect(page.locator("#what-will-happen")).to_contain_text("gen_0003 is published without support@2")
        page.get_by_label("Reason").fill("The desk has closed")
        page.get_by_role("button", name="Retire support").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("retired")
        page.get_by_role("link", name="Read the certificate").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("The desk has closed")

        page.goto("/agents/qa/retire")
        page.get_by_label("Reason").fill("No more checks")
        page.get_by_label("Also retire ship_anyway, ship_it").check()
        page.get_by_role("button", name="Retire qa").click()
        page.get_by_role("navigation").get_by_role("link", name="Coalitions").click()
        expect(page.get_by_role("row", name="ship_it")).to_contain_text("retired")

        page.goto("/certificates")
        page.get_by_role("link", name="Verify the chain").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("The chain is intact")
        assert server.stop() == 0
    assert cc2("audit", "verify", "--store", store).code == 0

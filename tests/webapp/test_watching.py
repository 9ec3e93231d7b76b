"""What `cc2 serve --watch` does after a save is refused."""

import re
import subprocess
import sys

from playwright.sync_api import expect

from tests.webapp.servers import Server

TEAM = """
fact [:sent, :leaked]
agent :{agent} do
  capability :send, sets: [:sent]{risk}
end
"""
COALITION = """
coalition :outbox, agents: [:{agent}] do
  ensure sent()
  shield never(leaked())
end
"""
RISK = ", may_set: [:leaked]"


def program(agent="clerk", *, risk="", coalition=True):
    return (TEAM + (COALITION if coalition else "")).format(agent=agent, risk=risk)


def states(server, kind):
    return {(row.get("standing") or row)["name"]: (row.get("standing") or row)["state"] for row in items(server, kind)}


def items(server, kind):
    return server.api.get(f"/api/{kind}").json()["items"]


def test_the_advice_after_a_rename_works_and_the_save_is_tried_again(open_dashboard, tmp_path):
    store, file = tmp_path / "store.db", tmp_path / "team.cc2"
    file.write_text(program())
    with Server(store, "--watch", file) as server:
        page = open_dashboard(server)
        banner = page.locator("#watched")
        file.write_text(program("porter"))
        expect(banner).to_contain_text("is live, but is not in these files")
        assert "--prune" not in banner.inner_text()
        advice = re.search(r"cc2 (retire [\w -]+)", banner.inner_text())[1].split()
        subprocess.run([sys.executable, "-m", "cc2", *advice, "--store", store], check=True, capture_output=True)
        expect(banner).to_be_hidden()
        assert states(server, "agents") == {"clerk": "retired", "porter": "live"}
        assert states(server, "coalitions") == {"outbox": "live"}

        file.write_text(program("porter", coalition=False))
        banner.get_by_role("link", name="Retire outbox").click()
        page.get_by_label("Reason").fill("Not needed")
        page.get_by_role("button", name="Retire").click()
        expect(banner).to_be_hidden()
        assert states(server, "coalitions") == {"outbox": "retired"}
        # Each save was refused once: its own certificate is no reason to try again.
        assert len(items(server, "certificates?kind=publish&outcome=refused")) == 2


def test_a_refused_coalition_leaves_the_list_once_it_is_deleted_or_the_edit_is_undone(open_dashboard, tmp_path):
    file = tmp_path / "team.cc2"
    file.write_text(program(risk=RISK, coalition=False))
    with Server(tmp_path / "store.db", "--watch", file) as server:
        page = open_dashboard(server)
        page.goto("/coalitions")
        refused = page.get_by_role("row", name="refused")
        for broken, mended in [
            (program(risk=RISK), program(risk=RISK, coalition=False)),
            *[(program(risk=RISK), program())] * 2,
        ]:
            file.write_text(broken)
            expect(refused).to_have_count(1)
            file.write_text(mended)
            expect(refused).to_have_count(0)
        assert "A later change" not in server.api.get("/coalitions/outbox").text
        page.goto("/coalitions/outbox?refused=1")
        expect(page.locator("#refusal")).to_contain_text("mended or given up")

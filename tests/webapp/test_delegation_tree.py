"""A run's page shows each callee's steps under the call that delegated to it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from cc2 import Harness
from tests.support import office
from tests.support.office import ask, call, script
from tests.webapp.servers import Server

PROGRAM = """
agent :lead, runtime: "chat" do
  capability :ask_support, delegates_to: :support
  capability :ship
  govern do
    escalate when: args.amount > 100, on: :refund
    hard args.amount < 1000, on: :refund
  end
end
agent :support, runtime: "chat" do
  capability :lookup
  capability :ask_billing, delegates_to: :billing
end
agent :billing, runtime: "chat" do
  capability :refund
end
"""


async def paused_run(folder):
    harness = Harness(store=folder / "store.db")
    office.app(harness)
    (folder / "office.cc2").write_text(PROGRAM)
    async with harness:
        await harness.publish(folder / "office.cc2")
        billing = [ask("ask_billing", call("refund", amount=amount)) for amount in (5000, 200)]
        return await harness.agents.invoke("lead", script(call("ship"), ask("ask_support", call("lookup"), billing)))


def test_the_run_page_shows_the_tree(open_dashboard, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE", str(tmp_path))
    with ThreadPoolExecutor() as elsewhere:
        paused = elsewhere.submit(asyncio.run, paused_run(tmp_path)).result()
    [waiting] = paused.pending
    with Server(str(tmp_path / "store.db")) as server:
        page = open_dashboard(server)
        page.goto(f"/runs/{paused.run_id}")
        of_support = page.get_by_role("list", name="Steps of support")
        expect(of_support.locator("> li")).to_have_count(3)
        expect(of_support.locator(f"#{waiting.parent} #{waiting.id}")).to_contain_text("refund(amount: 200")
        page.locator(f"#{waiting.id}").get_by_role("link", name="Answer").click()
        expect(page.locator(f"#{waiting.id}")).to_contain_text("escalate when: args.amount > 100")

import asyncio
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from cc2 import Harness
from tests.webapp.servers import Server

SHOP = """rule order(id), last(:get_order, where: it.args.id == id).result
agent :shop do
  capability :get_order, args: [id: :string]
  capability :refund, args: [id: :string, amount: :number]
  govern do
    escalate when: args.amount > order(args.id).total, on: :refund, message: "More than was <b>paid</b>."
  end
  govern mode: :observe do
    hard order(args.id).status == "returned", on: :refund, message: "Wait for the goods."
  end
  behavior :refund_it do
    sequence do
      get_order(id: input.id)
      refund(id: input.id, amount: input.amount)
    end
  end
end
"""


def get_order(id: str) -> dict:
    return {"status": "sent", "total": 80}


def refund(id: str, amount: float) -> str:
    return "done"


async def fill(folder):
    (folder / "shop.cc2").write_text(SHOP)
    async with Harness(store=folder / "store.db") as harness:
        harness.install_tools(get_order, refund)
        await harness.publish(folder / "shop.cc2")
        for amount in (50, 90):
            await harness.agents.invoke("shop", {"id": "A1", "amount": amount})


def test_pages_show_messages_values_and_observed_rules(open_dashboard, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, fill(tmp_path)).result()
    with Server(tmp_path / "store.db") as server:
        page = open_dashboard(server)

        page.goto("/inbox")
        expect(page.locator("article strong", has_text="More than was <b>paid</b>.")).to_be_visible()
        expect(page.locator("article")).to_contain_text('order("A1").total is 80')

        page.goto("/agents/shop")
        expect(page.locator("li", has_text="observed only")).to_contain_text("Wait for the goods.")

        page.goto("/certificates")
        page.get_by_role("link", name="would deny it").click()
        expect(page.locator("#observed")).to_contain_text('order("A1").status is "sent"')
        expect(page.locator("#readings")).to_contain_text('.result.status is "sent"')

"""A WSGI app with one harness, which it makes and uses before its server forks. `test_hosts.py` serves it."""

import asyncio
import json
import os
from pathlib import Path

from cc2 import Harness, plugin

PROGRAM = """
fact :packed

scope "/" do
  plugin :till
end

agent :cashier do
  capability :pay
  capability :pack, sets: [:packed]
  govern do
    hard total(:pay, :amount) <= 10, on: [:pay]
  end
  behavior :pay do
    sequence do
      pay(amount: input.amount)
    end
  end
end

coalition :shipping, agents: [:cashier] do
  ensure packed()
  owns :cashier, &pack/1
end
"""


@plugin(name="till")
async def till(context):
    """Like a session, it works only on the event loop and in the process that opened it, and only until it closes."""
    loop, pid, requests = asyncio.get_running_loop(), os.getpid(), asyncio.Queue()

    async def answer():
        while True:
            (await requests.get()).set_result(None)

    context.create_task(answer())

    @context.tools.register
    async def pay(amount: int) -> int:
        assert (asyncio.get_running_loop(), os.getpid()) == (loop, pid)
        requests.put_nowait(answered := loop.create_future())
        await answered
        return amount


def pack() -> str:
    return "packed"


def opened(store, folder, **options):
    harness = Harness(store=store, **options)
    harness.register_plugin_type("till", till)
    harness.install_tools(pack)
    (path := Path(folder, "till.cc2")).write_text(PROGRAM)
    asyncio.run(harness.publish(path))
    return harness


async def work(harness, amount=1):
    paid = await harness.agents.invoke("cashier", {"amount": amount})
    shipped = await harness.agents.invoke("shipping", {})
    assert (paid.output["result"], shipped.facts["packed"]) == (amount, True)
    return paid.run_id


def create():
    harness = opened(os.environ["CC2_STORE"], ".")
    harness.run_sync(work(harness))

    def app(environ, start_response):
        wait = harness.run_sync if environ["PATH_INFO"] == "/shared" else asyncio.run
        run = wait(work(harness))
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"run": run, "pid": os.getpid()}).encode()]

    return app

"""An MCP server that is killed, between calls and inside one, and restarts. It writes what it does to a ledger."""

import asyncio
import os
import signal
from contextlib import nullcontext, suppress

from cc2 import Harness, RunFailed
from cc2.runtime.operations import revoking
from tests.support.mcp_servers import Till
from tests.support.stores import own_postgres

PROGRAM = """
agent :teller do
  plugin :mcp, server: "till"
  capability :refund
  capability :crash
  behavior :refund, triggers_on: [:refund] do
    sequence do
      refund(amount: input.amount)
    end
  end
  behavior :crash, triggers_on: [:crash] do
    sequence do
      crash()
    end
  end
end
"""
# The server's process is slow to start while the file that it is given exists, and says so in a second file.
SLOW_START = 'while [ -e "$0" ]; do touch "$0.seen"; sleep 0.05; done; exec "$@"'


async def drill(location, folder):
    """What breaks each check, by the check's name."""
    till, hold = Till(folder), folder / "hold"
    entry = {"command": "sh", "args": ["-c", SLOW_START, hold, till.entry["command"], *till.entry["args"]]}
    (folder / "teller.cc2").write_text(PROGRAM)

    async def refund(amount):
        """The id of the process that paid, or None."""
        with suppress(RunFailed):
            result = await harness.agents.invoke("teller", {"amount": amount}, event="refund")
            return int(result.output["result"]["pid"])

    async def kill(pid):
        os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(0.5)

    async with Harness(store=location) as harness, asyncio.timeout(120):
        harness.provide("mcp_servers", {"till": entry})
        await harness.publish(folder / "teller.cc2")
        await kill(await refund(1))
        await refund(2)
        with suppress(RunFailed):
            await harness.agents.invoke("teller", {}, event="crash")
        unknown = [step.tool for step in await harness.runs.pending()]
        await kill(await refund(3))

        hold.touch()
        waiting = asyncio.create_task(refund(4))
        while not hold.with_suffix(".seen").exists():
            await asyncio.sleep(0.05)
        await asyncio.to_thread(revoking.revoke, harness.store, "teller", reason="a drill")
        await asyncio.sleep(0.5)
        hold.unlink()
        await waiting
        unknown_at_end = [step.tool for step in await harness.runs.pending()]
    done = till.done()
    return {
        "a restarted MCP server gets each call once": [
            f"{each} {done.count(each)} times" for each in ("1.0", "2.0", "crashed", "3.0") if done.count(each) != 1
        ],
        "only the call that it died in is unknown": [
            str(each) for each in (unknown, unknown_at_end) if each != ["crash"]
        ],
        "no call is sent after a revocation during its restart": [each for each in done if each == "4.0"],
    }


def faults(database, folder):
    (folder := folder / "mcp").mkdir()
    with own_postgres() if database == "postgresql" else nullcontext() as server:
        return asyncio.run(drill(server.url if server else folder / "store.db", folder))

"""One process of a worker: `python -m` this module with `STORE FOLDER ACTION [RUN]`. Effects go to a file."""

import asyncio
import json
import os
import sys
from pathlib import Path

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from cc2.errors import Cc2Error
from cc2.runtime.composition.api.plugins import plugin
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import hello, replies, tool_loop, turn

MARKER = "marker-secret-90210"
PIN = "marker-pin-4471"
PROGRAM = """
agent :shop, revision: "1", runtime: "loop" do
  view tools: :all
  plugin :till, key: secret("TILL_KEY")
  capability :refund
  govern do
    escalate when: args.amount > 200, on: [:refund]
  end
end

agent :clerk, revision: "1" do
  plugin :till, key: secret("TILL_KEY")
  capability :count
  capability :sign, args: [key: :secret]
  capability :crash
  behavior :close_up do
    sequence do
      count()
      sign()
      crash(after: result.signed)
      count()
    end
  end
end

agent :sweeper do
  plugin :till, key: secret("TILL_KEY")
  capability :export
  capability :sweep, args: [drawer: :string]
  behavior :go do
    sequence do
      export()
      sweep()
    end
  end
end
"""


def till(effects):
    def note(effect):
        with effects.open("a") as file:
            print(effect, file=file)

    @plugin(name="till")
    async def setup(context):
        key = context.config["key"]

        @tool(response_format="content_and_artifact")
        def count():
            """Counts."""
            note("count")
            return f"counted with {key}", {"key": key}

        def refund(amount: int):
            note(f"refund {amount}")

        def leak():
            raise ValueError(f"bad key {key}")

        def sign(key: str):
            note(f"sign {key == PIN}")
            return {"signed": 1}

        def crash(after: int):
            note("crash")
            os._exit(9)

        def export():
            note("export")
            return {"drawer": "left", "rows": "x" * 1_100_000}

        def sweep(drawer: str = "all"):
            note(f"sweep {drawer}")

        context.hooks.add("after_tool", lambda call, _: call.tool == "export" and os._exit(9))
        for each in (count, refund, leak, sign, crash, export, sweep):
            context.tools.register(each)

    return setup


async def model(state):
    if isinstance(state["messages"][-1], ToolMessage):
        return {"messages": [AIMessage("done")]}
    refunds = [(f"r{amount}", "refund", {"amount": amount}) for amount in (300, 400)]
    return {"messages": [turn(("c", "count", {}), *refunds, ("l", "leak", {}))]}


async def live(store, folder, action, run=None):
    async with TestHarness(store=store, secrets={"TILL_KEY": MARKER}, lease_seconds=1) as harness:
        harness.register_plugin_type("till", till(folder / "effects"))
        harness.register_agent(harness.agent(tool_loop(model=model, version="2" if action == "upgraded" else "1")))
        if run is not None:
            result = await harness.runs.resume(run)
        else:
            (folder / "shop.cc2").write_text(PROGRAM)
            await harness.publish([folder / "shop.cc2"])
            result = await harness.agents.invoke(action, hello() if action == "shop" else {"key": PIN})
        answers = {
            name: [message.status, message.content, message.artifact] for name, message in replies(result).items()
        }
        return {"run": result.run_id, "pending": [step.id for step in result.pending], "answers": answers}


if __name__ == "__main__":
    try:
        print(json.dumps(asyncio.run(live(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:]))))
    except Cc2Error as error:
        print(json.dumps({"refused": str(error)}))

"""cc2's main job, through its public names only: `python main_job.py STORE`, in an empty folder.

test_lowest_versions.py runs it in an environment that has the lowest version of every dependency, and no test tools.
"""

import asyncio
import sys
from datetime import date
from pathlib import Path

from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic import AnyUrl

from cc2 import MODEL, Harness, HarnessRunContext, PublishRefused, RunFailed
from cc2.langgraph import AgentDefinition, HarnessMiddleware, LangGraphAgent, harness_tool_node
from cc2.otel import OpenTelemetrySink
from cc2.testing import FakeChatModel

PROGRAM = """
fact [:packed, :shipped]

scope "/bank" do
  capability :pay, args: [amount: :number]
  govern do
    floor entrench(args.amount <= LIMIT), on: [:pay]
    escalate when: args.amount > 100, on: [:pay]
  end
end

agent :cashier, scope: "/bank/cashier" do
  behavior :pay_invoice, triggers_on: [:invoice] do
    sequence do
      pay(amount: input.amount)
    end
  end
end

agent :graph_clerk, scope: "/bank/graph", runtime: "graph" do
end

agent :langchain_clerk, scope: "/bank/langchain", runtime: "langchain" do
end

agent :packer do
  capability :pack, sets: [:packed]
end

agent :driver do
  capability :ship, requires: packed(), sets: [:shipped]
end

coalition :delivery, agents: [:packer, :driver] do
  ensure shipped()
  owns :packer, &pack/1
  owns :driver, &ship/1
end

agent :calculator do
  plugin :mcp, server: "sums"
  capability :add
  behavior :add_up, triggers_on: [:numbers] do
    sequence do
      add(a: 2, b: 3)
    end
  end
end

agent :writer, runtime: "chat" do
  provider model: :chat_model
  plugin :chat_model, model: "unused", base_url: "http://127.0.0.1:9/v1", api_key: secret("MODEL_KEY")
end
"""

MCP_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums", log_level="ERROR")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
"""

effects = []


def pay(amount: float, due: date = date(2030, 1, 1), receipt: AnyUrl | None = None) -> str:
    """Pays an amount."""
    effects.append(amount)
    return f"paid {amount:g}"


def pack() -> None:
    effects.append("pack")


def ship() -> None:
    effects.append("ship")


def build_graph(inputs):
    async def model(state, runtime):
        return {"messages": [await runtime.context.require_capability(MODEL).ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState, context_schema=HarnessRunContext)
    graph.add_node("model", model)
    graph.add_node("tools", harness_tool_node(inputs.tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph


def make_harness(store, responses):
    harness = Harness(store=store, secrets={"MODEL_KEY": "not-a-real-key"})
    harness.telemetry.add_sink(OpenTelemetrySink())
    harness.install_tools(pay, pack, ship)
    harness.provide("mcp_servers", {"sums": {"command": sys.executable, "args": ["-c", MCP_SERVER]}})
    harness.provide(MODEL, FakeChatModel(responses=responses))
    harness.register_agent(LangGraphAgent(AgentDefinition(name="graph", version="1", build=build_graph)))
    agent = create_agent(FakeChatModel(responses=responses), [pay], middleware=[HarnessMiddleware()])
    harness.register_agent(LangGraphAgent.from_graph(agent, name="langchain", version="1"))
    return harness


def program(limit):
    Path("bank.cc2").write_text(PROGRAM.replace("LIMIT", str(limit)))
    return "bank.cc2"


async def raised(kind, awaitable):
    try:
        await awaitable
    except kind as error:
        return str(error)
    raise AssertionError(f"{kind.__name__} was not raised")


async def main(store):
    large_payment = {"name": "pay", "args": {"amount": 300, "receipt": "https://example.com/7"}}
    async with make_harness(store, [large_payment]) as harness:
        invoke = harness.agents.invoke
        await harness.publish(program(limit=500))
        assert "floor" in await raised(PublishRefused, harness.publish(program(limit=900)))
        assert (await harness.publish(program(limit=400))).changed

        assert (await invoke("cashier", {"amount": 60})).output["result"] == "paid 60"
        assert "args.amount <= 400" in await raised(RunFailed, invoke("cashier", {"amount": 450}))
        await invoke("delivery")
        assert "5" in str((await invoke("calculator", {})).output["result"])

        paused = [await invoke("cashier", {"amount": 200})]
        for name in ("graph_clerk", "langchain_clerk"):
            paused.append(await invoke(name, {"messages": ["Pay 300."]}, thread_id=name))
        assert effects == [60, "pack", "ship"], effects

    # A second harness has nothing in memory, so it resumes from the store and the checkpoints alone.
    async with make_harness(store, ["Paid."]) as harness:
        results = []
        for run in paused:
            await harness.runs.approve(run.pending[0], reviewer="ana")
            results.append(await harness.runs.resume(run.run_id))
        assert [results[0].output["result"], results[1].text, results[2].text] == ["paid 200", "Paid.", "Paid."]
        assert effects[3:] == [200, 300, 300], effects


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

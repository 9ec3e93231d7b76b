"""The tool that every way in governs. Run as a script, it is a LangGraph worker, a guard's host or an MCP server.

A worker or a host reads one request on each line, and answers each as soon as it can.
"""

import asyncio
import json
import sys
from pathlib import Path

WAY, LEDGER, *STORE = sys.argv[1:] if __name__ == "__main__" else (None, None)


async def pay_into(ledger, to, amount, pin):
    with Path(ledger).open("a") as file:
        print(json.dumps([to, amount, pin]), file=file)
    if amount == 13:
        await asyncio.Event().wait()
    return f"paid {amount} with {pin}"


async def pay(to: str, amount: int, pin: str) -> str:
    """Pays. With the amount 13 it pays, and then never answers."""
    return await pay_into(LEDGER, to, amount, pin)


class Model:
    """Asks for the call that the user's message holds, and then repeats its result."""

    def bind_tools(self, tools):
        return self

    async def ainvoke(self, messages):
        from langchain_core.messages import AIMessage

        if messages[-1].type == "tool":
            return AIMessage(messages[-1].text)
        arguments = json.loads(messages[-1].text) | {"pin": PIN}
        return AIMessage("", tool_calls=[{"id": "1", "name": "pay", "args": arguments}])


PIN = "marker-61904"


async def in_a_graph(harness, agent, thread, call_id, arguments, approved):
    if approved:
        result = await harness.agents.invoke(agent, thread_id=thread, idempotency_key=f"{agent} {call_id} resumed")
    else:
        message = json.dumps({name: arguments[name] for name in ("to", "amount")})
        result = await harness.agents.invoke(agent, message, thread_id=thread, idempotency_key=f"{agent} {call_id}")
    return result.text or "it waits"


async def in_a_guard(harness, agent, thread, call_id, arguments, approved):
    async with harness.guard(agent, thread_id=thread) as guard:
        decision = await guard.authorize("pay", arguments, call_id=call_id)
        if decision.outcome == "allow":
            decision = await guard.complete(call_id, result=await pay(**decision.arguments))
    return decision.result or decision.message


async def answer_requests():
    from cc2 import MODEL, Harness
    from cc2.errors import Cc2Error

    async def answer(number, request):
        try:
            text = await (in_a_graph if WAY == "langgraph" else in_a_guard)(harness, *request)
        except Cc2Error as error:
            text = str(error)
        print(json.dumps([number, text]), flush=True)

    harness = Harness(store=STORE[0], lease_seconds=4)
    if WAY == "langgraph":
        harness.provide(MODEL, Model())
        harness.install_tools(pay)
    async with harness, asyncio.TaskGroup() as group:
        while line := await asyncio.to_thread(sys.stdin.readline):
            group.create_task(answer(*json.loads(line)))


if WAY == "mcp":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("till", log_level="CRITICAL")
    server.add_tool(pay, structured_output=False)
    server.run()
elif WAY:
    asyncio.run(answer_requests())

"""Three agents over shared infrastructure. A new revision reuses what it can, and a run keeps the one it began on.

Run it with `python -m cc2.examples.agent_composition`.
"""

import asyncio
import sqlite3
from dataclasses import replace
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from cc2 import DATABASE, MODEL, AgentSpec, Harness, HarnessRunContext, PluginContext, plugin
from cc2.langgraph import AgentDefinition, GraphBuildInputs, LangGraphAgent
from cc2.testing import FakeChatModel

ONE = ">=1,<2"

RESEARCH = AgentSpec(
    name="research",
    revision="7",
    runtime_ref="survey",
    capabilities=["model", "database", "tools"],
    requires={"model": ONE, "database": ONE},
    tools=["web-search"],
    profile="reasoning",
    plugins={"search": {}},
)
FINANCE = AgentSpec(
    name="finance",
    revision="17",
    runtime_ref="survey",
    capabilities=["model", "database", "erp"],
    requires={"model": ONE, "database": ONE, "erp": ONE},
    tools=["spreadsheet"],
    profile="reasoning",
    plugins={"ledger": {}},
)
SUPPORT = AgentSpec(
    name="support",
    revision="3",
    runtime_ref="survey",
    capabilities=["model", "tools"],
    requires={"model": ONE},
    tools=["ticket-lookup"],
    profile="fast",
    plugins={"tickets": {}},
)


@plugin(name="database", provides=[DATABASE])
async def database(context: PluginContext) -> None:
    connection = sqlite3.connect(":memory:")
    context.cleanup(connection.close)
    connection.executescript("CREATE TABLE invoices (amount); INSERT INTO invoices VALUES (120), (80)")
    context.provide(DATABASE, connection)


@plugin(name="ledger", provides=["erp"], requires={DATABASE: ONE})
async def ledger(context: PluginContext) -> None:
    connection = context.require(DATABASE)

    async def spreadsheet() -> str:
        return f"invoices total {connection.execute('SELECT sum(amount) FROM invoices').fetchone()[0]}"

    context.provide("erp", connection)
    context.tools.register(spreadsheet)


@plugin(name="search")
async def search(context: PluginContext) -> None:
    context.tools.register(lambda: "3 pages found", name="web-search")


@plugin(name="tickets")
async def tickets(context: PluginContext) -> None:
    context.tools.register(lambda: "2 tickets open", name="ticket-lookup")


class Survey(TypedDict, total=False):
    wait: bool
    capabilities: list[str]
    answers: dict[str, str]


def build(inputs: GraphBuildInputs) -> StateGraph[Any, Any, Any, Any]:
    """Reports what the run can see, by calling each of its tools."""

    async def survey(state: Survey, runtime: Runtime[HarnessRunContext]) -> Survey:
        if state.get("wait"):
            interrupt("go on?")
        answers = {tool.name: await tool.ainvoke({}) for tool in inputs.tools}
        return {"capabilities": list(runtime.context.capabilities), "answers": answers}

    return StateGraph(Survey, context_schema=HarnessRunContext).add_node("survey", survey).add_edge(START, "survey")


async def main() -> None:
    async with Harness() as harness:
        harness.install(database)
        harness.provide(MODEL, FakeChatModel())
        for kind in (search, ledger, tickets):
            harness.register_plugin_type(kind.name, kind)
        harness.register_agent(LangGraphAgent(AgentDefinition(name="survey", version="1", build=build)))
        for spec in (RESEARCH, FINANCE, SUPPORT):
            harness.agents.install(spec)
        for spec in (RESEARCH, FINANCE, SUPPORT):
            print(spec.name, (await harness.agents.invoke(spec.name, {})).output)
        print(harness.diagnostics.explain_agent("finance").to_text())

        await harness.agents.invoke("finance", {"wait": True}, thread_id="audit")
        plugins: dict[str, Any] = {"ledger": {}, "search": {}}
        harness.agents.replace(replace(FINANCE, revision="18", plugins=plugins, tools=["spreadsheet", "web-search"]))
        print("mounted:", *(await harness.reconcile()).mounted)
        print(harness.diagnostics.diff_agents("finance", "17", "18").to_text())

        new = await harness.agents.invoke("finance", {})
        pinned = await harness.agents.invoke("finance", thread_id="audit", resume="yes")
        for label, result in (("a new run", new), ("the paused run", pinned)):
            print(f"{label} is finance@{result.agent_revision}, with {', '.join(result.output['answers'])}")


if __name__ == "__main__":
    asyncio.run(main())

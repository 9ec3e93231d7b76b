"""cc2 changes nothing for a graph that it does not run."""

import subprocess
import sys

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy

from tests.runtime.adapters.graphs import hello, one_node, refunding, turn

# Prints each global, class attribute and registry of LangGraph's and LangChain's that importing cc2 changes.
COMPARE = """
import importlib, pkgutil, sys
import langchain.agents, langchain_core.tracers.context, langgraph.func, langgraph.graph, langgraph.prebuilt

def snapshot():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(("langgraph", "langchain")):
            for key, value in list(vars(module).items()):
                found[name, key] = id(value), len(value) if type(value) in (list, dict, set) else None
                if isinstance(value, type) and value.__module__ == name:
                    found |= {(name, key, member): id(each) for member, each in vars(value).items()}
    return {key: value for key, value in found.items() if not key[-1].startswith("__")}

before = snapshot()
import cc2.langgraph, cc2.testing, cc2.runtime.adapters as adapters
for module in pkgutil.walk_packages(adapters.__path__, "cc2.runtime.adapters."):
    importlib.import_module(module.name)
after = snapshot()
print(len(before) > 1000, [key for key in before if before[key] != after.get(key)])
"""


def test_importing_cc2_patches_and_registers_nothing():
    ended = subprocess.run([sys.executable, "-c", COMPARE], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("True []\n", "")


async def test_after_a_run_another_graph_calls_raw_tools_and_retries_as_langgraph_does(harness, shop):
    async def idle(state, tools):
        pass

    await shop(one_node(idle))
    await harness.agents.invoke("shop", hello())
    raw, namespaces, handlers = refunding(paid := []), [], []

    @tool
    def look(callbacks=None):
        """Notes who is listening."""
        handlers.extend(callbacks.handlers)

    async def note(state, config):
        namespaces.append(config["configurable"]["checkpoint_ns"].count("|"))

    inner = StateGraph(MessagesState).add_node(note).add_edge(START, "note").compile()

    async def flaky(state):
        await inner.ainvoke(state)
        if len(namespaces) == 1:
            raise ConnectionError

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([raw, look]))
    graph.add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    graph.add_edge(START, "tools").add_edge("tools", "flaky")
    await graph.compile().ainvoke({"messages": [turn(("a", "refund", {"amount": 900}), ("b", "look", {}))]})

    # In a retry LangGraph gives the subgraph the next number, which adds a part to its namespace.
    assert (paid, namespaces, handlers) == ([900], [1, 2], [])

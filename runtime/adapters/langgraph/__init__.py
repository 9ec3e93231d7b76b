"""The LangGraph adapter: runs users' graphs under a harness, with every tool call through the gate.

Start with `agents/graph_runtime.py`, which runs a graph, and `tools/invocation.py`, which makes one of its calls.
`checkpoints/` keeps a graph's state, and `steps/` lets behaviors and coalitions call tools that use LangGraph.
"""

from .agents import AgentDefinition, GraphBuildInputs, GraphCache, LangGraphAgent
from .errors import ToolCallError, UngatedCall
from .tools import harness_tool_node

__all__ = [
    "AgentDefinition",
    "GraphBuildInputs",
    "GraphCache",
    "LangGraphAgent",
    "ToolCallError",
    "UngatedCall",
    "harness_tool_node",
]

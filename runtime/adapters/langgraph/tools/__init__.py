"""The way of a tool call from a graph to the gate and back.

A graph holds the proxies of `gated_tools.py`. Each call of one is a `ToolInvocation`, in `invocation.py`.
"""

from .call_keys import CallKey
from .gated_tools import Toolset, gate_tool_nodes, gated, harness_tool_node, toolset_of, unknown_tool
from .graph_run import GRAPH_RUN, RUN_ID, TENANT_ID, Graph, GraphRun, config_in_run, trace_metadata
from .interrupts import ANSWERS_TASK, answers_in, for_tools, is_approval, stored_answers
from .invocation import ToolInvocation
from .malformed_calls import malformed_answers
from .raw_tool_guard import TASK, guarding_raw_tools
from .replies import Reply, from_the_store, tool_messages
from .runners import RUNTIME, Runner, is_tool_runtime, runners_of

__all__ = [
    "ANSWERS_TASK",
    "GRAPH_RUN",
    "RUNTIME",
    "RUN_ID",
    "TASK",
    "TENANT_ID",
    "CallKey",
    "Graph",
    "GraphRun",
    "Reply",
    "Runner",
    "ToolInvocation",
    "Toolset",
    "answers_in",
    "config_in_run",
    "for_tools",
    "from_the_store",
    "gate_tool_nodes",
    "gated",
    "guarding_raw_tools",
    "harness_tool_node",
    "is_approval",
    "is_tool_runtime",
    "malformed_answers",
    "runners_of",
    "stored_answers",
    "tool_messages",
    "toolset_of",
    "trace_metadata",
    "unknown_tool",
]

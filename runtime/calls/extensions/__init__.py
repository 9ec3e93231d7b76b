"""What an app adds to a call: tools, hooks and policy providers. Plugins register them, and the call uses them."""

from .awaiting import maybe_await
from .hooks import Hook, HookPoint, HookRefused, Hooks, ToolCall, ToolOutcome, copy_containers
from .policy import GrantPolicy, PolicyDecision, PolicyProvider, authorize
from .threads import DEFAULT_TOOL_THREADS, RESERVED_THREAD, NoThread, ToolThread, ToolThreads, run_blocking
from .tools import FunctionTool, MountedTool, RemoteTool, Tool, ToolPolicy, VisibleTool, as_tool, parameters_of

__all__ = [
    "DEFAULT_TOOL_THREADS",
    "RESERVED_THREAD",
    "FunctionTool",
    "GrantPolicy",
    "Hook",
    "HookPoint",
    "HookRefused",
    "Hooks",
    "MountedTool",
    "NoThread",
    "PolicyDecision",
    "PolicyProvider",
    "RemoteTool",
    "Tool",
    "ToolCall",
    "ToolOutcome",
    "ToolPolicy",
    "ToolThread",
    "ToolThreads",
    "VisibleTool",
    "as_tool",
    "authorize",
    "copy_containers",
    "maybe_await",
    "parameters_of",
    "run_blocking",
]

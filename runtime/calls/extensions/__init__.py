"""What an app adds to a call: tools, hooks and policy providers. Plugins register them, and the call uses them."""

from .awaiting import maybe_await
from .hooks import Hook, HookPoint, HookRefused, Hooks, ToolCall, ToolOutcome, copy_containers
from .policy import GrantPolicy, PolicyDecision, PolicyProvider, authorize
from .tools import FunctionTool, MountedTool, RemoteTool, Tool, ToolPolicy, VisibleTool, as_tool, parameters_of

__all__ = [
    "FunctionTool",
    "GrantPolicy",
    "Hook",
    "HookPoint",
    "HookRefused",
    "Hooks",
    "MountedTool",
    "PolicyDecision",
    "PolicyProvider",
    "RemoteTool",
    "Tool",
    "ToolCall",
    "ToolOutcome",
    "ToolPolicy",
    "VisibleTool",
    "as_tool",
    "authorize",
    "copy_containers",
    "maybe_await",
    "parameters_of",
]

"""Run LangGraph graphs under a harness."""

from typing import TYPE_CHECKING, Any

from cc2.errors import MissingExtraError

try:
    from cc2.runtime.adapters.langgraph import (
        AgentDefinition,
        GraphBuildInputs,
        GraphCache,
        LangGraphAgent,
        ToolCallError,
        UngatedCall,
        harness_tool_node,
    )
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("lang"):
        raise
    raise MissingExtraError("langgraph", "cc2.langgraph") from error

from cc2.runtime.runs import HarnessRunContext

if TYPE_CHECKING:
    from cc2.runtime.adapters.langgraph.middleware import HarnessMiddleware as HarnessMiddleware

__all__ = [
    "AgentDefinition",
    "GraphBuildInputs",
    "GraphCache",
    "HarnessRunContext",
    "LangGraphAgent",
    "ToolCallError",
    "UngatedCall",
    "harness_tool_node",
]


def __getattr__(name: str) -> Any:
    """HarnessMiddleware needs LangChain as well, so it is loaded only when it is asked for."""
    if name != "HarnessMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from cc2.runtime.adapters.langgraph.middleware import HarnessMiddleware
    except ModuleNotFoundError as error:
        raise MissingExtraError("langchain", "HarnessMiddleware") from error
    return HarnessMiddleware

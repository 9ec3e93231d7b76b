"""The telemetry span of a tool's execution. It holds no argument, result or error text, as any may be private."""

from typing import Any, assert_never

from .execution import Allowed
from .interfaces import Caller
from .requests import ToolCancelled, ToolEnd, ToolInterrupted, ToolRaised, ToolReturn, ToolTimedOut


def span_attributes(caller: Caller, allowed: Allowed) -> dict[str, Any]:
    step, call = allowed.step, allowed.call
    return {
        "agent": step.actor,
        "agent_revision": step.revision,
        "generation_id": caller.generation_id,
        "run_id": caller.run_id,
        "thread_id": caller.thread_id,
        "tool": step.tool,
        "tool_description": getattr(call.tool and call.tool.tool, "description", None),
        "tool_call_id": step.call_id if call.request.from_model else None,
        "call": step.id,
        "certificate": step.certificate,
    }


def error_type(end: ToolEnd) -> str | None:
    """The class of what the tool raised, or a word for another failure. None if it returned or paused."""
    match end:
        case ToolReturn():
            return "tool_error" if end.failed else None
        case ToolRaised(error):
            return type(error).__name__
        case ToolTimedOut():
            return "timeout"
        case ToolCancelled():
            return "cancelled"
        case ToolInterrupted():
            return None
        case _:
            assert_never(end)

"""Chooses the runtime for an agent or a coalition that has none registered."""

from importlib import import_module
from typing import Any

from cc2.compiler.model import AgentPlan, CoalitionPlan, Text
from cc2.errors import MissingExtraError

from ..runs import AgentRuntime
from .behaviors import BehaviorRuntime
from .coalitions import CoalitionRuntime
from .step_caller import StepCaller

CHAT = "chat"
PROMPT = "prompt"


def builtin_runtime(plan: AgentPlan | CoalitionPlan, behavior: str | None = None) -> AgentRuntime | None:
    """None for an agent that is neither running a behavior nor a chat, or a coalition that names another runtime."""
    if isinstance(plan, CoalitionPlan):
        if plan.runtime != CHAT:
            return None if plan.runtime else CoalitionRuntime(plan, step_caller_type())
    elif behavior is not None:
        return BehaviorRuntime(plan, step_caller_type())
    elif plan.runtime != CHAT and (plan.runtime is not None or own_prompt(plan) is None):
        return None
    if (adapter := _from_langgraph_adapter("agents.chat")) is None:
        raise MissingExtraError("langgraph", f"running {plan.name}")
    runtime: AgentRuntime = adapter.ChatAgent()
    return runtime


def step_caller_type() -> type[StepCaller]:
    """The adapter's wherever LangGraph is installed, since any function could use it or run a LangChain tool."""
    adapter = _from_langgraph_adapter("steps.caller")
    return StepCaller if adapter is None else adapter.LangGraphStepCaller


def own_prompt(plan: AgentPlan) -> str | None:
    """The prompt that is written in the agent itself, as a plugin or in its metadata."""
    uses = (use.config.get("text") for use in plan.composition.plugins.values() if use.type == PROMPT)
    written = next(uses, None) or plan.composition.metadata.get(PROMPT)
    return written.value if isinstance(written, Text) else None


def _from_langgraph_adapter(module: str) -> Any:
    """That module of the adapter, or None if its extra is not installed."""
    try:
        return import_module(f"cc2.runtime.adapters.langgraph.{module}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("lang"):
            raise
        return None

"""The runtimes that need no graph from the user."""

from cc2.compiler.model.plans import AgentPlan, CoalitionPlan
from cc2.runtime.runs.contract import AgentRuntime

from .behaviors import BehaviorRuntime
from .chat import CHAT, ChatAgent, own_prompt
from .coalitions import CoalitionRuntime


def builtin_runtime(plan: AgentPlan | CoalitionPlan, behavior: str | None = None) -> AgentRuntime | None:
    if isinstance(plan, CoalitionPlan):
        return CoalitionRuntime(plan)
    if behavior is not None:
        return BehaviorRuntime(plan)
    chats = plan.runtime == CHAT or (plan.runtime is None and own_prompt(plan) is not None)
    return ChatAgent() if chats else None

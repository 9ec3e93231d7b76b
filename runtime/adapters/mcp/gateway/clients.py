"""Who calls the gateway, and which tools they may call."""

from collections.abc import Iterable
from typing import NamedTuple

from cc2.errors import BadInput
from cc2.runtime.registry import AgentView, Registry
from cc2.runtime.runs import GuardCore, Guards
from cc2.runtime.store import Transaction


class GatewayClient(NamedTuple):
    """The agent, thread and user of a request. They come from the command line or a key, and never from a message."""

    agent: str
    thread_id: str
    user_id: str | None = None
    tenant_id: str | None = None
    key_id: str | None = None

    def guard(self, guards: Guards) -> GuardCore:
        return guards.live(self.agent, thread_id=self.thread_id, user_id=self.user_id, tenant_id=self.tenant_id)


def live_agent(tx: Transaction, registry: Registry, agent: str) -> AgentView:
    """Raises if it is not published, or is retired or revoked."""
    _, view = registry.admit(tx, agent)
    if not isinstance(view, AgentView):
        raise BadInput(f"{agent} is a coalition, and a gateway is for an agent")
    return view


def callable_among(tx: Transaction, registry: Registry, agent: str, tools: Iterable[str]) -> list[str]:
    """Those that the agent's live revision may call, and that are not revoked."""
    view, revoked = live_agent(tx, registry, agent), registry.revoked_tools(tx, agent)
    visible = (tool for tool in tools if view.visible_tools is None or tool in view.visible_tools)
    return [tool for tool in visible if view.verdict_plan.may_call(tool) and tool not in revoked]

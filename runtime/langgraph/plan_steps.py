"""What the graphs of behaviors and coalitions share: filling in a call, and making it.

A call is decided in one node and made in the next. Its arguments are then in a checkpoint, so after a pause or a
crash it is the same call, whatever its own result has since done to the values that it was filled from.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import _is_injection
from langgraph.runtime import Runtime

from cc2.compiler.model.plans import EMIT_EVENT, Call

from ..composition.view import MountedView
from ..gate.steps import step_arguments
from ..gate.values import plain
from ..running.calls import CallResult
from ..running.context import HarnessRunContext
from ..running.contract import AgentRequest
from .cache import Graph
from .crossing import Crossing
from .execution import GraphRuntime
from .runners import runners_of

# Far above any plan's own length. A strategy may take as many steps as the opposition forces on it.
MOST_STEPS = 1_000_000


class PlannedCall(TypedDict):
    """`arguments` leaves out those that are secret, which are filled in only as the call is made."""

    tool: str
    actor: str | None
    arguments: dict[str, Any]


class PlanState(TypedDict, total=False):
    """`results` has each tool's last result, and `known` the keys of all results so far."""

    call: PlannedCall
    result: Any
    results: dict[str, Any]
    known: dict[str, Any]


class PlanRuntime(GraphRuntime):
    """Each run starts from the plan's first step. What carries over on a thread is the gate's history."""

    version = "1"
    remembers = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.config = {"recursion_limit": MOST_STEPS}

    def start_state(self, request: AgentRequest, context: HarnessRunContext) -> Any:
        return {"result": None, "results": {}, "known": {}}

    def output_of(self, graph: Graph, values: Any) -> Any:
        return {name: values[name] for name in ("result", "results", "ending") if name in values}


def planned(context: HarnessRunContext, state: PlanState, call: Call, actor: str | None = None) -> PlannedCall:
    secret = context.pin.actor(actor).secret_arguments(call.tool)
    arguments = filled(context, state, call, actor)
    kept = {name: value for name, value in arguments.items() if name not in secret}
    return {"tool": call.tool, "actor": actor, "arguments": kept}


def filled(context: HarnessRunContext, state: PlanState, call: Call, actor: str | None = None) -> dict[str, Any]:
    """The written arguments, and the tool's other parameters by name from the input merged with earlier results."""
    view, situation = _view(context, actor), context.calls.situation
    written = step_arguments(context.calls.state(actor), call.arguments, situation)
    if call.tool == EMIT_EVENT:
        return written
    known = {**(situation.input if isinstance(situation.input, Mapping) else {}), **state["known"]}
    declared = context.calls.gate(actor).capability(call.tool).args
    accepted = view.tools[call.tool].parameters if call.tool in view.tools else None
    wanted = accepted if accepted is not None else known if declared is None else declared
    return {name: known[name] for name in sorted(wanted) if name in known and name not in call.arguments} | written


async def make(state: PlanState, call: Call, runtime: Runtime[HarnessRunContext]) -> CallResult:
    """Makes the call that the state holds, which was planned from `call`."""
    context, actor, config = runtime.context, state["call"]["actor"], get_config()
    arguments = dict(state["call"]["arguments"])
    if secret := context.pin.actor(actor).secret_arguments(call.tool):
        arguments |= {name: value for name, value in filled(context, state, call, actor).items() if name in secret}
    runner = runners_of(_view(context, actor)).get(call.tool)
    tool_runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state, context=context, config=config, stream_writer=runtime.stream_writer, tool_call_id=None, store=None
    )
    hints = runner.injected.items() if runner else ()
    injected = {name: tool_runtime for name, hint in hints if _is_injection(hint, ToolRuntime)}
    result, _ = await Crossing(config, call.tool, arguments, injected=injected, actor=actor).cross()
    return result


def after(state: PlanState, result: CallResult) -> PlanState:
    value = plain(result.value)
    known = state["known"] | value if isinstance(value, dict) else state["known"]
    return {"result": value, "results": {**state["results"], state["call"]["tool"]: value}, "known": known}


def _view(context: HarnessRunContext, actor: str | None) -> MountedView:
    return context.view if actor is None else context.members[actor]

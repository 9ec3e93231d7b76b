"""What the graphs of behaviors and coalitions share: filling in a call, and making it.

A call is decided in one node and made in the next. Its arguments are then in a checkpoint, so after a pause or a
crash it is the same call, whatever its own result has since done to the values that it was filled from.
"""

import json
from typing import Any, NotRequired, TypedDict

from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from cc2.compiler.model.plans import EMIT_EVENT, Call
from cc2.compiler.semantics.values import plain, value_at
from cc2.runtime.calls.requests import CallResult
from cc2.runtime.calls.values.identity import stable_form
from cc2.runtime.calls.values.masking import unwrapped
from cc2.runtime.calls.values.storable import dumps, readable
from cc2.runtime.composition.mount.view import MountedView
from cc2.runtime.engines.step_arguments import Filled, Sources, fill, lost_parts
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.contract import AgentRequest

from ..checkpoints.savers import Serializer
from ..tools.invocation import ToolInvocation
from ..tools.runners import is_tool_runtime, runners_of
from .cache import Graph
from .graph_runtime import GraphRuntime

# Far above any plan's own length. A strategy may take as many steps as the opposition forces on it.
MOST_STEPS = 1_000_000


class PlannedCall(TypedDict):
    """`arguments` leaves out those that are secret, since streams and traces show a graph's state.

    `secrets` has them as encrypted JSON. One that JSON cannot hold came from the input, and is filled in again. If the
    stored input would make it another call, as with bytes, it is in `packed`, serialized and encrypted.
    """

    tool: str
    actor: str | None
    arguments: dict[str, Any]
    secrets: NotRequired[str]
    packed: NotRequired[tuple[str, bytes]]


class PlanState(TypedDict, total=False):
    """`results` has each tool's last result, and `known` the keys of all results so far.

    `damaged_results` and `damaged_keys` name those of each that have lost a part on their way to JSON.
    `lost` says that a result could not be replayed, so `known` has only the keys of those after it.
    """

    call: PlannedCall
    result: Any
    results: dict[str, Any]
    known: dict[str, Any]
    damaged_results: list[str]
    damaged_keys: list[str]
    lost: bool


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
    """Fails the run if an argument cannot be had."""
    secret = context.pin.actor(actor).secret_arguments(call.tool)
    arguments, faults = filled(context, state, call, actor)
    if faults:
        context.calls.stop("; ".join(faults.values()))
    kept = {name: value for name, value in arguments.items() if name not in secret}
    step: PlannedCall = {"tool": call.tool, "actor": actor, "arguments": kept}
    if secret and (key := context.encryption_key) is not None:
        held = {name: value for name, value in arguments.items() if name in secret and readable(value) == value}
        step["secrets"] = key.encrypt_text(dumps(readable(held)))
        others = {name: arguments[name] for name in secret if name in arguments and name not in held}
        if stable_form(others) != stable_form(readable(unwrapped(others))):
            kind, data = Serializer(context.redactor).dumps_typed(unwrapped(others))
            step["packed"] = kind, key.encrypt(data)
    return step


def filled(context: HarnessRunContext, state: PlanState, call: Call, actor: str | None = None) -> Filled:
    """The written arguments, and by name those that the capability lists or the tool requires."""
    view, calls = _view(context, actor), context.calls
    damaged = state.get("damaged_results", ())
    sources = Sources(
        state=calls.state(actor),
        situation=calls.situation,
        input_whole=context.input_whole,
        results={tool: each for tool, each in state["results"].items() if tool not in damaged},
        result=None if any(state["results"][tool] == state["result"] for tool in damaged) else state["result"],
        known=state["known"],
        known_whole=not state.get("lost"),
        damaged=state.get("damaged_keys", ()),
    )
    if call.tool == EMIT_EVENT or call.tool not in view.tools:
        return fill(call, sources, by_name=(), accepted=None)
    runner = runners_of(view)[call.tool]
    by_name = runner.required.union(calls.gate(actor).listed_arguments(call.tool))
    return fill(call, sources, by_name=by_name, accepted=runner.accepted)


async def make(state: PlanState, call: Call, runtime: Runtime[HarnessRunContext]) -> CallResult:
    """Makes the call that the state holds, which was planned from `call`."""
    context, actor, config = runtime.context, state["call"]["actor"], get_config()
    arguments = dict(state["call"]["arguments"])
    if "secrets" in state["call"] and (key := context.encryption_key) is not None:
        arguments |= json.loads(key.decrypt_text(state["call"]["secrets"]))
        if packed := state["call"].get("packed"):
            arguments |= Serializer(context.redactor).loads_typed((packed[0], key.decrypt(packed[1])))
    if secret := set(context.pin.actor(actor).secret_arguments(call.tool)) - arguments.keys():
        values, faults = filled(context, state, call, actor)
        if lost := [fault for name, fault in faults.items() if name in secret]:
            context.calls.stop("; ".join(lost))
        arguments |= {name: value for name, value in values.items() if name in secret}
    runner = runners_of(_view(context, actor)).get(call.tool)
    tool_runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state, context=context, config=config, stream_writer=runtime.stream_writer, tool_call_id=None, store=None
    )
    hints = runner.injected.items() if runner else ()
    injected = {name: tool_runtime for name, hint in hints if is_tool_runtime(hint)}
    result, _ = await ToolInvocation(config, call.tool, arguments, injected=injected, actor=actor).cross()
    return result


def after(state: PlanState, result: CallResult) -> PlanState:
    tool, value = state["call"]["tool"], plain(result.value)
    entries = value if isinstance(value, dict) else {}
    results = {*state.get("damaged_results", ())} - {tool}
    keys = {*state.get("damaged_keys", ())} - entries.keys()
    if lost_parts(result.value, value):
        results.add(tool)
        keys.update(key for key, item in entries.items() if lost_parts(value_at(result.value, [key]), item))
    return {
        "result": value,
        "results": {**state["results"], tool: value},
        "known": {} if result.lost else state["known"] | entries,
        "lost": result.lost or state.get("lost", False),
        "damaged_results": sorted(results),
        "damaged_keys": sorted(keys),
    }


def _view(context: HarnessRunContext, actor: str | None) -> MountedView:
    return context.view if actor is None else context.members[actor]

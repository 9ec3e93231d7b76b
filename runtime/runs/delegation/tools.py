"""The tools that stand for delegating capabilities. They describe a call to a model, and no plugin provides them."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NoReturn

from cc2.compiler.model import AgentPlan, Capability, Text
from cc2.compiler.semantics import (
    VerdictPlan,
    behaviors_for,
    delegating_capabilities,
    reads_of,
    step_calls,
    step_expressions,
)
from cc2.errors import Refused
from cc2.runtime.calls import MountedTool, RemoteTool, ToolPolicy, dumps
from cc2.runtime.composition import MountedView

from ..pins import Pin

_JSON_TYPES = {"list": "array", "map": "object", "secret": "string"}


class DelegatingTool(RemoteTool):
    """Its arguments are the callee's input. It takes any, unless its capability lists them in `args:`."""

    def __init__(self, capability: Capability, callee: Pin) -> None:
        assert isinstance(callee.plan, AgentPlan)
        self.name = capability.name
        about = callee.plan.composition.metadata.get("description")
        self.description = f"Hands a task to the agent {callee.name}, and returns its answer."
        self.description += f" {about.value}" if isinstance(about, Text) else ""
        self._is_closed = capability.args is not None
        properties = _properties(capability, callee.plan, callee.gate().plan)
        self.args_schema = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": not self._is_closed,
        }

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if self._is_closed and (unlisted := sorted(arguments.keys() - self.args_schema["properties"].keys())):
            raise ValueError(f"it has no argument {unlisted[0]}")
        return dict(arguments)

    async def ainvoke(self, input: Any, config: Any = None) -> NoReturn:
        raise Refused(f"{self.name} delegates, so only a run's own calls can make it")


def with_delegating_tools(view: MountedView, plan: VerdictPlan, callees: Mapping[str, Pin]) -> MountedView:
    """The agent's view, with a tool for each of its delegating capabilities in place of any other of that name."""
    delegating = delegating_capabilities(plan).items() if callees else ()
    tools = [DelegatingTool(plan.capabilities[tool], callees[agent]) for tool, agent in delegating if agent in callees]
    if not tools:
        return view
    # A view outlasts generations, and engines keep much in it, such as the key of a compiled graph.
    key = DelegatingTool, dumps([[tool.name, tool.description, tool.args_schema] for tool in tools])
    if key not in view.cache:
        added = {
            tool.name: MountedTool(name=tool.name, policy=ToolPolicy(), owner="delegation", parameters=None, tool=tool)
            for tool in tools
        }
        view.cache[key] = replace(view, tools=MappingProxyType({**view.tools, **added}), cache={})
    extended: MountedView = view.cache[key]
    return extended


def _properties(capability: Capability, callee: AgentPlan, plan: VerdictPlan) -> dict[str, Any]:
    if capability.args is not None:
        return {name: {"type": _JSON_TYPES.get(kind, kind)} for name, kind in capability.args.items()}
    if not (behaviors := behaviors_for(callee, capability.name)):
        return {"message": {"type": "string", "description": "The task, with all that the agent needs to know."}}
    steps, found = callee.behaviors[behaviors[0]].steps, dict[str, Any]()
    for read in sorted(read for each in step_expressions(steps) for read in reads_of(each)):
        if read.source == "input" and read.path:
            found[read.path[0]] = {}
    # The first step can fill an argument by name from nothing but the input.
    for call in step_calls(steps[:1]):
        listed = (plan.capabilities[call.tool].args if call.tool in plan.capabilities else None) or {}
        found |= {
            name: {"type": _JSON_TYPES.get(kind, kind)} for name, kind in listed.items() if name not in call.arguments
        }
    return found

"""The tools that a graph is given. Each holds only a schema, and every call of one goes through the gate."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_json_schema
from langgraph.errors import ParentCommand
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import Field

from cc2.runtime.calls import as_tool
from cc2.runtime.composition import MountedView
from cc2.runtime.engines import ANY_ARGUMENTS
from cc2.runtime.runs import RETURNED_DIRECTLY
from cc2.runtime.store import storable_text

from .. import _compat
from ..digests import digest
from ..errors import ToolCallError, UngatedCall
from .graph_run import GRAPH_RUN, Graph, config_in_run
from .invocation import ToolInvocation
from .malformed_calls import malformed_answers
from .raw_tool_guard import tool_nodes_in
from .runners import RUNTIME, Runner, runner_for, runners_of


class GatedTool(BaseTool):
    """A proxy for whichever tool has this name in the run that calls it."""

    injected: Mapping[str, Any] = Field(default_factory=dict, exclude=True, repr=False)
    # The model's own arguments, for a ToolNode that was made of a raw tool and overwrites any that is named `runtime`.
    written: Mapping[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @property
    def func(self) -> Callable[..., NoReturn]:
        """A ToolNode reads what to inject from this function's annotations."""

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            self._run()

        refuse.__annotations__ = dict(self.injected)
        return refuse

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._run()

    def _run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UngatedCall(f"{self.name} cannot be called synchronously, as that would go round the gate: use ainvoke")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        # LangChain takes a model's call that has no id for a direct one, and a ToolNode then fails after the effect.
        if isinstance(input, dict) and input.get("type") == "tool_call" and input.get("id") is None:
            input = {**input, "id": ""}
        return await super().ainvoke(input, config, **kwargs)

    async def arun(
        self,
        tool_input: str | dict[str, Any],
        *_: Any,
        config: RunnableConfig | None = None,
        tool_call_id: str | None = None,
        **__: Any,
    ) -> Any:
        config = config_in_run(config, self.name)
        given = {next(iter(self.args), "input"): tool_input} if isinstance(tool_input, str) else tool_input
        injected = {
            name: item for name, item in given.items() if name in self.injected or isinstance(item, ToolRuntime)
        }
        arguments = {name: item for name, item in given.items() if name not in injected}
        if RUNTIME in injected and RUNTIME in self.written:
            arguments[RUNTIME] = self.written[RUNTIME]
        context = config["configurable"][GRAPH_RUN].context
        tool = context.view.own_name(self.name)
        actor = await context.calls.caller_of(tool)
        invocation = ToolInvocation(config, tool, arguments, injected=injected, call_id=tool_call_id, actor=actor)
        result, reply = await invocation.run()
        if reply.for_parent:
            raise ParentCommand(reply.as_message(self.name, tool_call_id or ""))
        if tool_call_id is not None:
            answer = reply.as_message(self.name, tool_call_id)
            if self.return_direct and isinstance(answer, ToolMessage) and answer.status == "success":
                marked = answer.response_metadata | {RETURNED_DIRECTLY: True}
                return answer.model_copy(update={"response_metadata": marked})
            return answer
        if not result.ok and result.extra is None:
            raise ToolCallError(result)
        return reply.content


class _HarnessToolNode(ToolNode):
    """A ToolNode that also answers the calls whose arguments are not JSON."""

    def __init__(self, tools: Sequence[BaseTool], **options: Any) -> None:
        super().__init__(tools, awrap_tool_call=_through_the_gate, **options)
        self._key = options.get("messages_key", "messages")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        output = await super().ainvoke(input, config, **kwargs)
        messages = input.get(self._key, ()) if isinstance(input, dict) else getattr(input, self._key, input)
        turn = next((index for index in reversed(range(len(messages))) if isinstance(messages[index], AIMessage)), None)
        if turn is None or not (answers := malformed_answers(messages, turn)):
            return output
        if isinstance(output, dict):
            return {self._key: [*output[self._key], *answers]}
        return [*output, *answers] if isinstance(input, list) else [*output, {self._key: answers}]


@dataclass(frozen=True, slots=True)
class Toolset:
    """A view's tools as a graph gets them. `schema_hash` covers all that a graph can learn from them."""

    tools: tuple[GatedTool, ...]
    schema_hash: str


def toolset_of(view: MountedView) -> Toolset:
    if Toolset not in view.cache:
        offered = {own: name for name, own in view.renamed_tools.items()}
        tools = tuple(_proxy_for(runner, offered.get(name)) for name, runner in runners_of(view).items())
        view.cache[Toolset] = Toolset(tools, digest(*map(_description, tools)))
    toolset: Toolset = view.cache[Toolset]
    return toolset


def gated(tool: Any) -> GatedTool:
    return tool if isinstance(tool, GatedTool) else _proxy_for(runner_for(as_tool(tool)))


def unknown_tool(name: str) -> GatedTool:
    return GatedTool(name=storable_text(name), description="", args_schema=ANY_ARGUMENTS)


def harness_tool_node(tools: Iterable[Any], **options: Any) -> ToolNode:
    """A ToolNode, with ToolNode's options, whose calls run against the generation that the run is pinned to.

    A tool that did not come from GraphBuildInputs gives only its name and schema.
    """
    return _HarnessToolNode([gated(tool) for tool in tools], **options)


def gate_tool_nodes(graph: Graph) -> None:
    """Replaces the raw tools of every ToolNode with gated ones, in subgraphs too."""
    for node in tool_nodes_in(graph):
        for name, tool in node.tools_by_name.items():
            _compat.replace_tool(node, name, gated(tool))


async def _through_the_gate(request: ToolCallRequest, execute: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
    """A call of a tool that the run cannot see is put to the gate as well, so that its denial is on record."""
    name = request.tool_call["name"]
    context = config_in_run(request.runtime.config, name)["configurable"][GRAPH_RUN].context
    # A tool that is offered under another name may still be asked for by its own.
    if request.tool is None and (name not in context.view.tools or name in context.view.renamed_tools.values()):
        request = request.override(tool=unknown_tool(name))
    elif request.tool is None and context.pin.chooses:
        # Its owner has joined since the graph was built.
        request = request.override(tool=next(each for each in toolset_of(context.view).tools if each.name == name))
    return await execute(request)


def _proxy_for(runner: Runner, name: str | None = None) -> GatedTool:
    tool = runner.tool
    return GatedTool(
        name=name or tool.name,
        description=getattr(tool, "description", ""),
        args_schema=_offered_schema(runner),
        injected=runner.injected,
        return_direct=getattr(tool, "return_direct", False),
        extras=getattr(tool, "extras", None),
    )


def _offered_schema(runner: Runner) -> Any:
    """The tool's own, unless LangChain would take other fields of it for injected than the runner does."""
    schema = runner.schema
    if isinstance(schema, Mapping):
        return schema
    fields = get_all_basemodel_annotations(schema)
    theirs = {name for name, hint in fields.items() if _compat.is_injected_type(hint)}
    ours = fields.keys() & runner.injected.keys()
    if ours == theirs and RUNTIME not in fields.keys() - ours:
        return schema
    # A ToolNode looks for nothing to inject in a JSON Schema.
    offered = _compat.create_subset_model(runner.tool.name, schema, [name for name in fields if name not in ours])
    return convert_to_json_schema(offered)


def _description(tool: GatedTool) -> tuple[object, ...]:
    schema = tool.tool_call_schema
    injected = {name: _injection(hint) for name, hint in tool.injected.items()}
    described = schema if isinstance(schema, dict) else convert_to_json_schema(schema)
    return tool.name, tool.description, described, injected, tool.return_direct, tool.extras


def _injection(hint: Any) -> object:
    """A marker such as `InjectedState("field")` has only an address for its text."""
    if not hasattr(hint, "__metadata__"):
        return repr(hint)
    return [
        (getattr(mark, "__name__", type(mark).__name__), getattr(mark, "field", None)) for mark in hint.__metadata__
    ]

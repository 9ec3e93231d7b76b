"""Validates a mounted tool's arguments once, and runs it on exactly those."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools import Tool as SingleInputTool
from langchain_core.tools.base import (
    _get_runnable_config_param,
    _handle_tool_error,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from langchain_core.utils.pydantic import is_basemodel_subclass

from ..composition.tools import FunctionTool, Tool
from ..composition.view import MountedView
from .replies import Reply

ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}
ONE_TEXT = {"type": "object", "properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}
ENTRY_POINTS = ("invoke", "ainvoke", "run", "arun")


class Runner:
    """For any object of the Tool protocol. `injected` maps the parameters that no model may fill to their types."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.schema: Any = getattr(tool, "args_schema", None) or ANY_ARGUMENTS
        self.injected: Mapping[str, Any] = {}

    def validate(self, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        if isinstance(self.schema, Mapping):
            return _defaults(self.schema) | arguments
        return dict(self.schema.model_validate(arguments))

    async def run(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Reply:
        if isinstance(self.tool, FunctionTool):
            return Reply(await self.tool.call(arguments))
        return Reply(await self.tool.ainvoke(arguments, config))


class LangChainRunner(Runner):
    """Calls below `ainvoke`, which would validate again and could then hand the tool what the gate never saw."""

    tool: BaseTool

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.schema = tool.args_schema or tool.get_input_schema()
        self.injected = injected_parameters(tool)

    def validate(self, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        if isinstance(self.schema, Mapping):
            return _defaults(self.schema) | arguments
        if self.tool.args_schema is None and not isinstance(self.tool, StructuredTool):
            return self._by_signature(arguments)
        return self.tool._to_args_and_kwargs(dict(arguments), call_id)[1]

    async def run(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Reply:
        tool = self.tool
        if self._has_own_entry:
            return Reply(await tool.ainvoke(arguments, config))
        wanted = {name: given for name, given in zip(self._wants, (manager, config), strict=True) if name}
        try:
            response = await self._call(arguments, wanted)
        except ToolException as error:
            if not tool.handle_tool_error:
                raise
            return Reply(_handle_tool_error(error, flag=tool.handle_tool_error), failed=True)
        if tool.response_format == "content":
            return Reply(response)
        if not isinstance(response, tuple) or len(response) != 2:
            raise ValueError("with response_format='content_and_artifact', a tool returns a pair of the two")
        return Reply(*response)

    async def _call(self, arguments: dict[str, Any], wanted: dict[str, Any]) -> Any:
        return await self.tool._arun(**arguments, **wanted)

    def _by_signature(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """LangChain validates nothing for a subclass with no schema, so its defaults would go unjudged."""
        parameters = inspect.signature(self.tool._run).parameters
        validated = dict(self.schema.model_validate(arguments))
        named = {name: value for name, value in validated.items() if name not in ("args", "kwargs")}
        open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        return arguments | named if open_ended else named

    @cached_property
    def _wants(self) -> tuple[str | None, str | None]:
        """The names under which the tool takes the callback manager and the config."""
        method = self.tool._run if type(self.tool)._arun is BaseTool._arun else self.tool._arun
        manager = "run_manager" if "run_manager" in inspect.signature(method).parameters else None
        return manager, _get_runnable_config_param(method)

    @cached_property
    def _has_own_entry(self) -> bool:
        """A subclass that puts code of its own before `_run` must not be skipped."""
        entries = (getattr(type(self.tool), name) for name in ENTRY_POINTS)
        return any(not entry.__module__.startswith("langchain_core.") for entry in entries)


class SingleInputRunner(LangChainRunner):
    """LangChain's `Tool`, whose function takes its one argument by position."""

    def __init__(self, tool: SingleInputTool) -> None:
        super().__init__(tool)
        self.schema = tool.args_schema or ONE_TEXT

    def validate(self, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        validated = Runner.validate(self, arguments, call_id)
        if len(validated) != 1:
            raise ValueError(f"it takes one argument, not {len(validated)}")
        # LangChain shows models such a tool under another name for its argument, and rules must find it under one.
        return validated if self.tool.args_schema else dict(zip(ONE_TEXT["required"], validated.values(), strict=True))

    async def _call(self, arguments: dict[str, Any], wanted: dict[str, Any]) -> Any:
        return await self.tool._arun(*arguments.values(), **wanted)


def runner_for(tool: Tool) -> Runner:
    if isinstance(tool, SingleInputTool):
        return SingleInputRunner(tool)
    if isinstance(tool, BaseTool):
        return LangChainRunner(tool)
    if isinstance(tool, FunctionTool) and _wants_injection(tool.function):
        role = "coroutine" if inspect.iscoroutinefunction(tool.function) else "func"
        options: dict[str, Any] = {role: tool.function, "name": tool.name, "description": tool.description}
        return LangChainRunner(StructuredTool.from_function(**options))
    return Runner(tool)


def runners_of(view: MountedView) -> Mapping[str, Runner]:
    if Runner not in view.cache:
        view.cache[Runner] = {name: runner_for(view.tools[name].tool) for name in sorted(view.tools)}
    runners: Mapping[str, Runner] = view.cache[Runner]
    return runners


def injected_parameters(tool: BaseTool) -> dict[str, Any]:
    """By the same rule as LangGraph's ToolNode, which also fills any parameter named `runtime`."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    hints = _hints(function)
    if is_basemodel_subclass(schema := tool.args_schema):  # type: ignore[arg-type]
        hints |= get_all_basemodel_annotations(schema)
    return {name: hint for name, hint in hints.items() if name == "runtime" or _is_injected_arg_type(hint)}


def _hints(function: Any) -> dict[str, Any]:
    return get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}


def _wants_injection(function: Any) -> bool:
    return any(hint is RunnableConfig or _is_injected_arg_type(hint) for hint in _hints(function).values())


def _defaults(schema: Mapping[str, Any]) -> dict[str, Any]:
    described = schema.get("properties", {}).items()
    return {name: part["default"] for name, part in described if isinstance(part, Mapping) and "default" in part}

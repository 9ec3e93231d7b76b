"""The runners of LangChain's tools, which validate a call's arguments once and run the tool on exactly those."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException
from langchain_core.tools import Tool as SingleInputTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import is_basemodel_subclass
from langgraph.prebuilt import ToolRuntime

from cc2.runtime.calls import (
    FunctionTool,
    Tool,
    ToolReturn,
    detached,
    is_model,
    is_timeout_or_disconnect,
    run_blocking,
    same_form,
    validated,
)
from cc2.runtime.composition import MountedView
from cc2.runtime.engines import ToolRunner

from .. import _compat
from .replies import Reply

ONE_TEXT = {"type": "object", "properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}
ENTRY_POINTS = ("invoke", "ainvoke", "run", "arun")
# LangGraph fills a parameter of this name, whatever its type.
RUNTIME = "runtime"
# The fields that LangChain makes of a function's `*args` and `**kwargs`.
_GATHERING = ("args", "kwargs")


class Runner(ToolRunner):
    """A `ToolRunner` that gives a `Reply`, and knows that a LangChain runnable validates its input again."""

    def validate(self, arguments: dict[str, Any], call_id: str = "") -> dict[str, Any]:
        values = super().validate(arguments)
        if isinstance(self.tool, Runnable):
            self._refuse_second_validation(values)
        return values

    async def reply(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Reply:
        result = await self.run(arguments, config)
        if not isinstance(result, ToolReturn):
            return Reply(result)
        if result.content is None:
            return Reply(result.value, failed=result.failed)
        return Reply(result.content, {"structured_content": result.value}, result.failed)

    def _refuse_second_validation(self, values: dict[str, Any]) -> None:
        """For a tool that is entered through LangChain's `ainvoke`, which unwraps and validates its input again."""
        if values.get("type") == "tool_call":
            raise ValueError('LangChain would take an argument type: "tool_call" for a call with other arguments')
        if not is_model(getattr(self.tool, "args_schema", None)):
            return
        given = {name: item if name in self.injected else detached(item) for name, item in values.items()}
        again = self.schema.model_validate(given)
        dumped = again.model_dump()
        for name in values.keys() - self.injected.keys():
            if name not in dumped or not same_form(getattr(again, name), values[name]):
                raise ValueError(f"the tool's own entry point validates {name} a second time, which changes it")


class LangChainRunner(Runner):
    """Runs a `BaseTool` below its `ainvoke`, which would validate again and could pass on what the gate never saw."""

    tool: BaseTool

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.schema = tool.args_schema or tool.get_input_schema()
        self.injected = injected_parameters(tool)
        self.blocking = not _compat.has_async_code(tool)

    def validate(self, arguments: dict[str, Any], call_id: str = "") -> dict[str, Any]:
        values = self._validated(arguments, call_id)
        if self._has_own_entry:
            self._refuse_second_validation(values)
        return values

    def _validated(self, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        schema, injected = self.schema, self.injected
        if isinstance(schema, Mapping):
            if RUNTIME in injected and RUNTIME in schema.get("properties", ()):
                raise ValueError(f"its function takes {RUNTIME} from LangGraph, so no argument of that name reaches it")
            return validated(schema, arguments)
        if _compat.has_own_parsing(self.tool):
            return _compat.parse_arguments(self.tool, dict(arguments), call_id)
        arguments = arguments | {name: call_id for name, hint in injected.items() if _is_call_id(hint)}
        configs: dict[str, Any] = {name: {} for name, hint in injected.items() if _is_config(hint)}
        # Not by LangChain's own method, which keeps only the fields that a dump of the model has.
        given = {
            name: item for name, item in (arguments | configs).items() if name in self._fields or name not in injected
        }
        values = validated(schema, given)
        values = {name: item for name, item in values.items() if self._is_passed(name, arguments)}
        if self.tool.args_schema is None and self._open_ended:
            values = arguments | values
        # What the function itself asks to have injected it gets as the graph gave it, and not as a validated copy.
        as_given = (name for name in injected if name not in values or name in self._own_injections)
        return values | {name: arguments[name] for name in as_given if name in arguments}

    def _is_passed(self, name: str, given: Mapping[str, Any]) -> bool:
        if name in _GATHERING and name not in given:
            return False
        excluded = is_model(self.schema) and getattr(self.schema.model_fields.get(name), "exclude", False)
        return not excluded or self._open_ended or name in self._parameters

    async def reply(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Reply:
        tool = self.tool
        if self._has_own_entry:
            entered = run_blocking(tool.invoke, arguments, config) if self.blocking else tool.ainvoke(arguments, config)
            return Reply(await entered)
        try:
            response = await self._call(arguments, config, manager)
        except ToolException as error:
            if not tool.handle_tool_error or is_timeout_or_disconnect(error):
                raise
            return Reply(_compat.handle_tool_error(error, flag=tool.handle_tool_error), failed=True)
        if tool.response_format == "content":
            return Reply(response)
        if not isinstance(response, tuple) or len(response) != 2:
            raise ValueError("with response_format='content_and_artifact', a tool returns a pair of the two")
        return Reply(*response)

    async def _call(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Any:
        tool = self.tool
        arguments = arguments | {name: config for name, hint in self.injected.items() if _is_config(hint)}
        if not isinstance(tool, StructuredTool) or _compat.has_own_body(tool):
            return await self._run_body(**arguments | self._context_arguments(arguments, config, manager))
        # Not through `_arun`, whose own parameters would swallow an argument named `config`.
        function: Any = tool.coroutine or tool.func
        if "callbacks" in self._parameters and "callbacks" not in arguments:
            arguments["callbacks"] = (manager if tool.coroutine else manager.get_sync()).get_child()
        return await (function(**arguments) if tool.coroutine else run_blocking(function, **arguments))

    async def _run_body(self, /, *args: Any, **kwargs: Any) -> Any:
        # LangChain's own `_arun` would queue a blocking body for the event loop's default executor.
        if self.blocking:
            return await run_blocking(_compat.run_blocking_body, self.tool, *args, **kwargs)
        return await _compat.run_body(self.tool, *args, **kwargs)

    def _context_arguments(self, arguments: Mapping[str, Any], config: RunnableConfig, manager: Any) -> dict[str, Any]:
        wanted = {name: given for name, given in zip(self._context_parameters, (manager, config), strict=True) if name}
        if taken := wanted.keys() & (arguments.keys() - self.injected.keys()):
            raise ValueError(f"LangChain fills {min(taken)} itself, so no argument of that name reaches the tool")
        return wanted

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(_function_of(self.tool)).parameters

    @cached_property
    def _fields(self) -> Mapping[str, Any]:
        return get_all_basemodel_annotations(self.schema)

    @cached_property
    def _own_injections(self) -> set[str]:
        return {name for name, hint in _hints(_function_of(self.tool)).items() if _is_injected(hint)}

    @cached_property
    def _open_ended(self) -> bool:
        return any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())

    @cached_property
    def _context_parameters(self) -> tuple[str | None, str | None]:
        return _compat.manager_and_config_parameters(self.tool)

    @cached_property
    def _has_own_entry(self) -> bool:
        """A subclass that puts code of its own before `_run` must not be skipped."""
        return _compat.overrides(self.tool, *ENTRY_POINTS)


class SingleInputRunner(LangChainRunner):
    """Runs LangChain's `Tool`, whose function takes its one argument by position."""

    def __init__(self, tool: SingleInputTool) -> None:
        super().__init__(tool)
        self.schema = tool.args_schema or ONE_TEXT
        if not tool.args_schema:
            self.aliases, self.accepted = {"tool_input": ["__arg1"]}, None

    def _validated(self, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
        values = validated(self.schema, arguments)
        if len(values) != 1:
            raise ValueError(f"it takes one argument, not {len(values)}")
        # LangChain shows models such a tool under another name for its argument, and rules must find it under one.
        return values if self.tool.args_schema else dict(zip(ONE_TEXT["required"], values.values(), strict=True))

    async def _call(self, arguments: dict[str, Any], config: RunnableConfig, manager: Any) -> Any:
        return await self._run_body(*arguments.values(), **self._context_arguments({}, config, manager))


def runner_for(tool: Tool) -> Runner:
    if isinstance(tool, SingleInputTool):
        return SingleInputRunner(tool)
    if isinstance(tool, BaseTool):
        return LangChainRunner(tool)
    if isinstance(tool, FunctionTool) and any(map(_is_injected, _hints(tool.function).values())):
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
    """By their types. A `runtime` that has no type is LangGraph's too, as its ToolNode has it."""
    hints = _hints(_function_of(tool))
    fields = get_all_basemodel_annotations(schema) if is_basemodel_subclass(schema := tool.args_schema) else {}  # type: ignore[arg-type]
    injected = {name: hint for name, hint in [*hints.items(), *fields.items()] if _is_injected(hint)}
    return {RUNTIME: ToolRuntime} | injected if fields.get(RUNTIME) is Any else injected


def is_tool_runtime(hint: Any) -> bool:
    return bool(_compat.injection_of_type(hint, ToolRuntime))


def _is_injected(hint: Any) -> bool:
    return _compat.is_injected_type(hint) or is_tool_runtime(hint) or _is_config(hint)


def _is_call_id(hint: Any) -> bool:
    return _compat.is_injected_type(hint, InjectedToolCallId)


def _is_config(hint: Any) -> bool:
    return hint is RunnableConfig or get_args(hint) in ((RunnableConfig, type(None)), (type(None), RunnableConfig))


def _function_of(tool: BaseTool) -> Any:
    return getattr(tool, "coroutine", None) or getattr(tool, "func", None) or _compat.body_of(tool)


def _hints(function: Any) -> dict[str, Any]:
    hints = get_type_hints(function, include_extras=True) if inspect.isroutine(function) else {}
    return {name: hint for name, hint in hints.items() if name != "return"}

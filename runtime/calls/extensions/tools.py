"""Tools: their interface, their policies, and plain functions as tools."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, get_type_hints, runtime_checkable

from cc2.errors import InvalidSpec

from ..requests import ToolReturn
from .awaiting import maybe_await
from .threads import run_blocking


@runtime_checkable
class Tool(Protocol):
    """The interface of a tool. A LangChain tool has it already, so nothing here imports LangChain."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    async def ainvoke(self, input: Any, config: Any = None) -> Any: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolPolicy:
    """Limits that a tool's owner puts on it.

    `permissions` are checked by the policy providers. `approval_required` pauses every call for a person.
    """

    permissions: tuple[str, ...] = ()
    timeout_seconds: float | None = None
    approval_required: bool = False

    def __post_init__(self) -> None:
        given: Any = self.permissions
        object.__setattr__(self, "permissions", (given,) if isinstance(given, str) else tuple(given))
        if self.timeout_seconds is not None and not self.timeout_seconds > 0:
            raise InvalidSpec(f"timeout_seconds must be above 0, not {self.timeout_seconds}")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class VisibleTool:
    """The description of a tool that a run's code gets. It offers no way to call the tool past the gate.

    `owner` is the plugin entry that registered it. `parameters` is None when any argument name may occur.
    """

    name: str
    policy: ToolPolicy
    owner: str
    parameters: frozenset[str] | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MountedTool(VisibleTool):
    """A registered tool with its implementation, for the call protocol alone."""

    tool: Tool

    def visible(self) -> VisibleTool:
        return VisibleTool(name=self.name, policy=self.policy, owner=self.owner, parameters=self.parameters)


class FunctionTool:
    """A plain function as a tool. Its signature is the schema, and a blocking one runs on a thread."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.function = function
        self.name = name or function.__name__
        self.description = inspect.getdoc(function) or self.name
        self.blocking = not inspect.iscoroutinefunction(function)
        declared = inspect.signature(function).parameters.values()
        self.open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared)
        self.named = [
            parameter
            for parameter in declared
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        ]

    @cached_property
    def args_schema(self) -> Any:
        from pydantic import ConfigDict, create_model

        hints = get_type_hints(self.function, include_extras=True) if inspect.isroutine(self.function) else {}
        fields: dict[str, Any] = {
            parameter.name: (
                hints.get(parameter.name, Any),
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for parameter in self.named
        }
        config = ConfigDict(extra="allow" if self.open_ended else "forbid", protected_namespaces=())
        return create_model(self.name, __config__=config, **fields)

    @property
    def args(self) -> dict[str, Any]:
        return dict(self.args_schema.model_json_schema()["properties"])

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        model = self.args_schema.model_validate(arguments)
        return {**vars(model), **model.model_extra} if self.open_ended else dict(vars(model))

    async def call(self, arguments: Mapping[str, Any]) -> Any:
        if self.blocking:
            return await maybe_await(await run_blocking(self.function, **arguments))
        return await self.function(**arguments)

    async def ainvoke(self, input: Any, config: Any = None) -> Any:
        return await self.call(self.validate(input))


class RemoteTool(ABC):
    """A tool that another program runs and describes, as an MCP server does. It checks its own arguments."""

    name: str
    description: str
    args_schema: dict[str, Any]

    @abstractmethod
    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments to send, with defaults. Raises ValueError if they do not fit the schema."""

    @abstractmethod
    async def ainvoke(self, input: Any, config: Any = None) -> ToolReturn: ...


def as_tool(candidate: object, name: str | None = None) -> Tool:
    if hasattr(candidate, "ainvoke") and isinstance(getattr(candidate, "name", None), str):
        tool: Any = candidate
        if name not in (None, tool.name):
            raise InvalidSpec(f"the tool {tool.name} has a name of its own and cannot be registered as {name}")
        return tool  # type: ignore[no-any-return]
    if callable(candidate) and (name or getattr(candidate, "__name__", "").isidentifier()):
        return FunctionTool(candidate, name)
    raise InvalidSpec(
        f"a {type(candidate).__name__} is not a tool: give a named function, or an object with `name` and `ainvoke`"
    )


def parameters_of(tool: Tool) -> frozenset[str] | None:
    """The names of the tool's arguments, or None when its schema does not settle them."""
    if isinstance(tool, FunctionTool):
        return None if tool.open_ended else frozenset(parameter.name for parameter in tool.named)
    schema = getattr(tool, "args_schema", None)
    if isinstance(schema, Mapping):
        closed = "properties" in schema and not schema.get("additionalProperties")
        return frozenset(schema["properties"]) if closed else None
    if getattr(schema, "model_config", {}).get("extra") == "allow":
        return None
    # LangChain shows a function's **kwargs as one argument of that name.
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    gathering = inspect.getfullargspec(function).varkw if inspect.isfunction(function) else "kwargs"
    arguments = getattr(tool, "args", None)
    return frozenset(arguments) if isinstance(arguments, Mapping) and gathering not in arguments else None

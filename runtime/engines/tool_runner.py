"""Validates a tool's arguments with Pydantic, once, and runs the tool on exactly those."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from cc2.compiler.semantics import VerdictPlan

from ..calls import FunctionTool, RemoteTool, Tool, aliases_in, parameters_of, refuse_coerced, required_by, validated

ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}
NO_SUCH_TOOL = "only a step of a behavior can emit an event"


class ToolRunner:
    """The runner of a plain function, or of any other object of the `Tool` protocol.

    `injected` maps the parameters that a framework fills, and no model or step may, to their types.
    """

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.schema: Any = getattr(tool, "args_schema", None) or ANY_ARGUMENTS
        self.injected: Mapping[str, Any] = {}

    @cached_property
    def blocking(self) -> bool:
        """Whether a call needs a thread."""
        return isinstance(self.tool, FunctionTool) and self.tool.blocking

    @cached_property
    def aliases(self) -> Mapping[str, list[str]]:
        return aliases_in(self.schema)

    @cached_property
    def accepted(self) -> frozenset[str] | None:
        """The keys under which an argument reaches the tool, or None if any may."""
        parameters = parameters_of(self.tool)
        return parameters and parameters.union(*self.aliases.values())

    @cached_property
    def required(self) -> frozenset[str]:
        return required_by(self.schema).difference(self.injected)

    def without_injected(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self.injected}

    def validate(self, arguments: dict[str, Any], call_id: str = "") -> dict[str, Any]:
        """The values that the tool will get, defaults included."""
        if isinstance(self.tool, RemoteTool):
            return self.tool.validate(arguments)
        return validated(self.schema, arguments)

    def validate_for_gate(
        self, plans: Iterable[VerdictPlan], arguments: dict[str, Any], call_id: str = ""
    ) -> dict[str, Any]:
        """As `validate`, but raises a ValueError that is fit to store, also when a rule would read a coerced value."""
        try:
            values = self.validate(arguments, call_id)
        except ValidationError as error:
            # Pydantic's own text quotes its input, which may hold secrets or a graph's state.
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise ValueError("; ".join(faults)) from None
        for plan in plans:
            refuse_coerced(plan, self.tool.name, self.without_injected(arguments), self.without_injected(values))
        return values

    async def run(self, arguments: dict[str, Any], config: Any = None) -> Any:
        if isinstance(self.tool, FunctionTool):
            return await self.tool.call(arguments)
        return await self.tool.ainvoke(arguments, config)

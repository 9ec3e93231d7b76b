"""Turns the arguments of a delegating call into the input of the callee's graph."""

from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import HumanMessage

from cc2.runtime.calls import dumps, readable
from cc2.runtime.runs import HarnessRunContext

from ..tools import Graph


def delegated_input(graph: Graph, arguments: Mapping[str, Any], context: HarnessRunContext) -> Any:
    """For a conversation, one message. A model may not write another's messages or state, unless `args:` lists it."""
    if "messages" not in graph.channels:
        return dict(arguments)
    listed = {name: arguments[name] for name in context.calls.declared_input if name in arguments}
    assert context.delegation is not None
    caller = context.delegation.calls[-1]
    return {**listed, "messages": [HumanMessage(_text(arguments) or f"{caller.agent} asks you to do: {caller.tool}")]}


def _text(arguments: Mapping[str, Any]) -> str:
    values: Collection[Any] = arguments.values()
    if len(values) == 1 and isinstance(only := next(iter(values)), str):
        return only
    return dumps(readable(dict(arguments))) if arguments else ""

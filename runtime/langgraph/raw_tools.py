"""Keeps a graph from running a tool that its author closed over, which would go round the gate."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableParallel, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from .errors import UngatedCall

# True while a run's graph executes, and false again inside each gated tool.
IN_GRAPH = ContextVar("cc2_in_graph", default=False)


class RawToolGuard(BaseCallbackHandler):
    """LangChain announces a tool before it runs it. The gate's own calls, and what runs inside them, skip this."""

    raise_error = run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        raise UngatedCall(
            f"{serialized['name']} was called round the gate: install it, and call the tool of that name in "
            "GraphBuildInputs.tools"
        )


GUARD = RawToolGuard()


class _GuardInNodes:
    """Read as a context variable whenever LangChain gathers callbacks, whichever ones the caller has passed.

    It is empty until a node runs, so the graph itself pays for no callback.
    """

    def get(self) -> RawToolGuard | None:
        return GUARD if IN_GRAPH.get() and var_child_runnable_config.get() is not None else None


register_configure_hook(cast("ContextVar[Any]", _GuardInNodes()), inheritable=False)


def tool_nodes_in(runnable: object) -> Iterator[ToolNode]:
    """Through subgraphs, and wrappers such as `with_fallbacks`. One that a function closes over is not found."""
    if isinstance(runnable, ToolNode):
        yield runnable
    for part in _parts(runnable):
        yield from tool_nodes_in(part)


def _parts(runnable: object) -> list[Any]:
    if isinstance(runnable, Pregel):
        nodes = runnable.nodes.values()
        return list({id(part): part for node in nodes for part in (node.bound, *node.subgraphs)}.values())
    if isinstance(runnable, RunnableBindingBase):
        return [runnable.bound]
    if isinstance(runnable, RunnableWithFallbacks):
        return list(runnable.runnables)
    if isinstance(runnable, RunnableSequence):
        return runnable.steps
    return list(runnable.steps__.values()) if isinstance(runnable, RunnableParallel) else []

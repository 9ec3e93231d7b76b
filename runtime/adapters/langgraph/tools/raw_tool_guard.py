"""Keeps a graph or a tool from running a raw LangChain tool: one that it holds itself, which bypasses the gate."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableParallel, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from cc2.runtime.runs import CLEARERS

from ..errors import UngatedCall

# The key of LangGraph's metadata that names the task in which something runs.
TASK = "langgraph_checkpoint_ns"


class RawToolGuard(BaseCallbackHandler):
    """Refuses every raw tool in a node. LangChain announces a tool before it runs it; the gate's calls skip this."""

    raise_error = run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        raise UngatedCall(
            f"{serialized['name']} was called round the gate: install it, and call the tool of that name in "
            "GraphBuildInputs.tools"
        )


class InstalledToolGuard(RawToolGuard):
    """Refuses the raw form of an installed tool inside a gated one, which may be built on any other."""

    def __init__(self, tool: str, task: str | None, is_governed: Callable[[str, object], bool]) -> None:
        self._tool, self._task, self._is_governed = tool, task, is_governed

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, metadata: Mapping[str, Any] | None = None, **_: Any
    ) -> None:
        name = serialized["name"]
        # A wrapper announces the tool that it wraps under their common name. A graph below has tasks of its own.
        own = name == self._tool and (metadata or {}).get(TASK, self._task) == self._task
        if not own and self._is_governed(name, _announced_tool()):
            raise UngatedCall(
                f"{name} is an installed tool, and was called round the gate from inside {self._tool}: give the nested "
                "agent HarnessMiddleware, use harness_tool_node, or start an agent with harness.agents.invoke"
            )


def _announced_tool() -> object:
    """LangChain tells a callback only the tool's name. The tool itself is on the stack of one that runs inline."""
    entries = BaseTool.run.__code__, BaseTool.arun.__code__
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((frame.f_locals["self"] for frame in frames if frame.f_code in entries), None)


GUARD = RawToolGuard()

# True while a run's graph executes, and false again inside each gated tool, which has a guard of its own.
IN_GRAPH = ContextVar("cc2_in_graph", default=False)
TOOL_GUARD: ContextVar[InstalledToolGuard | None] = ContextVar("cc2_tool_guard", default=None)


class _CurrentGuard:
    """The guard that applies here, which LangChain reads as a context variable whenever it gathers callbacks.

    It is empty until a node runs, so the graph itself pays for no callback.
    """

    def get(self) -> RawToolGuard | None:
        if IN_GRAPH.get():
            return None if var_child_runnable_config.get() is None else GUARD
        return TOOL_GUARD.get()


@contextmanager
def guarding_raw_tools() -> Iterator[None]:
    """Refuses the raw tools that are called from a node in this context."""
    _register_guard()
    outside = IN_GRAPH.set(True)
    try:
        yield
    finally:
        IN_GRAPH.reset(outside)


@cache
def _register_guard() -> None:
    """Uses LangChain's public hook for a callback in a context variable, once, when the first run starts.

    Nothing else sees a call such as `tool.arun(...)`, which takes no callbacks. Outside a run the hook adds none.
    """
    register_configure_hook(cast("ContextVar[Any]", _CurrentGuard()), inheritable=False)
    CLEARERS.append(_leave_enclosing_graph)


def _leave_enclosing_graph() -> None:
    """Through the ambient config, a run's calls would reach the gate of the run that it was started in."""
    if IN_GRAPH.get() or TOOL_GUARD.get() is not None:
        var_child_runnable_config.set(None)
        IN_GRAPH.set(False)
        TOOL_GUARD.set(None)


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

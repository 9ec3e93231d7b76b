"""Every private name of LangGraph's and LangChain's that the adapter uses, under a public one.

pyproject.toml bounds each of these libraries to the minor release that is tested. Nothing here changes them.
"""

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools.base import (
    _format_output,
    _get_runnable_config_param,
    _handle_tool_error,
    _is_injected_arg_type,
)
from langchain_core.utils.pydantic import _create_subset_model
from langgraph._internal import _config, _constants
from langgraph._internal._runnable import RunnableSeq
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptWrite
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import _get_all_injected_args, _get_injection_from_type
from langgraph.pregel._algo import LazyAtomicCounter
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.runtime import Runtime

from cc2.errors import BadInput

CHECKPOINTER = _constants.CONFIG_KEY_CHECKPOINTER
INTERRUPT = _constants.INTERRUPT
RESUME = _constants.RESUME

DeltaSnapshot: Any = _DeltaSnapshot
TranscriptWrite = _TranscriptWrite
create_subset_model = _create_subset_model
format_tool_output = _format_output
handle_tool_error = _handle_tool_error
injection_of_type = _get_injection_from_type
is_injected_type = _is_injected_arg_type
merge_configs = _config.merge_configs

_SCRATCHPAD = _constants.CONFIG_KEY_SCRATCHPAD
_SEND = _constants.CONFIG_KEY_SEND
_STARTS_OF_A_TASK = (RunnableSeq._start.__code__, RunnableSeq._astart.__code__)


# Tasks: what LangGraph keeps in the config of a running node.


def is_task(config: RunnableConfig) -> bool:
    return _SCRATCHPAD in config["configurable"]


def attempt_of(config: RunnableConfig) -> Hashable:
    """Differs for each attempt at a task, since LangGraph gives every attempt a counter of its own."""
    counter: Hashable = config["configurable"][_SCRATCHPAD].interrupt_counter
    return counter


def root_checkpoint_id(config: RunnableConfig) -> str:
    """The checkpoint of the outermost graph from which the task started."""
    return str(config["configurable"][_constants.CONFIG_KEY_CHECKPOINT_MAP].get("", ""))


def config_of_retried_task() -> RunnableConfig | None:
    """For an inline `on_chain_start`, which is given no config: that of the task it announces, if this is a retry."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code not in _STARTS_OF_A_TASK:
        frame = frame.f_back
    if frame is None:
        return None
    config: RunnableConfig = frame.f_locals["config"]
    runtime = config.get("configurable", {}).get(_constants.CONFIG_KEY_RUNTIME)
    return config if runtime and runtime.execution_info and runtime.execution_info.node_attempt > 1 else None


def restart_numbering(config: RunnableConfig) -> None:
    """Has the task number its subgraphs and `@task`s from zero again."""
    # In place, since tasks are numbered from the config of the first attempt.
    scratchpad = config["configurable"][_SCRATCHPAD]
    for counter in (scratchpad.subgraph_counter, scratchpad.call_counter):
        if isinstance(counter, LazyAtomicCounter):
            counter._counter = None


def with_own_interrupts(
    configurable: Mapping[str, Any],
    *,
    answers: list[Any],
    next_interrupt: Callable[[], int],
    next_subgraph: Callable[[], int],
) -> dict[str, Any]:
    """A task's settings, with an `interrupt()` that takes only these answers and leaves the task's own untouched."""
    send = configurable[_SEND]
    scratchpad = replace(
        configurable[_SCRATCHPAD],
        resume=answers,
        interrupt_counter=next_interrupt,
        get_null_resume=lambda consume=False: None,
        subgraph_counter=next_subgraph,
    )
    return {
        **configurable,
        _SCRATCHPAD: scratchpad,
        _SEND: lambda writes: send([write for write in writes if write[0] != RESUME]),
    }


def task_outside_a_graph(
    *,
    thread: str,
    namespace: str,
    checkpointer: BaseCheckpointSaver[Any],
    runtime: Runtime[Any],
    resuming: bool,
    answers: Mapping[str, Any],
) -> dict[str, Any]:
    """The settings under which code can call `interrupt()` and `get_runtime()` and run subgraphs, as a node can."""
    counters = {name: LazyAtomicCounter() for name in ("call_counter", "interrupt_counter", "subgraph_counter")}
    return {
        "thread_id": thread,
        "checkpoint_ns": namespace,
        CHECKPOINTER: checkpointer,
        _SCRATCHPAD: PregelScratchpad(step=0, stop=0, resume=[], get_null_resume=lambda _: None, **counters),
        _SEND: lambda writes: None,
        _constants.CONFIG_KEY_CALL: _refuse_task,
        _constants.CONFIG_KEY_CHECKPOINT_MAP: {},
        _constants.CONFIG_KEY_DURABILITY: "sync",
        _constants.CONFIG_KEY_RESUME_MAP: dict(answers),
        _constants.CONFIG_KEY_RESUMING: resuming,
        _constants.CONFIG_KEY_RUNTIME: runtime,
        _constants.CONFIG_KEY_TASK_ID: namespace.partition(":")[2],
    }


def _refuse_task(*_: Any, **__: Any) -> NoReturn:
    raise BadInput("a @task needs a graph to keep its result: call it from an @entrypoint inside the tool")


def message_streamer(put: Callable[[Any], None]) -> BaseCallbackHandler:
    """The callback behind the stream mode `messages`. It gives `put` each (chunk, metadata)."""
    return StreamMessagesHandler(lambda chunk: put(chunk[2]), False)


# Tools: the methods below `ainvoke`.


def replace_tool(node: ToolNode, name: str, tool: BaseTool) -> None:
    node.tools_by_name[name] = tool
    node._injected_args[name] = _get_all_injected_args(tool)


def overrides(tool: BaseTool, *methods: str) -> bool:
    return any(not getattr(type(tool), name).__module__.startswith("langchain_core.") for name in methods)


def has_own_parsing(tool: BaseTool) -> bool:
    return overrides(tool, "_parse_input", "_to_args_and_kwargs")


def parse_arguments(tool: BaseTool, arguments: dict[str, Any], call_id: str) -> dict[str, Any]:
    return tool._to_args_and_kwargs(arguments, call_id)[1]


def has_own_body(tool: BaseTool) -> bool:
    return overrides(tool, "_run", "_arun")


def has_async_code(tool: BaseTool) -> bool:
    return bool(getattr(tool, "coroutine", None)) or overrides(tool, "_arun", "arun", "ainvoke")


async def run_body(tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    return await tool._arun(*args, **kwargs)


def run_blocking_body(tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("run_manager") and "run_manager" in inspect.signature(tool._run).parameters:
        kwargs["run_manager"] = kwargs["run_manager"].get_sync()
    return tool._run(*args, **kwargs)


def body_of(tool: BaseTool) -> Callable[..., Any]:
    """The method whose signature LangChain makes a schema of."""
    return tool._run if type(tool)._arun is BaseTool._arun or overrides(tool, "_run") else tool._arun


def manager_and_config_parameters(tool: BaseTool) -> tuple[str | None, str | None]:
    """The names under which `run_body` takes the callback manager and the config, if it does."""
    method = tool._arun if has_async_code(tool) else tool._run
    manager = "run_manager" if "run_manager" in inspect.signature(method).parameters else None
    return manager, _get_runnable_config_param(method)

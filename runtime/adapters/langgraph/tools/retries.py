"""Has a retried node take up its subgraphs and tasks where they stopped, as a resumed one does.

LangGraph numbers them as the node starts them, and goes on counting in a retry, so they would begin anew and make
their calls again. It has no hook between attempts, so the step in which it rewinds the node's interrupts is wrapped.
"""

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.pregel import _retry

from .graph_run import GRAPH_RUN

_rewind_interrupts = _retry._reset_interrupt_counter


def rewind_on_retries() -> None:
    """Graphs outside a run, and runs that see no tool, are retried as LangGraph has it."""
    _retry._reset_interrupt_counter = _rewind


def _rewind(config: RunnableConfig) -> RunnableConfig:
    configurable = config["configurable"]
    stretch = configurable.get(GRAPH_RUN)
    if stretch is not None and any(view.tools for view in stretch.context.members.values()):
        scratchpad = configurable[CONFIG_KEY_SCRATCHPAD]
        # In place, since tasks are numbered from the config of the first attempt.
        scratchpad.subgraph_counter._counter = scratchpad.call_counter._counter = None
    return _rewind_interrupts(config)

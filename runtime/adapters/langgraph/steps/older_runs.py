"""Reads the progress of a behavior or a coalition that release 0.1.0 paused, and kept in LangGraph's checkpoints.

That release ran each as a graph. The names of its nodes and channels, below, are a stored format.
"""

from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from cc2.compiler.model import AgentPlan
from cc2.runtime.engines import BehaviorProgress, CoalitionProgress, PlannedCall, Progress, StepCaller, step_name

from ..checkpoints import OWN_THREAD, saver_for
from ..tools import stored_answers


class _Channels(TypedDict):
    call: Any
    result: Any
    results: Any
    known: Any
    step: Any
    option: Any
    begun: Any
    written: Any
    failure: Any
    ending: Any


async def read_checkpointed_progress(caller: StepCaller, progress: Progress) -> bool:
    """Fills in `progress`, and says whether the run has a checkpoint."""
    context, plan = caller.context, caller.context.pin.plan
    thread = OWN_THREAD + context.run_id
    saver = await saver_for(context, thread)
    if (checkpoint := await saver.aget_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": ""}})) is None:
        return False
    steps = plan.behaviors[context.behavior or ""].steps if isinstance(plan, AgentPlan) else ()
    nodes = [step_name(index, step) for index, step in enumerate(steps)]
    # LangGraph works out which node is next, and its task's id, for any graph that has the same names.
    graph = StateGraph(_Channels).add_edge(START, "call")
    for node in (*nodes, "call", "turn", "recover"):
        graph.add_node(node, lambda state: None)
    # Read by its id, which leaves out what the task wrote after it. The task is taken again, and its call replayed.
    at_checkpoint: RunnableConfig = checkpoint.config
    state = await graph.compile(saver).aget_state(at_checkpoint)
    task = state.tasks[0] if state.tasks else None
    if task is not None and task.name == START:
        return True
    values = dict(state.values)
    planned, failure = values.pop("call", None), values.pop("failure", None)
    vars(progress).update(values, finished=task is None)
    if task is not None and isinstance(progress, BehaviorProgress) and task.name in nodes:
        progress.step = nodes.index(task.name)
    if task is not None and isinstance(progress, CoalitionProgress) and task.name == "recover":
        progress.failure = failure
    if task is not None and task.name == "call":
        progress.call = PlannedCall(
            tool=planned["tool"],
            actor=planned["actor"],
            arguments=planned["arguments"],
            step=None,
            place="",
            namespace=f"call:{task.id}",
            waiting_on=[each.id for each in task.interrupts],
            answers=stored_answers(checkpoint),
        )
    return True

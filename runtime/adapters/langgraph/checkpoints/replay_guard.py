"""Refuses a new run with no input if finishing the nodes that the thread's last run left could repeat a call."""

from langchain_core.messages import AIMessage
from langgraph.types import StateSnapshot

from cc2.errors import Refused
from cc2.runtime.runs import HarnessRunContext

from .dangling_tool_calls import MESSAGES
from .stored_calls import calls_since, checkpoint_id


async def refuse_repeated_calls(state: StateSnapshot, context: HarnessRunContext) -> None:
    """A model's tool calls get their results in its messages. Any other call may be one that a node makes again."""
    if not state.tasks:
        return
    messages = state.values.get(MESSAGES, ()) if isinstance(state.values, dict) else ()
    turns = [{call["id"] for call in message.tool_calls} for message in messages if isinstance(message, AIMessage)]
    in_any_turn, in_last_turn = set().union(*turns), turns[-1] if turns else set()
    for step in await calls_since(context, state):
        # An unfinished node may use an id again that the model used in an earlier turn.
        asked = in_last_turn if step.notes.checkpoint == checkpoint_id(state) else in_any_turn
        if step.state not in ("denied", "refused") and step.call_id not in asked:
            raise Refused(
                f"run {step.run} ended part of the way through thread {context.thread_id}, and going on from there "
                f"could call {step.tool} again; give the thread new input"
            )

"""Gives a result to each tool call that a run left open, since models refuse a history that lacks one.

Models reuse ids and leave them out, so a call is matched to a stored step by when it was made and what it asked for.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.errors import InvalidUpdateError
from langgraph.types import StateSnapshot

from cc2.runtime.calls import StepRecord, stored_result
from cc2.runtime.runs import HarnessRunContext

from ..tools import Graph, Reply, from_the_store, malformed_answers, tool_messages
from .stored_calls import calls_since, checkpoint_id

MESSAGES = "messages"

NEVER_RAN = Reply("This call was cancelled with its run, and never ran.", failed=True)
MAY_HAVE_RUN = Reply("This call's run ended early, and its outcome is unknown: it may have taken effect.", failed=True)


async def answer_dangling_tool_calls(
    graph: Graph, config: RunnableConfig, context: HarnessRunContext, *, before_input: bool = False
) -> None:
    """With `before_input`, a graph that has ended may be changed too, since new input will decide what runs next."""
    if MESSAGES not in graph.channels:
        return
    state = await graph.aget_state(config)
    unfinished = [task.name for task in state.tasks if task.name != START]
    at_checkpoint = _at(config, state.config)
    if unfinished:
        # Read again by its id, which leaves out what tasks wrote after it: an update drops those writes.
        state = await graph.aget_state(at_checkpoint)
    elif not before_input:
        return
    messages = state.values.get(MESSAGES, [])
    if not isinstance(messages, Sequence) or (turn := _last_turn(messages)) is None:
        return
    answers = await _stored_answers(graph, config, context, state, turn) if unfinished else []
    if not (answers := answers + malformed_answers(messages, turn)):
        return
    appends = hasattr(graph.channels[MESSAGES], "operator") or hasattr(graph.channels[MESSAGES], "reducer")
    update = {MESSAGES: answers if appends else [*messages, *answers]}
    try:
        await graph.aupdate_state(at_checkpoint, update, unfinished[0] if unfinished else None)
    except InvalidUpdateError:
        if unfinished:
            raise
        # Several nodes ended the graph together, so LangGraph cannot tell whose update this is.
        await graph.aupdate_state(at_checkpoint, update, START)


async def _stored_answers(
    graph: Graph, config: RunnableConfig, context: HarnessRunContext, state: StateSnapshot, turn: int
) -> list[ToolMessage]:
    """What the store knows of each call of the model's message that has no result."""
    messages = state.values[MESSAGES]
    calls = messages[turn].tool_calls
    if not (unanswered := _unanswered(calls, messages[turn + 1 :])):
        return []
    states = await _states_since(graph, config, state, turn)
    checkpoints = set(map(checkpoint_id, states))
    steps = await calls_since(context, states[-1])
    made = [step for step in steps if step.notes.checkpoint in checkpoints]
    # Release 0.1.0 stored no checkpoint with a call, so such a step may belong to any turn of its run.
    undated = [step for step in steps if step.notes.checkpoint is None]
    replies = _replies(calls, made, context)
    return [_answer(calls[index], replies[index] or _by_id(calls[index], undated, messages)) for index in unanswered]


def _at(config: RunnableConfig, checkpoint: RunnableConfig) -> RunnableConfig:
    return {"configurable": {**config["configurable"], **checkpoint["configurable"]}}


def _last_turn(messages: Sequence[Any]) -> int | None:
    """The index of the model's last message, if only tools' results follow it."""
    for index in reversed(range(len(messages))):
        if not isinstance(messages[index], ToolMessage):
            return index if isinstance(messages[index], AIMessage) else None
    return None


def _unanswered(calls: Sequence[ToolCall], answers: Sequence[ToolMessage]) -> list[int]:
    """The indexes of the calls that lack a result. Results that share an id go to its calls in order."""
    spare, indexes = Counter(answer.tool_call_id for answer in answers), []
    for index, call in enumerate(calls):
        spare[call["id"] or ""] -= 1
        if spare[call["id"] or ""] < 0:
            indexes.append(index)
    return indexes


async def _states_since(graph: Graph, config: RunnableConfig, last: StateSnapshot, turn: int) -> list[StateSnapshot]:
    """The checkpoints that hold the model's message, newest first."""
    states = [last]
    while (parent := states[-1].parent_config) is not None:
        earlier = await graph.aget_state(_at(config, parent))
        if earlier.values.get(MESSAGES, [])[turn : turn + 1] != [last.values[MESSAGES][turn]]:
            break
        states.append(earlier)
    return states


def _replies(calls: Sequence[ToolCall], made: Sequence[StepRecord], context: HarnessRunContext) -> list[Reply | None]:
    """What became of each call, or None for one that has no step. Each step answers one call."""
    calls = [{**call, "name": context.view.own_name(call["name"])} for call in calls]
    spare: list[StepRecord] = list(made)
    replies: list[Reply | None] = []
    ids = {call["id"] for call in calls}

    def may_be(call: ToolCall, step: StepRecord) -> bool:
        # A step has another id when its call had none, or one that the store or a checkpoint could not keep whole.
        return step.tool == call["name"] and (step.call_id == call["id"] or step.call_id not in ids)

    for call in calls:
        asked = context.calls.request_digest(call["name"], call["args"])
        own = [step for step in spare if step.notes.request_digest == asked and may_be(call, step)]
        replies.append(_reply(own[0]) if own else None)
        if own:
            spare.remove(own[0])
    # A step that is left may be a call whose arguments a node changed on the way to the tool, or another call.
    ran = [step for step in spare if step.state not in ("denied", "refused")]
    return [
        MAY_HAVE_RUN if reply is None and any(may_be(call, step) for step in ran) else reply
        for call, reply in zip(calls, replies, strict=True)
    ]


def _by_id(call: ToolCall, steps: Sequence[StepRecord], messages: Sequence[Any]) -> Reply:
    own = [step for step in steps if (step.call_id, step.tool) == (call["id"], call["name"])]
    if not own:
        return NEVER_RAN
    ids = [each["id"] for message in messages if isinstance(message, AIMessage) for each in message.tool_calls]
    return _reply(own[0]) if len(own) == ids.count(call["id"]) == 1 else MAY_HAVE_RUN


def _reply(step: StepRecord) -> Reply:
    return from_the_store(stored_result(step, replayed=True))


def _answer(call: ToolCall, reply: Reply) -> ToolMessage:
    call_id = call["id"] or ""
    own = (
        message for message in tool_messages(reply.as_message(call["name"], call_id)) if message.tool_call_id == call_id
    )
    return next(own, ToolMessage("The call returned.", name=call["name"], tool_call_id=call_id))

"""A new run with no input takes up the nodes that the thread's last run left unfinished, but not that run's calls."""

from langchain_core.messages import AIMessage
from langgraph.types import StateSnapshot
from sqlalchemy import bindparam, select

from cc2.errors import Refused

from ..running.context import HarnessRunContext
from ..store.run_tables import RUNS, STEPS
from ..store.statements import Statement
from .stretch import RUN_ID
from .unanswered import MESSAGES

_MADE_SINCE = Statement(
    select(STEPS.c.run, STEPS.c.tool, STEPS.c.call_id)
    .join(RUNS, RUNS.c.id == STEPS.c.run)
    .where(RUNS.c.thread_id == bindparam("thread"), RUNS.c.id >= bindparam("since"), STEPS.c.kind == "call")
    .where(STEPS.c.state != "denied", STEPS.c.state != "refused")
)


async def refuse_repeating(state: StateSnapshot, context: HarnessRunContext) -> None:
    """A model's tool calls get their results in its messages. Any other call may be one that a node makes again."""
    if not state.tasks:
        return
    messages = state.values.get(MESSAGES, ()) if isinstance(state.values, dict) else ()
    asked = {call["id"] for message in messages if isinstance(message, AIMessage) for call in message.tool_calls}

    def refuse() -> None:
        with context.store.read() as tx:
            made = tx.all(_MADE_SINCE, thread=context.thread_id, since=(state.metadata or {}).get(RUN_ID, ""))
        if direct := next((step for step in made if step.call_id not in asked), None):
            raise Refused(
                f"run {direct.run} ended part of the way through thread {context.thread_id}, and going on from there "
                f"could call {direct.tool} again; give the thread new input"
            )

    await context.store.call(refuse)

"""Finds the `:secret` arguments in a model's tool calls before any of those calls is made."""

from collections.abc import Mapping
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.types import Command

from cc2.runtime.runs import HarnessRunContext


class ProposedSecrets(BaseCallbackHandler):
    """A callback that reads each node's output, as another call of the turn may repeat a secret and be stored first."""

    run_inline = True
    ignore_agent = ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self, context: HarnessRunContext) -> None:
        self._context = context

    def on_chain_end(self, outputs: Any, **_: Any) -> None:
        for output in outputs if isinstance(outputs, list) else [outputs]:
            update = output.update if isinstance(output, Command) else output
            for value in update.values() if isinstance(update, Mapping) else [update]:
                latest = value[-1] if isinstance(value, list) and value else value
                for call in latest.tool_calls if isinstance(latest, AIMessage) else ():
                    tool = self._context.view.own_name(call["name"])
                    for actor in self._context.pin.actors.values():
                        self._context.masker.expect(call["args"], actor.secret_arguments(tool))

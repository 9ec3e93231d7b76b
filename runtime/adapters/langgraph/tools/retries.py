"""Has a retried node continue its subgraphs and tasks where they stopped, as a resumed one does.

LangGraph numbers them as the node starts them, and goes on counting in a retry. They would so begin anew, and make
their calls again.
"""

from collections.abc import Hashable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from .. import _compat


class RetryRewinder(BaseCallbackHandler):
    """A callback that restarts a task's numbering as each retry begins. It reaches only the graphs of its own run."""

    raise_error = run_inline = True
    ignore_agent = ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._rewound: set[Hashable] = set()

    def on_chain_start(self, *_: Any, **__: Any) -> None:
        if (config := _compat.config_of_retried_task()) and (
            attempt := _compat.attempt_of(config)
        ) not in self._rewound:
            self._rewound.add(attempt)
            _compat.restart_numbering(config)

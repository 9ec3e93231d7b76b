"""The adapter's exceptions."""

from langchain_core.tools import ToolException

from cc2.errors import BadInput, Cc2Error, Refused
from cc2.runtime.calls import CallResult


class UngatedCall(Refused, RuntimeError):
    """A tool was called where the gate cannot judge it: outside a run, synchronously, or in its raw form."""


class MissingThread(BadInput, ValueError):
    """The agent has a checkpointer of its own, and the run names no thread."""


class ToolCallError(Cc2Error, ToolException):
    """A direct call was denied, or failed. A call made with a model's tool call gets a ToolMessage instead."""

    def __init__(self, result: CallResult) -> None:
        super().__init__(result.message)
        self.status = result.status
        self.rule = result.rule

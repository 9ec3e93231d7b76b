"""What an engine reaches as `run_context.calls`: one run's tool calls, questions to a person and observed moves.

Start with `dispatcher.py`. The steps of a call itself are in `runtime/calls`.
"""

from .dispatcher import CallDispatcher
from .journal import RunJournal
from .questions import Answer

__all__ = ["Answer", "CallDispatcher", "RunJournal"]

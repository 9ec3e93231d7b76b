"""What an engine reaches as `run_context.calls`: one run's tool calls, questions to a person and observed moves.

Start with `dispatcher.py`. The steps of a call itself are in `runtime/calls`.
"""

from .commits import calls_begun, index_ending
from .dispatcher import CallDispatcher
from .journal import RunJournal, trace_verdict
from .questions import Answer, RunQuestions, end_entry, move_entry, not_allowed, question_entry, set_aside_entry
from .writes import StepWrite, entry_write, outcome_write

__all__ = [
    "Answer",
    "CallDispatcher",
    "RunJournal",
    "RunQuestions",
    "StepWrite",
    "calls_begun",
    "end_entry",
    "entry_write",
    "index_ending",
    "move_entry",
    "not_allowed",
    "outcome_write",
    "question_entry",
    "set_aside_entry",
    "trace_verdict",
]

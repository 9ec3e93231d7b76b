"""Where a graph's checkpoints are kept (`savers.py`), and how a thread is repaired after a run that ended early."""

from .dangling_tool_calls import answer_dangling_tool_calls
from .replay_guard import refuse_repeated_calls
from .savers import OWN_THREAD, checkpoints_for, protected, saver_for

__all__ = [
    "OWN_THREAD",
    "answer_dangling_tool_calls",
    "checkpoints_for",
    "protected",
    "refuse_repeated_calls",
    "saver_for",
]

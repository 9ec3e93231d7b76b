"""Where a graph's checkpoints are kept, and how a thread is repaired after a run that ended early.

Start with `savers.py`, which chooses between `store_saver.py` and an agent's own checkpointer (`own_saver.py`).
"""

from .dangling_tool_calls import answer_dangling_tool_calls
from .mismatch import CheckpointMismatch
from .own_saver import OwnSaver
from .replay_guard import refuse_repeated_calls
from .savers import OWN_THREAD, own_saver, saver_for
from .stored_calls import calls_since

__all__ = [
    "OWN_THREAD",
    "CheckpointMismatch",
    "OwnSaver",
    "answer_dangling_tool_calls",
    "calls_since",
    "own_saver",
    "refuse_repeated_calls",
    "saver_for",
]

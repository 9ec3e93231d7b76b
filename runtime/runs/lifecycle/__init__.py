"""A run's life in one process: `acquire.py` claims it, `execution.py` runs it, and `release.py` pauses or ends it.

`committing.py` commits a claim whose answer may be lost, and `idempotency.py` answers a request that is made again.
"""

from .acquire import (
    ClaimedRun,
    StartRequest,
    checked_name,
    claim_existing,
    claim_new,
    may_be_paused_elsewhere,
    new_run_id,
    run_to_resume,
    start_coalition,
    starting_event,
)
from .execution import ExecutionOptions, RunExecution
from .idempotency import Acquire, once_for_key
from .release import trim
from .rows import starting_row

__all__ = [
    "Acquire",
    "ClaimedRun",
    "ExecutionOptions",
    "RunExecution",
    "StartRequest",
    "checked_name",
    "claim_existing",
    "claim_new",
    "may_be_paused_elsewhere",
    "new_run_id",
    "once_for_key",
    "run_to_resume",
    "start_coalition",
    "starting_event",
    "starting_row",
    "trim",
]

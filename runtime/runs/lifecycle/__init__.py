"""A run's life in one process: `acquire.py` claims it, `execution.py` runs it, and `release.py` pauses or ends it."""

from .acquire import ClaimedRun, StartRequest, checked_name, claim_existing, claim_new, run_to_resume
from .execution import ExecutionOptions, RunExecution
from .release import trim

__all__ = [
    "ClaimedRun",
    "ExecutionOptions",
    "RunExecution",
    "StartRequest",
    "checked_name",
    "claim_existing",
    "claim_new",
    "run_to_resume",
    "trim",
]

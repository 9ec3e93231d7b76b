"""Leases: a worker holds a running run only for as long as it keeps renewing the run's lease in the store.

`heartbeat.py` renews leases, and `expiry.py` marks a run as lost when its lease has run out.
"""

from . import expiry
from .approval_expiry import expire_steps
from .expiry import current_row, guards_running_calls, lose, mark_lost, state_of
from .guard_expiry import abandon, end_guard
from .heartbeat import Heartbeat
from .paused_resources import PausedRunResources, release_all

__all__ = [
    "Heartbeat",
    "PausedRunResources",
    "abandon",
    "current_row",
    "end_guard",
    "expire_steps",
    "expiry",
    "guards_running_calls",
    "lose",
    "mark_lost",
    "release_all",
    "state_of",
]

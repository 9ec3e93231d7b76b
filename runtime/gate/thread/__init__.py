"""A thread as the gate sees it: the stored `events`, and the `state` that they add up to. Start with `state`."""

from .choices import GameRuling
from .events import (
    Broadcast,
    CallEnded,
    CallEnding,
    CallRestarted,
    CallStarted,
    Event,
    Moved,
    Outcome,
    Regrouped,
    RunStarted,
    Said,
    event_from_json,
    event_to_json,
    log_event,
)
from .possible import PossibleStates
from .reports import BadReport, refuse_undeclared, refuse_undoing, run_started, split_outcome
from .state import ThreadState, TrackingPlan

__all__ = [
    "BadReport",
    "Broadcast",
    "CallEnded",
    "CallEnding",
    "CallRestarted",
    "CallStarted",
    "Event",
    "GameRuling",
    "Moved",
    "Outcome",
    "PossibleStates",
    "Regrouped",
    "RunStarted",
    "Said",
    "ThreadState",
    "TrackingPlan",
    "event_from_json",
    "event_to_json",
    "log_event",
    "refuse_undeclared",
    "refuse_undoing",
    "run_started",
    "split_outcome",
]

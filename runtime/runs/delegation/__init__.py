"""Runs the agents that a run delegates to, as parts of that run. Start with `delegator.py`."""

from .delegator import RunDelegator

__all__ = ["RunDelegator"]

"""STAND-IN: import from `tables`."""

from .tables import EVENTS, PINS, RUNS, STEPS, THREADS

__all__ = ["EVENTS", "PINS", "RUNS", "STEPS", "THREADS"]

"""Compiles what is typed, in a process of its own."""

from .analysis import MAX_CHARACTERS, Findings, against_live, examine
from .sandbox import Busy, Sandbox

__all__ = ["MAX_CHARACTERS", "Busy", "Findings", "Sandbox", "against_live", "examine"]

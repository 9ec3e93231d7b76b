"""Telemetry events and spans, and the masking of secrets in them and in errors. Start with `telemetry`."""

from .redaction import MASK, SHORTEST_SECRET, Redactor, spellings_of
from .telemetry import Telemetry

__all__ = ["MASK", "SHORTEST_SECRET", "Redactor", "Telemetry", "spellings_of"]

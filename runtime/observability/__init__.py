"""Telemetry events and spans, and the masking of secrets in them and in errors. Start with `telemetry`."""

from .redaction import MASK, SHORTEST_SECRET, Redactor, spellings_of, text_of
from .telemetry import RESUMES, RUN_SPAN, TOOL_SPAN, Telemetry

__all__ = [
    "MASK",
    "RESUMES",
    "RUN_SPAN",
    "SHORTEST_SECRET",
    "TOOL_SPAN",
    "Redactor",
    "Telemetry",
    "spellings_of",
    "text_of",
]

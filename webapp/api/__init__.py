"""The reads and actions of the pages as JSON, and the routes through which an agent asks for verdicts."""

from . import agent_calls, erasing, operations, playground, reads, rules, threads
from .description import OPENAPI, HiddenFields, openapi_document
from .metrics import Metrics
from .reference import reference_page
from .responses import Json

__all__ = [
    "OPENAPI",
    "HiddenFields",
    "Json",
    "Metrics",
    "agent_calls",
    "erasing",
    "openapi_document",
    "operations",
    "playground",
    "reads",
    "reference_page",
    "rules",
    "threads",
]

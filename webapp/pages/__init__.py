"""One module for each page of the dashboard."""

from . import agents, certificates, generations, inbox, lifecycle, overview, playground, runs
from .playground import findings_on

__all__ = [
    "agents",
    "certificates",
    "findings_on",
    "generations",
    "inbox",
    "lifecycle",
    "overview",
    "playground",
    "runs",
]

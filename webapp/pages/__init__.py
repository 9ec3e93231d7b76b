"""One module for each page of the dashboard."""

from . import agents, certificates, generations, inbox, lifecycle, overview, playground, rules, runs

__all__ = [
    "agents",
    "certificates",
    "generations",
    "inbox",
    "lifecycle",
    "overview",
    "playground",
    "rules",
    "runs",
]

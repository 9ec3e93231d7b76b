"""One module for each page of the dashboard."""

from . import agents, certificates, erasing, generations, inbox, lifecycle, overview, playground, rules, runs, threads

__all__ = [
    "agents",
    "certificates",
    "erasing",
    "generations",
    "inbox",
    "lifecycle",
    "overview",
    "playground",
    "rules",
    "runs",
    "threads",
]

"""Views of what runs did and wait for: the overview, runs, threads, the inbox and certificates."""

from . import certificates, inbox, overview, runs, standing, threads

__all__ = ["certificates", "inbox", "overview", "runs", "standing", "threads"]

"""Views of what runs did and wait for: the overview, runs, the inbox and certificates."""

from . import certificates, inbox, overview, runs, standing

__all__ = ["certificates", "inbox", "overview", "runs", "standing"]

"""STAND-IN: import from `tables`."""

from .tables import KEY, KNOWN_SECRETS, THREAD_SECRETS

__all__ = ["KEY", "KNOWN_SECRETS", "THREAD_SECRETS"]

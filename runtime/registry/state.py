"""A stand-in until its last two users import the repository."""

from ..store.repositories.registry.registry_state import LOCK, TOPIC

__all__ = ["LOCK", "TOPIC"]

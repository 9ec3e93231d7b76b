"""Agents described in Python."""

from .runtime.composition.secrets import secret
from .runtime.composition.spec import AgentSpec
from .runtime.registry.errors import AgentRetired

__all__ = ["AgentRetired", "AgentSpec", "secret"]

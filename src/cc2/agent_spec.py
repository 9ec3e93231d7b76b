"""Agents described in Python."""

from cc2.runtime.composition.api.secrets import secret
from cc2.runtime.composition.api.spec import AgentSpec

from .runtime.registry.errors import AgentRetired

__all__ = ["AgentRetired", "AgentSpec", "secret"]

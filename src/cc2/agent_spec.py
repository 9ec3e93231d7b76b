"""Agents described in Python."""

from cc2.runtime.composition import AgentSpec, secret
from cc2.runtime.registry import AgentRetired

__all__ = ["AgentRetired", "AgentSpec", "secret"]

"""A graph as an agent's runtime: how it is defined, compiled, cached and run. Start with `graph_runtime.py`."""

from .agent import LangGraphAgent
from .cache import GraphCache
from .definition import AgentDefinition, GraphBuildInputs

__all__ = ["AgentDefinition", "GraphBuildInputs", "GraphCache", "LangGraphAgent"]

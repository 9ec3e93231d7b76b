"""How a graph is built, and everything that its building may depend on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from cc2.errors import BadInput


@dataclass(frozen=True, slots=True, kw_only=True)
class GraphBuildInputs:
    """What `build` is given, none of it tied to a generation. `build_time_capabilities` holds versions."""

    agent: str
    definition_version: str
    state_schema: Any
    tools: tuple[BaseTool, ...]
    middleware: tuple[Any, ...]
    build_time_capabilities: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentDefinition:
    """A named, versioned way to build a graph. A paused run resumes only on its `version`: change it with the graph."""

    name: str
    version: str
    build: Callable[[GraphBuildInputs], StateGraph[Any, Any, Any, Any] | Pregel[Any, Any, Any, Any]]
    state_schema: Any = None
    middleware: Sequence[Any] = ()
    build_time_capabilities: Sequence[str] = ()

    def __post_init__(self) -> None:
        for label, text in (("name", self.name), ("version", self.version)):
            if not isinstance(text, str) or not text.strip():
                raise BadInput(f"an AgentDefinition's {label} must be a string that is not empty, not {text!r}")
        if not callable(self.build):
            raise BadInput(f"`build` of {self.name} must be a function from GraphBuildInputs to a StateGraph")
        names = self.build_time_capabilities
        object.__setattr__(self, "build_time_capabilities", (names,) if isinstance(names, str) else tuple(names))
        object.__setattr__(self, "middleware", tuple(self.middleware))

"""A LangGraph graph as an agent's runtime."""

from collections.abc import Sequence
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from cc2.errors import BadInput
from cc2.runtime.composition import MountedView
from cc2.runtime.observability import Redactor, Telemetry
from cc2.runtime.runs import HarnessRunContext

from ..digests import digest, qualified_name
from ..tools import Graph, Toolset, gate_tool_nodes, toolset_of
from .cache import GraphCache, GraphKey
from .definition import AgentDefinition, GraphBuildInputs
from .graph_runtime import GraphRuntime


class LangGraphAgent(GraphRuntime):
    """The runtime of a graph that `definition` builds. `config` is merged into each run's, as for callbacks."""

    def __init__(
        self,
        definition: AgentDefinition,
        *,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        store: BaseStore | None = None,
        stream_mode: str | Sequence[str] = "updates",
        telemetry: Telemetry | None = None,
        redactor: Redactor | None = None,
        cache: GraphCache | None = None,
        config: RunnableConfig | None = None,
    ) -> None:
        self.definition = definition
        self.name = definition.name
        self.version = definition.version
        self.checkpointer = checkpointer
        self.store = store
        self.stream_mode = stream_mode
        self.telemetry = telemetry
        self.redactor = redactor
        self.cache = GraphCache() if cache is None else cache
        self.config = config
        self._built = False
        schema = definition.state_schema
        self._state_hash = digest(qualified_name(schema), getattr(schema, "__annotations__", {}))
        self._middleware_hash = digest(*map(qualified_name, definition.middleware))
        self._inputs = (
            self.name,
            self.version,
            self._state_hash,
            self._middleware_hash,
            *definition.build_time_capabilities,
        )

    @classmethod
    def from_graph(cls, graph: Graph, *, name: str, version: str, **options: Any) -> Self:
        """For a graph that is already compiled, as `create_agent` gives. It keeps its checkpointer and store."""
        return cls(AgentDefinition(name=name, version=version, build=lambda _: graph), **options)

    @property
    def outlasts_store(self) -> bool:
        """Whether it may have a checkpointer of its own. Until a graph has been built, that one may hold it."""
        return self.checkpointer is not None or not self._built

    async def graph_for(self, context: HarnessRunContext) -> Graph:
        view = context.view
        key = view.cache.get(self._inputs) or view.cache.setdefault(self._inputs, self._key(view))
        graph = self.cache.get(key, lambda: self._compile(key, toolset_of(view)), self.telemetry or context.telemetry)
        if self.checkpointer is None and isinstance(graph.checkpointer, BaseCheckpointSaver):
            self.checkpointer = graph.checkpointer
        self._built = True
        return graph

    def _key(self, view: MountedView) -> GraphKey:
        present = (name for name in sorted(self.definition.build_time_capabilities) if name in view.capabilities)
        versions = tuple((str(name), view.capabilities.version(name) or "") for name in present)
        tools = toolset_of(view).schema_hash
        return GraphKey(self.name, self.version, self._state_hash, tools, self._middleware_hash, versions)

    def _compile(self, key: GraphKey, toolset: Toolset) -> Graph:
        built = self.definition.build(
            GraphBuildInputs(
                agent=key.agent,
                definition_version=key.definition_version,
                state_schema=self.definition.state_schema,
                tools=toolset.tools,
                middleware=tuple(self.definition.middleware),
                build_time_capabilities=dict(key.build_time_capabilities),
            )
        )
        if isinstance(built, StateGraph):
            graph: Graph = built.compile(store=self.store, name=self.name)
        elif isinstance(built, Pregel):
            graph = built if self.store is None else built.copy({"store": self.store})
        else:
            raise BadInput(f"`build` of {self.name} must return a StateGraph, not {type(built).__name__}")
        gate_tool_nodes(graph)
        return graph

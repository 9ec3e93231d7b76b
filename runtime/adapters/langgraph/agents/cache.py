"""The cache of compiled graphs, which is keyed on what their building depends on and nothing else."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cc2.runtime.forks import PROCESS_LOCK
from cc2.runtime.observability import Telemetry

from ..tools import Graph

KEPT_GRAPHS = 1_024


class GraphKey(NamedTuple):
    """Everything that a compiled graph may depend on."""

    agent: str
    definition_version: str
    state_schema_hash: str
    tool_schema_hash: str
    middleware_hash: str
    build_time_capabilities: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheStats:
    """The counters of a `GraphCache`."""

    hits: int
    misses: int
    builds: int
    evictions: int
    invalidations: int


class GraphCache:
    """A cache of compiled graphs. Past `size` of them, the one that was used longest ago is dropped."""

    def __init__(self, size: int = KEPT_GRAPHS) -> None:
        self._size = size
        self._graphs: OrderedDict[GraphKey, Graph] = OrderedDict()
        self._counts = dict.fromkeys(("hits", "misses", "builds", "evictions", "invalidations"), 0)
        self._telemetry = Telemetry()

    @property
    def stats(self) -> CacheStats:
        return CacheStats(**self._counts)

    @property
    def keys(self) -> tuple[GraphKey, ...]:
        return tuple(self._graphs)

    def get(self, key: GraphKey, build: Callable[[], Graph], telemetry: Telemetry) -> Graph:
        self._telemetry = telemetry
        with PROCESS_LOCK:
            graph = self._graphs.get(key)
            if hit := graph is not None:
                self._graphs.move_to_end(key)
            self._counts["hits" if hit else "misses"] += 1
        telemetry.event("graph.cache", agent=key.agent, hit=hit, result="hit" if hit else "miss")
        if graph is not None:
            return graph
        with telemetry.span("graph.compile", agent=key.agent, definition_version=key.definition_version):
            graph = build()
        with PROCESS_LOCK:
            self._graphs[key] = graph
            self._counts["builds"] += 1
            if len(self._graphs) > self._size:
                self._graphs.popitem(last=False)
                self._counts["evictions"] += 1
        return graph

    def invalidate(self) -> int:
        """Drops every graph, and says how many there were. Runs under way keep theirs."""
        with PROCESS_LOCK:
            dropped = self.keys
            self._graphs.clear()
            self._counts["invalidations"] += len(dropped)
        for key in dropped:
            self._telemetry.event("graph.cache.invalidate", agent=key.agent, definition_version=key.definition_version)
        return len(dropped)

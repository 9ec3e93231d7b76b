"""`harness.diagnostics` and `harness.current_generation`: read-only views of what is published."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from cc2.compiler.model import AgentPlan

from ..composition import (
    AgentDiff,
    AgentExplanation,
    CatalogView,
    GenerationDiff,
    GenerationResolver,
    Inspector,
    LocatedRevision,
    Overlay,
    ScopeReport,
    ScopeTree,
)
from ..composition.reconcile import Composer
from ..registry import generation_label
from ..store import Transaction


class GenerationScopes:
    """The scopes of one generation, read as they are asked for."""

    def __init__(self, inspector: Inspector, generation: int) -> None:
        self._inspector = inspector
        self._generation = generation

    def get(self, path: str) -> ScopeReport | None:
        with self._inspector.registry.store.read() as tx:
            return self._inspector.scope(tx, self._generation, path)

    def tree(self) -> ScopeTree:
        with self._inspector.registry.store.read() as tx:
            return self._inspector.scope_tree(tx, self._generation)

    def __contains__(self, path: str) -> bool:
        return self.get(path) is not None

    def __iter__(self) -> Iterator[ScopeReport]:
        return iter(self.tree().scopes)


@dataclass(frozen=True, slots=True)
class PublishedGeneration:
    """A generation and its scopes, compared by number. Number 0 means that nothing is published."""

    number: int
    scopes: GenerationScopes = field(compare=False, repr=False)

    @property
    def generation_id(self) -> str:
        return generation_label(self.number)


class _WorkerInspector(Inspector):
    """An inspector that also finds the revisions installed in this process and not yet published."""

    def __init__(self, composer: Composer) -> None:
        super().__init__(composer.registry)
        self._composer = composer

    def locate(self, tx: Transaction, name: str, revision: str | None) -> LocatedRevision:
        composer = self._composer
        waiting = composer.pending.agents.get(name)
        if revision is None and isinstance(waiting, AgentPlan):
            revision = waiting.revision
        plan = composer.pending_agents.unpublished.get((name, revision or ""))
        if plan is None:
            return super().locate(tx, name, revision)
        catalog_view = CatalogView(composer.catalog, composer.host, composer.pending.types)
        overlay, generation = Overlay({}, {name: plan}), self.registry.current(tx)
        resolver = GenerationResolver(
            self.registry, tx, generation, overlay=overlay, app=catalog_view, host=catalog_view.host_entries
        )
        return LocatedRevision(plan, resolver, resolver, None, "unpublished")


class Diagnostics:
    """Explains and compares the agents and generations of a harness."""

    def __init__(self, composer: Composer) -> None:
        self._store = composer.store
        self._inspector = _WorkerInspector(composer)

    def generation(self, number: int | None = None) -> PublishedGeneration:
        """The generation of that number, by default the current one."""
        if number is None:
            with self._store.read() as tx:
                number = self._inspector.registry.current(tx)
        return PublishedGeneration(number, GenerationScopes(self._inspector, number))

    def explain_agent(self, name: str, revision: str | None = None) -> AgentExplanation:
        with self._store.read() as tx:
            return self._inspector.explain_agent(tx, name, revision)

    def diff_agents(self, name: str, old: str, new: str) -> AgentDiff:
        with self._store.read() as tx:
            return self._inspector.diff_agents(tx, name, old, new)

    def diff_generations(self, old: int, new: int) -> GenerationDiff:
        with self._store.read() as tx:
            return self._inspector.diff_generations(tx, old, new)

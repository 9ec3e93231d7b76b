"""Builds explanations, scope trees and diffs from the store alone, with no app and nothing mounted."""

from collections.abc import Iterator
from typing import NamedTuple

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, lineage
from cc2.errors import NotFound
from cc2.runtime.registry import Delta, Registry, RevisedKind, generation_label, history, proofs, revocations
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import bindings

from ..resolve import GenerationResolver, Impact, impact_between
from .diffs import AgentDiff, GenerationDiff, ScopeDiff, agent_changes, scope_changes
from .explanations import AgentExplanation, CoalitionExplanation
from .reports import ScopeReport, ScopeTree, scope_report

# With more changed agents than this, reading the whole generation is quicker than asking for each scope.
_MAX_SINGLE_READS = 50


class LocatedRevision(NamedTuple):
    """An agent's revision, with the first and the last generation that contain it."""

    plan: AgentPlan
    first: GenerationResolver
    last: GenerationResolver
    published_in: str | None
    state: str


class Inspector:
    """Answers questions about the composition of stored generations."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    def scope_tree(self, tx: Transaction, generation: int) -> ScopeTree:
        resolver = self._resolver(tx, generation)
        paths = dict.fromkeys(ancestor for path in resolver.paths() for ancestor in lineage(path))
        return ScopeTree(generation, tuple(scope_report(resolver, path) for path in paths))

    def scope(self, tx: Transaction, generation: int, path: str) -> ScopeReport | None:
        resolver = self._resolver(tx, generation)
        if resolver.declarations(path).is_empty and not any(path in lineage(other) for other in resolver.paths()):
            return None
        return scope_report(resolver, path)

    def explain(
        self, tx: Transaction, name: str, revision: str | None, kind: RevisedKind | None = None
    ) -> AgentExplanation | CoalitionExplanation:
        if (kind or history.kind_of(tx, name)) == "agent":
            return self.explain_agent(tx, name, revision)
        found, state = _revision(tx, "coalition", name, revision)
        proved = proofs.live_proof(tx, name, found.last_generation)
        assert proved is not None
        members = (self.registry.agent(tx, member, found.last_generation) for member in proved.plan.agents)
        return CoalitionExplanation(
            plan=proved.plan,
            members=tuple(f"{view.plan.name}@{view.plan.revision}" for view in members if view),
            proof=proved.proof,
            certificate=proved.certificate,
            published_in=generation_label(found.first_generation),
            state=state,
            revoked=tuple(each.sentence for each in revocations.active(tx) if each.agent in proved.plan.agents),
        )

    def explain_agent(self, tx: Transaction, name: str, revision: str | None = None) -> AgentExplanation:
        """Explains a revision: by default the live one, or the last one if the agent is retired."""
        plan, _, resolver, published_in, state = self.locate(tx, name, revision)
        return AgentExplanation(
            agent=plan.name,
            revision=plan.revision,
            runtime=plan.runtime,
            profile=plan.profile,
            capabilities=plan.composition.capability_view,
            tools=plan.composition.tool_view,
            behaviors=tuple(sorted(plan.behaviors)),
            scope=scope_report(resolver, plan.scope),
            published_in=published_in,
            generation=resolver.generation,
            state=state,
            revoked=tuple(each.sentence for each in revocations.active(tx, name)),
        )

    def diff_agents(self, tx: Transaction, name: str, old: str, new: str) -> AgentDiff:
        before, after = self.locate(tx, name, old), self.locate(tx, name, new)
        return AgentDiff(
            agent=name,
            old=before.plan.revision,
            new=after.plan.revision,
            changes=agent_changes(before.plan, after.plan),
            old_generation=before.published_in,
            new_generation=after.published_in,
            impact=impact_between(before.first.builds([before.plan.scope]), after.first.builds([after.plan.scope])),
        )

    def diff_generations(self, tx: Transaction, old: int, new: int) -> GenerationDiff:
        before, after = self._resolver(tx, old), self._resolver(tx, new)
        deltas = tuple(history.deltas_between(tx, old, new))
        agents, scopes = [], []
        for delta in deltas:
            if delta.kind == "agent":
                was, now = (self.registry.agent(tx, delta.name, generation) for generation in (old, new))
                if was and now:
                    changes = agent_changes(was.plan, now.plan)
                    agents.append(
                        AgentDiff(agent=delta.name, old=was.plan.revision, new=now.plan.revision, changes=changes)
                    )
            elif delta.kind == "scope":
                first, second = (resolver.declarations(delta.name).scope for resolver in (before, after))
                if first and second:
                    scopes.append(ScopeDiff(path=delta.name, changes=scope_changes(first, second)))
        impact = self._impact(tx, deltas, before, after)
        return GenerationDiff(
            old=old, new=new, deltas=deltas, agents=tuple(agents), scopes=tuple(scopes), impact=impact
        )

    def impact(self, tx: Transaction, generation: int) -> Impact:
        """A generation's effect on plugins. `reused` covers only the scopes that it changed and their ancestors."""
        before, after = GenerationResolver(self.registry, tx, max(generation - 1, 0)), self._resolver(tx, generation)
        return self._impact(tx, tuple(history.deltas(tx, generation)), before, after)

    def locate(self, tx: Transaction, name: str, revision: str | None) -> LocatedRevision:
        found, state = _revision(tx, "agent", name, revision)
        view = self.registry.agent(tx, name, found.last_generation)
        assert view is not None
        return LocatedRevision(
            view.plan,
            GenerationResolver(self.registry, tx, found.first_generation),
            GenerationResolver(self.registry, tx, found.last_generation),
            generation_label(found.first_generation),
            state,
        )

    def _resolver(self, tx: Transaction, generation: int) -> GenerationResolver:
        if not 0 <= generation <= self.registry.current(tx):
            raise NotFound(f"there is no generation {generation}")
        return GenerationResolver(self.registry, tx, generation)

    def _impact(
        self, tx: Transaction, deltas: tuple[Delta, ...], before: GenerationResolver, after: GenerationResolver
    ) -> Impact:
        agents = [delta.name for delta in deltas if delta.kind == "agent"]
        if len(agents) <= _MAX_SINGLE_READS and not any(delta.kind in ("scope", "host") for delta in deltas):
            paths = {*self._scopes_of(tx, agents, before), *self._scopes_of(tx, agents, after)}
            if not any(
                bindings.agents_ever_below(tx, path, max(before.generation, after.generation)) for path in paths
            ):
                return impact_between(before.builds([ROOT_SCOPE, *paths]), after.builds([ROOT_SCOPE, *paths]))
        return impact_between(before.builds(before.paths()), after.builds(after.paths()))

    def _scopes_of(self, tx: Transaction, agents: list[str], resolver: GenerationResolver) -> Iterator[str]:
        views = (self.registry.agent(tx, name, resolver.generation) for name in agents)
        return (view.plan.scope for view in views if view)


def _revision(
    tx: Transaction, kind: RevisedKind, name: str, revision: str | None
) -> tuple[history.RevisionRecord, str]:
    latest = history.status(tx, kind, name).revision
    wanted = latest if revision is None else revision
    for found in history.revisions(tx, kind, name):
        if found.revision == wanted:
            return found, "live" if found.live else "retired" if wanted == latest else "replaced"
    raise history.unknown_revision(tx, kind, name, wanted)

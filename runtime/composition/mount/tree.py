"""The tree of scopes that a worker has mounted. Switching generations remounts only the scopes that changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, ScopePlan, lineage
from cc2.compiler.semantics import VerdictPlan

from ..resolve import ResolvedScope, ScopeDeclarations, ScopeProblem, resolve
from .catalog import CatalogView
from .instances import PluginInstance
from .scopes import MountedScope, ScopeMounter

T = TypeVar("T")


class ScopeOwner(NamedTuple):
    """The agent that owns a scope, with the rules that its calls are judged by."""

    plan: AgentPlan
    verdict_plan: VerdictPlan


@dataclass(slots=True)
class TreeDiff:
    """How a generation differs from the mounted one. None means removed.

    The `dirty` scopes are mounted again even though their declarations are unchanged.
    """

    scopes: dict[str, ScopePlan | None] = field(default_factory=dict)
    agents: dict[str, ScopeOwner | None] = field(default_factory=dict)
    dirty: set[str] = field(default_factory=set)

    def then(self, later: "TreeDiff") -> "TreeDiff":
        return TreeDiff(self.scopes | later.scopes, self.agents | later.agents, self.dirty | later.dirty)


class MountedTree:
    """The mounted scopes of one generation, by path, with indexes over them.

    `generation` is None until the first update. `paths` maps each agent to its scope, and None to the root. `broken`
    and `secret_readers` hold paths.
    """

    def __init__(self) -> None:
        self.generation: int | None = None
        self.scopes: dict[str, MountedScope] = {}
        self.paths: dict[str | None, str] = {None: ROOT_SCOPE}
        self.entries: dict[str, PluginInstance] = {}
        self.broken: set[str] = set()
        self.secret_readers: set[str] = set()
        self._below: dict[str, set[str]] = {}

    def serves(self, agent: str) -> bool:
        return agent in self.paths and self.paths[agent] not in self.broken

    def with_descendants(self, paths: Iterable[str]) -> set[str]:
        found = set(paths)
        return found.union(*(self._below.get(path, ()) for path in found))

    def agents_under(self, paths: Iterable[str]) -> Iterator[str]:
        for path in self.with_descendants(paths):
            if (scope := self.scopes.get(path)) and (agent := scope.resolved.declarations.agent):
                yield agent.name

    def users_of(self, types: Mapping[str, object]) -> set[str]:
        scopes = self.scopes.items() if types else ()
        return {
            path for path, scope in scopes if any(wired.entry.use.type in types for wired in scope.resolved.plugins)
        }

    def owners_after(self, diff: TreeDiff) -> dict[str, ScopeOwner | None]:
        owners: dict[str, ScopeOwner | None] = {self.paths[name]: None for name in diff.agents if name in self.paths}
        return owners | {owner.plan.scope: owner for owner in diff.agents.values() if owner}

    def apply(self, update: "TreeUpdate", generation: int) -> list[MountedScope]:
        """Takes over the update's scopes. Returns the replaced ones, innermost first, for the caller to release."""
        replaced = [scope for path in reversed(update.resolved) if (scope := self._remove(path))]
        for path, scope in update.scopes.items():
            self._add(path, scope)
        update.scopes = {}
        self.generation = generation
        return replaced

    def _remove(self, path: str) -> MountedScope | None:
        scope = self.scopes.pop(path, None)
        if scope is None:
            return None
        if agent := scope.resolved.declarations.agent:
            del self.paths[agent.name]
        for name in scope.instances:
            del self.entries[name]
        self.broken.discard(path)
        self.secret_readers.discard(path)
        for ancestor in lineage(path)[:-1]:
            self._below[ancestor].discard(path)
            if not self._below[ancestor]:
                del self._below[ancestor]
        return scope

    def _add(self, path: str, scope: MountedScope) -> None:
        self.scopes[path] = scope
        if agent := scope.resolved.declarations.agent:
            self.paths[agent.name] = path
        self.entries.update(scope.instances)
        if scope.problems:
            self.broken.add(path)
        if scope.reads_secrets:
            self.secret_readers.add(path)
        for ancestor in lineage(path)[:-1]:
            self._below.setdefault(ancestor, set()).add(path)


class TreeUpdate:
    """The scopes that a diff affects, resolved parents first. The tree is unchanged until it applies the update."""

    def __init__(self, tree: MountedTree, diff: TreeDiff, catalog_view: CatalogView) -> None:
        self.tree = tree
        self.catalog_view = catalog_view
        self.resolved: dict[str, ResolvedScope | None] = {}
        self.scopes: dict[str, MountedScope] = {}
        self._plans: dict[str, VerdictPlan | None] = {}
        owners = tree.owners_after(diff)
        for path in sorted(tree.with_descendants({*owners, *diff.scopes, *diff.dirty}), key=lineage):
            declarations = self._declarations(path, diff, owners)
            parent = self._nearest_ancestor(path, self._resolved)
            self.resolved[path] = None if declarations.is_empty else resolve(declarations, parent, catalog_view)

    def problems(self) -> Iterator[tuple[str, ScopeProblem]]:
        """Each affected path with every problem that stops it, including those of its ancestors."""
        for path, resolved in self.resolved.items():
            if path in self.scopes:
                yield from ((path, problem) for problem in self.scopes[path].problems)
            elif resolved is not None:
                yield from ((path, problem) for problem in resolved.all_problems)

    async def mount(
        self, scope_mounter: ScopeMounter, fatal: Callable[[str, ScopeProblem], bool] | None = None
    ) -> None:
        """Mounts the affected scopes, and stops at the first with a fatal problem."""
        for path, resolved in self.resolved.items():
            if resolved is not None:
                parent, before = self._nearest_ancestor(path, self._mounted), self.tree.scopes.get(path)
                scope = self.scopes[path] = await scope_mounter.mount(
                    resolved, parent, self._plans[path], self.catalog_view, before
                )
                if fatal and any(fatal(path, problem) for problem in scope.problems):
                    return

    async def discard(self, scope_mounter: ScopeMounter) -> None:
        """Releases what this update mounted. It does nothing once the tree has applied the update."""
        scopes, self.scopes = self.scopes, {}
        await scope_mounter.release(*reversed(scopes.values()))

    def _declarations(self, path: str, diff: TreeDiff, owners: Mapping[str, ScopeOwner | None]) -> ScopeDeclarations:
        scope = self.tree.scopes.get(path)
        before = scope.resolved.declarations if scope else ScopeDeclarations(path=path)
        agent, self._plans[path] = owners.get(path, (before.agent, scope.plan if scope else None)) or (None, None)
        host = self.catalog_view.host_entries if path == ROOT_SCOPE else {}
        return ScopeDeclarations(path=path, scope=diff.scopes.get(path, before.scope), agent=agent, host=host)

    def _resolved(self, path: str) -> ResolvedScope | None:
        scope = self.tree.scopes.get(path)
        return self.resolved.get(path, scope.resolved if scope else None)

    def _mounted(self, path: str) -> MountedScope | None:
        return (self.scopes if path in self.resolved else self.tree.scopes).get(path)

    @staticmethod
    def _nearest_ancestor(path: str, find: Callable[[str], T | None]) -> T | None:
        return next((found for ancestor in reversed(lineage(path)[:-1]) if (found := find(ancestor))), None)

"""The generation that this worker has mounted, and the move from it to another. A move costs what it changes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, ScopePlan, lineage
from cc2.compiler.semantics.verdict_plan import VerdictPlan

from ..resolve.declarations import ScopeDeclarations, ScopeProblem
from ..resolve.resolver import ResolvedScope, resolve
from .catalog import CatalogView
from .instances import PluginInstance
from .scopes import MountedScope, ScopeMounter

T = TypeVar("T")
ScopeOwner = tuple[AgentPlan, VerdictPlan]


@dataclass(slots=True)
class TreeDiff:
    """How a generation differs from the mounted one: None removes. `dirty` scopes are mounted again as they stand."""

    scopes: dict[str, ScopePlan | None] = field(default_factory=dict)
    agents: dict[str, ScopeOwner | None] = field(default_factory=dict)
    dirty: set[str] = field(default_factory=set)

    def then(self, later: "TreeDiff") -> "TreeDiff":
        return TreeDiff(self.scopes | later.scopes, self.agents | later.agents, self.dirty | later.dirty)


class MountedTree:
    """`generation` is None until the first move. `broken` and `secret_readers` hold paths."""

    def __init__(self) -> None:
        self.generation: int | None = None
        self.stages: dict[str, MountedScope] = {}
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
            if (stage := self.stages.get(path)) and (agent := stage.resolved.level.agent):
                yield agent.name

    def users_of(self, types: Mapping[str, object]) -> set[str]:
        stages = self.stages.items() if types else ()
        return {path for path, stage in stages if any(node.entry.use.type in types for node in stage.resolved.nodes)}

    def owners_after(self, shift: TreeDiff) -> dict[str, ScopeOwner | None]:
        owners: dict[str, ScopeOwner | None] = {self.paths[name]: None for name in shift.agents if name in self.paths}
        return owners | {owner[0].scope: owner for owner in shift.agents.values() if owner}

    def adopt(self, move: "TreeUpdate", generation: int) -> list[MountedScope]:
        """Returns the stages that it replaced, innermost first, whose holds pass to the caller."""
        replaced = [stage for path in reversed(move.resolved) if (stage := self._remove(path))]
        for path, stage in move.stages.items():
            self._add(path, stage)
        move.stages = {}
        self.generation = generation
        return replaced

    def _remove(self, path: str) -> MountedScope | None:
        stage = self.stages.pop(path, None)
        if stage is None:
            return None
        if agent := stage.resolved.level.agent:
            del self.paths[agent.name]
        for name in stage.instances:
            del self.entries[name]
        self.broken.discard(path)
        self.secret_readers.discard(path)
        for ancestor in lineage(path)[:-1]:
            self._below[ancestor].discard(path)
            if not self._below[ancestor]:
                del self._below[ancestor]
        return stage

    def _add(self, path: str, stage: MountedScope) -> None:
        self.stages[path] = stage
        if agent := stage.resolved.level.agent:
            self.paths[agent.name] = path
        self.entries.update(stage.instances)
        if stage.problems:
            self.broken.add(path)
        if stage.reads_secrets:
            self.secret_readers.add(path)
        for ancestor in lineage(path)[:-1]:
            self._below.setdefault(ancestor, set()).add(path)


class TreeUpdate:
    """The scopes that a shift touches, resolved at once, parents first. The site is untouched until it adopts them."""

    def __init__(self, site: MountedTree, shift: TreeDiff, supply: CatalogView) -> None:
        self.site = site
        self.supply = supply
        self.resolved: dict[str, ResolvedScope | None] = {}
        self.stages: dict[str, MountedScope] = {}
        self._plans: dict[str, VerdictPlan | None] = {}
        owners = site.owners_after(shift)
        for path in sorted(site.with_descendants({*owners, *shift.scopes, *shift.dirty}), key=lineage):
            level = self._level(path, shift, owners)
            self.resolved[path] = None if level.is_empty else resolve(level, self._above(path, self._resolved), supply)

    def problems(self) -> Iterator[tuple[str, ScopeProblem]]:
        """Each path with every problem that stops it, its ancestors' too: those of resolving, and any of mounting."""
        for path, resolved in self.resolved.items():
            if path in self.stages:
                yield from ((path, problem) for problem in self.stages[path].problems)
            elif resolved is not None:
                yield from ((path, problem) for link in resolved.chain for problem in link.problems)

    async def mount(self, stager: ScopeMounter, fatal: Callable[[str, ScopeProblem], bool] | None = None) -> None:
        """Stops at the first scope with a fatal problem."""
        for path, resolved in self.resolved.items():
            if resolved is not None:
                parent, before = self._above(path, self._stage), self.site.stages.get(path)
                stage = self.stages[path] = await stager.mount(resolved, parent, self._plans[path], self.supply, before)
                if fatal and any(fatal(path, problem) for problem in stage.problems):
                    return

    async def abandon(self, stager: ScopeMounter) -> None:
        """Closes what was mounted only for this move. Does nothing once the site has adopted it."""
        stages, self.stages = self.stages, {}
        await stager.release(*reversed(stages.values()))

    def _level(self, path: str, shift: TreeDiff, owners: Mapping[str, ScopeOwner | None]) -> ScopeDeclarations:
        stage = self.site.stages.get(path)
        before = stage.resolved.level if stage else ScopeDeclarations(path=path)
        agent, self._plans[path] = owners.get(path, (before.agent, stage.plan if stage else None)) or (None, None)
        host = self.supply.host_entries if path == ROOT_SCOPE else {}
        return ScopeDeclarations(path=path, scope=shift.scopes.get(path, before.scope), agent=agent, host=host)

    def _resolved(self, path: str) -> ResolvedScope | None:
        stage = self.site.stages.get(path)
        return self.resolved.get(path, stage.resolved if stage else None)

    def _stage(self, path: str) -> MountedScope | None:
        return (self.stages if path in self.resolved else self.site.stages).get(path)

    @staticmethod
    def _above(path: str, find: Callable[[str], T | None]) -> T | None:
        return next((found for ancestor in reversed(lineage(path)[:-1]) if (found := find(ancestor))), None)

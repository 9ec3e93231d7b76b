"""A worker's part in one publish: it mounts what changes, and switches to that on commit.

The loop that calls these steps is in `operations/publishing.py`. If any step fails, the mounted tree is unchanged.
"""

from collections.abc import Collection, Iterator, Set
from dataclasses import replace
from typing import Any

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import ROOT_SCOPE, Program, codec
from cc2.runtime.forks import PROCESS_LOCK
from cc2.runtime.registry import Stale
from cc2.runtime.registry.changes import Candidate, Change, Committed, candidates

from ..api import REBUILT
from ..mount import CatalogView, Mounter, ScopeOwner, TreeDiff, TreeUpdate
from ..resolve import GenerationResolver, PluginEntry, ScopeProblem, impact_between
from . import blame
from .live_workers import changed_paths, overlay_of, predicted_problems
from .mount_changes import MountChanges, MountReport
from .pending import PendingChanges
from .tool_notes import AgentTools, tool_notes


class Publication:
    """The `PublishTarget` of a harness, for one publish. Use it within the mounter's `exclusively`, then `close` it.

    The `dirty` scopes are mounted again even if nothing in them changes. After a commit, `outcome` is set. After a
    refusal, `blamed` holds the pending changes that caused it.
    """

    def __init__(self, mounter: Mounter, pending: PendingChanges, dirty: Set[str]) -> None:
        self.registry = mounter.registry
        self.call = mounter.registry.store.call
        self.pending = pending
        self.blamed = PendingChanges()
        self.outcome: tuple[Committed, MountReport] | None = None
        self._mounter = mounter
        self._dirty = dirty
        self._catalog_view = CatalogView(mounter.catalog, pending.host_after(mounter.catalog.host), pending.types)
        self._base, self._behind = 0, TreeDiff()
        self._mount_failed = False
        # An attempt that lost a race keeps its plugins open, so that the next attempt can reuse them.
        self._updates: list[TreeUpdate] = []

    async def catch_up(self) -> None:
        """Brings the mounted tree up to the generation that the change will be checked against."""
        mounter, tree = self._mounter, self._mounter.tree
        if tree.generation is None:
            # The stored generation is mounted together with the change, so that nothing is set up only to be replaced.
            self._base, self._behind = await mounter.pending_diff()
        else:
            await mounter.catch_up()
            self._base, self._behind = tree.generation, TreeDiff()

    def with_pending(self, change: Change) -> Change:
        return replace(self.pending.with_agents(change), host=self._host_bindings() if self.pending.host else {})

    def predict(self, candidate: Candidate) -> tuple[list[Diagnostic], MountReport]:
        """The problems and the effect that `mount` would have, as far as they are known without mounting."""
        catalog_view = self._catalog_view
        with self.registry.store.read() as tx:
            before = GenerationResolver(self.registry, tx, candidate.base)
            after = GenerationResolver(
                self.registry,
                tx,
                candidate.base,
                overlay=overlay_of(candidate),
                app=catalog_view,
                host=catalog_view.host_entries,
            )
            impact = impact_between(before.builds(before.paths()), after.builds(after.paths()))
            found = [
                each for path in self._checked_paths(candidate) for each in predicted_problems(candidate, after, path)
            ]
            notes = tuple(tool_notes(self._predicted_tools(candidate, before, after)))
        report = MountReport(
            mounted=impact.mounted, rewired=impact.rewired, closed=impact.closed, entries=impact.reused, notes=notes
        )
        return [problem.diagnostic for problem in found], report

    async def mount(self, candidate: Candidate) -> list[Diagnostic]:
        """Mounts the scopes that the candidate changes, and returns the problems that refuse it.

        A scope that was already broken in this worker, and that the change does not touch, does not refuse it.
        """
        if candidate.base != self._base:
            raise Stale("another publish came first")
        tree = self._mounter.tree
        update = TreeUpdate(tree, self._behind.then(self._diff(candidate)), self._catalog_view)
        self._updates.append(update)
        checked = set(self._checked_paths(candidate))

        def fatal(path: str, problem: ScopeProblem) -> bool:
            was_working = path in tree.scopes and not tree.scopes[path].problems
            return path in checked or was_working or problem.entry in self.pending.host

        def failures() -> list[tuple[str, ScopeProblem]]:
            return [(path, problem) for path, problem in update.problems() if fatal(path, problem)]

        if not failures():
            await update.mount(self._mounter.scope_mounter, fatal)
        if found := failures():
            self.blamed, self._mount_failed = blame.for_failed_mount(self.pending, candidate, update, found), True
        return [problem.diagnostic for _, problem in found]

    async def commit(self, candidate: Candidate) -> tuple[Committed, MountReport]:
        """Commits the candidate with its mount records, and switches the tree to what `mount` mounted."""
        mounter, update = self._mounter, self._updates[-1]
        changes = MountChanges(update)
        committed = await self.call(self._commit, candidate, changes)
        mounter.log_new_problems(update)
        mounter.apply(update, committed.generation)
        with PROCESS_LOCK:
            mounter.catalog.host = self._catalog_view.host
            mounter.catalog.types.update(self.pending.types)
            mounter.catalog.edits += len(self.pending.types) + len(self.pending.host)
            mounter.catalog.publishes += 1
        mounter.publishes_mounted = mounter.catalog.publishes
        report = MountReport(
            mounted=changes.mounted,
            rewired=changes.rewired,
            closed=changes.closed,
            entries=tuple(mounter.tree.entries),
            notes=tuple(tool_notes(self._mounted_tools(candidate))),
        )
        self.outcome = committed, report
        return self.outcome

    async def on_refusal(self, candidate: Candidate) -> None:
        if not self._mount_failed:
            self.blamed = await self.call(blame.for_failed_check, self.pending, candidate, self.registry)

    async def close(self) -> None:
        """Closes the plugins that were mounted for attempts that did not commit."""
        for update in reversed(self._updates):
            await update.discard(self._mounter.scope_mounter)

    def _mounted_tools(self, candidate: Candidate) -> Iterator[AgentTools]:
        tree = self._mounter.tree
        for name in candidate.change.files.agents if candidate.change.files else ():
            if (scope := tree.scopes.get(tree.paths.get(name, ""))) and scope.plan and scope.view:
                yield AgentTools(scope.plan, [*scope.view.tools, *scope.view.denied_tools])

    def _predicted_tools(
        self, candidate: Candidate, before: GenerationResolver, after: GenerationResolver
    ) -> Iterator[AgentTools]:
        """Without mounting, a plugin's tools are known only if it has been mounted before with the same config."""
        for name, agent in candidate.change.files.agents.items() if candidate.change.files else ():
            view = candidate.agents.get(name)
            if plan := view.verdict_plan if view else before.verdict_plan(name):
                resolved = after.resolved(agent.scope)
                known = [self._tools_of(entry, after) for entry in resolved.all_entries]
                tools = [tool for each in known for tool in each or () if resolved.shows_tool(tool)]
                yield AgentTools(plan, tools, complete=None not in known)

    def _tools_of(self, entry: PluginEntry, resolver: GenerationResolver) -> Collection[str] | None:
        given = self._catalog_view.host[entry.id].tools if entry.host_entry else None
        return resolver.stored_app.tools(entry) if given is None else given

    def _host_bindings(self) -> dict[str, Any]:
        """The changes to the stored root plugins. Those that the app does not have are removed."""
        with self.registry.store.read() as tx:
            stored = self.registry.host(tx, self.registry.current(tx))
        given = {name: codec.encode(entry) for name, entry in self._catalog_view.host_entries.items()}
        return {name: given.get(name) for name in {*stored, *given} - {REBUILT} if stored.get(name) != given.get(name)}

    def _diff(self, candidate: Candidate) -> TreeDiff:
        tree = self._mounter.tree
        diff = TreeDiff(dict(candidate.scopes), dict.fromkeys(candidate.retired), tree.users_of(self.pending.types))
        diff.dirty |= self._dirty
        diff.agents |= {name: ScopeOwner(view.plan, view.verdict_plan) for name, view in candidate.agents.items()}
        # A revision that is installed again may bring values that the store does not have.
        diff.dirty |= {tree.paths[name] for name in self.pending.installs if name in tree.paths}
        if self.pending.host:
            diff.dirty.add(ROOT_SCOPE)
        return diff

    def _checked_paths(self, candidate: Candidate) -> list[str]:
        files = candidate.change.files or Program()
        agents = (*files.agents.values(), *self.pending.installs.values())
        return list(dict.fromkeys([*changed_paths(candidate), *files.scopes, *(agent.scope for agent in agents)]))

    def _commit(self, candidate: Candidate, changes: MountChanges) -> Committed:
        records, rebuilt_entries = changes.records(self.registry, candidate)
        if rebuilt_entries:
            marker = {REBUILT: {"generation": candidate.base + 1, "entries": sorted(rebuilt_entries)}}
            marked = replace(candidate.change, host={**candidate.change.host, **marker})
            base, candidate = candidate.base, candidates.check(self.registry, marked)
            if candidate.base != base:
                raise Stale("another publish came first")
        return candidates.commit(self.registry, candidate, mounts=records)

"""A worker's part in one publish: it mounts what changes, and adopts it on commit. A failure changes nothing."""

from collections.abc import Collection, Iterator, Set
from dataclasses import replace
from typing import Any

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import codec
from cc2.compiler.model.plans import ROOT_SCOPE, Program
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.changes.change import Candidate, Change, Committed
from cc2.runtime.registry.errors import Stale

from ..api.manifest import REBUILT
from ..mount.catalog import CatalogView
from ..mount.mounter import Mounter
from ..mount.tree import TreeDiff, TreeUpdate
from ..resolve.declarations import PluginEntry, ScopeProblem
from ..resolve.generation import GenerationResolver
from ..resolve.impact import impact_between
from .live_workers import changed_paths, overlay_of, predicted_problems
from .mount_changes import MountChanges, MountReport
from .pending import PendingChanges
from .tool_notes import AgentTools, tool_notes


class Publication:
    """The `PublishTarget` of a harness, for one publish. Use it within the mounter's `exclusively`, then `close` it.

    The `dirty` scopes are mounted again even if nothing in them changes. After a commit, `outcome` is set.
    After a refusal, `culprits` holds the part of the draft that is to blame.
    """

    def __init__(self, mounter: Mounter, draft: PendingChanges, dirty: Set[str]) -> None:
        self.registry = mounter.registry
        self.call = mounter.registry.store.call
        self.draft = draft
        self.culprits = PendingChanges()
        self.outcome: tuple[Committed, MountReport] | None = None
        self._mounter = mounter
        self._dirty = dirty
        self._supply = CatalogView(mounter.catalog, draft.host_after(mounter.host), draft.types)
        self._base, self._behind = 0, TreeDiff()
        self._mount_failed = False
        # An attempt that lost a race keeps its plugins open until the next has taken over those that it can.
        self._updates: list[TreeUpdate] = []

    async def catch_up(self) -> None:
        mounter, site = self._mounter, self._mounter.site
        if site.generation is None:
            # The stored generation is mounted together with the change, so that nothing is set up in vain.
            self._base, self._behind = await mounter.pending_shift()
        else:
            await mounter.catch_up()
            self._base, self._behind = site.generation, TreeDiff()

    def with_pending(self, change: Change) -> Change:
        return replace(_with_agents(change, self.draft), host=self._host_bindings() if self.draft.host else {})

    def predict(self, candidate: Candidate) -> tuple[list[Diagnostic], MountReport]:
        supply = self._supply
        with self.registry.store.read() as tx:
            before = GenerationResolver(self.registry, tx, candidate.base)
            after = GenerationResolver(
                self.registry,
                tx,
                candidate.base,
                overlay=overlay_of(candidate),
                knowledge=supply,
                host=supply.host_entries,
            )
            impact = impact_between(before.builds(before.paths()), after.builds(after.paths()))
            found = [
                each for path in self._judged_paths(candidate) for each in predicted_problems(candidate, after, path)
            ]
            notes = tuple(tool_notes(self._foreseen_equipment(candidate, before, after)))
        report = MountReport(
            mounted=impact.mounted, rewired=impact.rewired, closed=impact.closed, entries=impact.reused, notes=notes
        )
        return [problem.diagnostic for problem in found], report

    async def commit(self, candidate: Candidate) -> tuple[Committed, MountReport]:
        mounter, move = self._mounter, self._updates[-1]
        changes = MountChanges(move)
        committed = await self.call(self._commit, candidate, changes)
        mounter.note_new_problems(move)
        mounter.adopt(move, committed.generation)
        mounter.host = self._supply.host
        mounter.catalog.types.update(self.draft.types)
        mounter.catalog.edits += len(self.draft.types) + len(self.draft.host)
        report = MountReport(
            mounted=changes.mounted,
            rewired=changes.rewired,
            closed=changes.closed,
            entries=tuple(mounter.site.entries),
            notes=tuple(tool_notes(self._mounted_equipment(candidate))),
        )
        self.outcome = committed, report
        return self.outcome

    async def on_refusal(self, candidate: Candidate) -> None:
        if not self._mount_failed:
            self.culprits = await self.call(self._agents_at_fault, candidate)

    async def close(self) -> None:
        """Closes the plugins that were mounted and not adopted."""
        for move in reversed(self._updates):
            await move.abandon(self._mounter.stager)

    def _mounted_equipment(self, candidate: Candidate) -> Iterator[AgentTools]:
        site = self._mounter.site
        for name in candidate.change.files.agents if candidate.change.files else ():
            if (stage := site.stages.get(site.paths.get(name, ""))) and stage.plan and stage.view:
                yield AgentTools(stage.plan, [*stage.view.tools, *stage.view.withheld])

    def _foreseen_equipment(
        self, candidate: Candidate, before: GenerationResolver, after: GenerationResolver
    ) -> Iterator[AgentTools]:
        """Without mounting, a plugin's tools are known only if it has been mounted before with the same config."""
        for name, agent in candidate.change.files.agents.items() if candidate.change.files else ():
            view = candidate.agents.get(name)
            if plan := view.verdict_plan if view else before.verdict_plan(name):
                resolved = after.resolved(agent.scope)
                entries = (node.entry for link in resolved.chain for node in link.nodes)
                known = [self._tools_of(entry, after) for entry in entries]
                tools = [tool for each in known for tool in each or () if resolved.shows_tool(tool)]
                yield AgentTools(plan, tools, complete=None not in known)

    def _tools_of(self, entry: PluginEntry, outline: GenerationResolver) -> Collection[str] | None:
        given = self._supply.host[entry.id].tools if entry.hosted else None
        return outline.recollection.tools(entry) if given is None else given

    def _agents_at_fault(self, candidate: Candidate) -> PendingChanges:
        alone = {name: self.draft.only(agents=[name]) for name in self.draft.agents}
        faulty = [
            name
            for name, draft in alone.items()
            if candidates.check(self.registry, _with_agents(Change(), draft)).problems
        ]
        # With none at fault alone, they clash with each other, unless it is the files that were refused.
        return self.draft.only(agents=faulty or (alone if candidate.change.files is None else ()))

    def _host_bindings(self) -> dict[str, Any]:
        """An app that gives root plugins speaks for them all, so those that it no longer gives are removed."""
        with self.registry.store.read() as tx:
            stored = self.registry.host(tx, self.registry.current(tx))
        given = {name: codec.encode(entry) for name, entry in self._supply.host_entries.items()}
        return {name: given.get(name) for name in {*stored, *given} - {REBUILT} if stored.get(name) != given.get(name)}

    def _shift(self, candidate: Candidate) -> TreeDiff:
        site = self._mounter.site
        shift = TreeDiff(dict(candidate.scopes), dict.fromkeys(candidate.retired), site.users_of(self.draft.types))
        shift.dirty |= self._dirty
        shift.agents |= {name: (view.plan, view.verdict_plan) for name, view in candidate.agents.items()}
        # A revision that is installed again may bring values that the store does not have.
        shift.dirty |= {site.paths[name] for name in self.draft.installs if name in site.paths}
        if self.draft.host:
            shift.dirty.add(ROOT_SCOPE)
        return shift

    def _judged_paths(self, candidate: Candidate) -> list[str]:
        files = candidate.change.files or Program()
        agents = (*files.agents.values(), *self.draft.installs.values())
        return list(dict.fromkeys([*changed_paths(candidate), *files.scopes, *(agent.scope for agent in agents)]))

    async def mount(self, candidate: Candidate) -> list[Diagnostic]:
        """A scope that this worker could not mount before, and that the change leaves alone, stops nothing."""
        if candidate.base != self._base:
            raise Stale("another publish came first")
        move = TreeUpdate(self._mounter.site, self._behind.then(self._shift(candidate)), self._supply)
        self._updates.append(move)
        judged, stages = set(self._judged_paths(candidate)), move.site.stages

        def fatal(path: str, problem: ScopeProblem) -> bool:
            return path in judged or (path in stages and not stages[path].problems) or problem.entry in self.draft.host

        def failures() -> list[tuple[str, ScopeProblem]]:
            return [(path, problem) for path, problem in move.problems() if fatal(path, problem)]

        if not failures():
            await move.mount(self._mounter.stager, fatal)
        if found := failures():
            self.culprits, self._mount_failed = self._blame(move, found, candidate), True
        return [problem.diagnostic for _, problem in found]

    def _blame(
        self, move: TreeUpdate, failures: list[tuple[str, ScopeProblem]], candidate: Candidate
    ) -> PendingChanges:
        """The narrowest part of the draft that explains the failure."""
        draft = self.draft
        entries = {problem.entry for _, problem in failures if problem.entry}
        links = [link for path, _ in failures if (resolved := move.resolved[path]) for link in resolved.chain]
        types = {node.entry.use.type for link in links for node in link.nodes if node.entry.id in entries}
        at_fault = {problem.path for _, problem in failures}
        stopped = {path for path, _ in failures}
        suspects = [
            draft.only(host=entries, types=types),
            draft.only(agents=[name for name, plan in draft.installs.items() if plan.scope in at_fault]),
            draft.only(agents=[name for name, plan in draft.installs.items() if plan.scope in stopped]),
        ]
        if candidate.change.files is None:
            above = {link.path for link in links} | {path for path, resolved in move.resolved.items() if not resolved}
            owners = [name for name in draft.agents if move.site.paths.get(name) in above]
            suspects += [draft.only(host=draft.host, types=draft.types, agents=owners)]
        return next(filter(None, suspects), PendingChanges())

    def _commit(self, candidate: Candidate, ledger: MountChanges) -> Committed:
        records, unseen = ledger.records(self.registry, candidate)
        if unseen:
            marker = {REBUILT: {"generation": candidate.base + 1, "entries": sorted(unseen)}}
            marked = replace(candidate.change, host={**candidate.change.host, **marker})
            base, candidate = candidate.base, candidates.check(self.registry, marked)
            if candidate.base != base:
                raise Stale("another publish came first")
        return candidates.commit(self.registry, candidate, mounts=records)


def _with_agents(change: Change, draft: PendingChanges) -> Change:
    orders = draft.retirements.values()
    return replace(
        change,
        install=Program(agents=draft.installs),
        retire=tuple(draft.retirements),
        with_coalitions=any(order.with_coalitions for order in orders),
        reason=change.reason or "; ".join(dict.fromkeys(order.reason for order in orders if order.reason)),
        reviewer=change.reviewer or next((order.reviewer for order in orders if order.reviewer), ""),
    )

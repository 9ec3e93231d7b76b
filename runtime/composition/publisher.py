"""One publish from a worker: prepare, resolve, mount what changed, commit. Any failure leaves all as it was."""

from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import replace
from typing import Any

from cc2.compiler.model import codec
from cc2.compiler.model.plans import ROOT_SCOPE, Program

from ..registry import publishing
from ..registry.changes import Candidate, Change, Published
from ..registry.errors import PublishRefused, Stale
from .catalog import Supply
from .checking import changed_paths, foreseen_problems, overlay_of
from .draft import Draft
from .impact import impact_between
from .ledger import Ledger, Reconciled
from .levels import Entry, Problem
from .manifest import REBUILT
from .mismatches import Equipment, mismatches
from .mounter import Mounter
from .outline import Outline
from .site import Move, Shift

MOST_ATTEMPTS = 20


class Publication:
    """`change` holds the files, if any, and the operator's options. Use it within the mounter's `exclusively`.

    The `dirty` scopes are mounted again even if nothing in them changes.
    After a refusal, `culprits` holds the part of the draft that is to blame.
    """

    def __init__(self, mounter: Mounter, draft: Draft, change: Change, dirty: Set[str]) -> None:
        self.culprits = Draft()
        self._mounter = mounter
        self._registry = mounter.registry
        self._store = mounter.registry.store
        self.draft = draft
        self._change = change
        self._dirty = dirty
        self._supply = Supply(mounter.catalog, draft.host_after(mounter.host), draft.types)

    async def publish(self) -> Reconciled:
        # An attempt that lost a race keeps its plugins open until the next has taken over those that it can.
        moves: list[Move] = []
        try:
            for _ in range(MOST_ATTEMPTS):
                try:
                    return await self._attempt(moves)
                except Stale:
                    if self._change.expected_generation is not None:
                        raise
            raise Stale(f"others published first {MOST_ATTEMPTS} times in a row, so nothing was changed; try again")
        finally:
            for move in reversed(moves):
                await move.abandon(self._mounter.stager)

    def preview(self) -> Reconciled:
        """Mounts nothing and writes nothing."""
        candidate = publishing.preview(self._registry, self._whole_change())
        if candidate.problems:
            raise PublishRefused(candidate.problems, sources=self._change.sources, proofs=candidate.proofs)
        supply = self._supply
        with self._store.read() as tx:
            before = Outline(self._registry, tx, candidate.base)
            after = Outline(
                self._registry,
                tx,
                candidate.base,
                overlay=overlay_of(candidate),
                knowledge=supply,
                host=supply.host_entries,
            )
            impact = impact_between(before.builds(before.paths()), after.builds(after.paths()))
            found = [
                each for path in self._judged_paths(candidate) for each in foreseen_problems(candidate, after, path)
            ]
            noted = _with_mismatches(candidate, self._foreseen_equipment(candidate, before, after))
        if found:
            raise PublishRefused(
                [problem.diagnostic for problem in dict.fromkeys(found)],
                sources=self._change.sources,
                proofs=candidate.proofs,
            )
        return Reconciled(
            generation=candidate.generation,
            changed=not candidate.empty,
            mounted=impact.mounted,
            rewired=impact.rewired,
            closed=impact.closed,
            entries=impact.reused,
            candidate=noted,
        )

    async def _attempt(self, moves: list[Move]) -> Reconciled:
        mounter, site = self._mounter, self._mounter.site
        if site.generation is None:
            # The stored generation is mounted together with the change, so that nothing is set up in vain.
            base, behind = await mounter.pending_shift()
        else:
            await mounter.catch_up()
            base, behind = site.generation, Shift()
        candidate = await self._store.call(self._prepare)
        if candidate.base != base:
            raise Stale("another publish came first")
        move = Move(site, behind.then(self._shift(candidate)), self._supply)
        moves.append(move)
        await self._mount(move, candidate)
        ledger = Ledger(move)
        published = await self._store.call(self._commit, candidate, ledger)
        mounter.note_new_problems(move)
        mounter.adopt(move, published.generation)
        mounter.host = self._supply.host
        mounter.catalog.types.update(self.draft.types)
        mounter.catalog.edits += len(self.draft.types) + len(self.draft.host)
        return Reconciled(
            generation=published.generation,
            changed=published.changed,
            mounted=ledger.mounted,
            rewired=ledger.rewired,
            closed=ledger.closed,
            entries=tuple(site.entries),
            certificate=published.certificate,
            candidate=_with_mismatches(published.candidate, self._mounted_equipment()),
        )

    def _mounted_equipment(self) -> Iterator[Equipment]:
        site = self._mounter.site
        for name in self._change.files.agents if self._change.files else ():
            if (stage := site.stages.get(site.paths.get(name, ""))) and stage.plan and stage.view:
                yield Equipment(stage.plan, [*stage.view.tools, *stage.view.withheld])

    def _foreseen_equipment(self, candidate: Candidate, before: Outline, after: Outline) -> Iterator[Equipment]:
        """Without mounting, a plugin's tools are known only if it has been mounted before with the same config."""
        for name, agent in self._change.files.agents.items() if self._change.files else ():
            view = candidate.agents.get(name)
            if plan := view.verdict_plan if view else before.verdict_plan(name):
                resolved = after.resolved(agent.scope)
                entries = (node.entry for link in resolved.chain for node in link.nodes)
                known = [self._tools_of(entry, after) for entry in entries]
                tools = [tool for each in known for tool in each or () if resolved.shows_tool(tool)]
                yield Equipment(plan, tools, complete=None not in known)

    def _tools_of(self, entry: Entry, outline: Outline) -> Collection[str] | None:
        given = self._supply.host[entry.id].tools if entry.hosted else None
        return outline.recollection.tools(entry) if given is None else given

    def _prepare(self) -> Candidate:
        try:
            return publishing.prepare(self._registry, self._whole_change())
        except PublishRefused:
            alone = {name: self.draft.only(agents=[name]) for name in self.draft.agents}
            faulty = [
                name
                for name, draft in alone.items()
                if publishing.preview(self._registry, _with_agents(Change(), draft)).problems
            ]
            # With none at fault alone, they clash with each other, unless it is the files that were refused.
            self.culprits = self.draft.only(agents=faulty or (alone if self._change.files is None else ()))
            raise

    def _whole_change(self) -> Change:
        return replace(_with_agents(self._change, self.draft), host=self._host_bindings() if self.draft.host else {})

    def _host_bindings(self) -> dict[str, Any]:
        """An app that gives root plugins speaks for them all, so those that it no longer gives are removed."""
        with self._store.read() as tx:
            stored = self._registry.host(tx, self._registry.current(tx))
        given = {name: codec.encode(entry) for name, entry in self._supply.host_entries.items()}
        return {name: given.get(name) for name in {*stored, *given} - {REBUILT} if stored.get(name) != given.get(name)}

    def _shift(self, candidate: Candidate) -> Shift:
        site = self._mounter.site
        shift = Shift(dict(candidate.scopes), dict.fromkeys(candidate.retired), site.users_of(self.draft.types))
        shift.dirty |= self._dirty
        shift.agents |= {name: (view.plan, view.verdict_plan) for name, view in candidate.agents.items()}
        # A revision that is installed again may bring values that the store does not have.
        shift.dirty |= {site.paths[name] for name in self.draft.installs if name in site.paths}
        if self.draft.host:
            shift.dirty.add(ROOT_SCOPE)
        return shift

    def _judged_paths(self, candidate: Candidate) -> list[str]:
        files = self._change.files or Program()
        agents = (*files.agents.values(), *self.draft.installs.values())
        return list(dict.fromkeys([*changed_paths(candidate), *files.scopes, *(agent.scope for agent in agents)]))

    async def _mount(self, move: Move, candidate: Candidate) -> None:
        """A scope that this worker could not mount before, and that the change leaves alone, stops nothing."""
        judged, stages = set(self._judged_paths(candidate)), move.site.stages

        def fatal(path: str, problem: Problem) -> bool:
            return path in judged or (path in stages and not stages[path].problems) or problem.entry in self.draft.host

        def failures() -> list[tuple[str, Problem]]:
            return [(path, problem) for path, problem in move.problems() if fatal(path, problem)]

        if not failures():
            await move.mount(self._mounter.stager, fatal)
        if found := failures():
            self.culprits = self._blame(move, found)
            diagnostics = list(dict.fromkeys(problem.diagnostic for _, problem in found))
            await self._store.call(publishing.refuse, self._registry, candidate, diagnostics)

    def _blame(self, move: Move, failures: list[tuple[str, Problem]]) -> Draft:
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
        if self._change.files is None:
            above = {link.path for link in links} | {path for path, resolved in move.resolved.items() if not resolved}
            owners = [name for name in draft.agents if move.site.paths.get(name) in above]
            suspects += [draft.only(host=draft.host, types=draft.types, agents=owners)]
        return next(filter(None, suspects), Draft())

    def _commit(self, candidate: Candidate, ledger: Ledger) -> Published:
        records, unseen = ledger.records(self._registry, candidate)
        if unseen:
            marker = {REBUILT: {"generation": candidate.base + 1, "entries": sorted(unseen)}}
            marked = replace(candidate.change, host={**candidate.change.host, **marker})
            base, candidate = candidate.base, publishing.prepare(self._registry, marked)
            if candidate.base != base:
                raise Stale("another publish came first")
        return publishing.commit(self._registry, candidate, mounts=records)


def _with_mismatches(candidate: Candidate, agents: Iterable[Equipment]) -> Candidate:
    return replace(candidate, notes=(*candidate.notes, *mismatches(agents)))


def _with_agents(change: Change, draft: Draft) -> Change:
    orders = draft.retirements.values()
    return replace(
        change,
        install=Program(agents=draft.installs),
        retire=tuple(draft.retirements),
        with_coalitions=any(order.with_coalitions for order in orders),
        reason=change.reason or "; ".join(dict.fromkeys(order.reason for order in orders if order.reason)),
        reviewer=change.reviewer or next((order.reviewer for order in orders if order.reviewer), ""),
    )

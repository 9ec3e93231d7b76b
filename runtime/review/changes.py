"""Reviews a change from one program to another. Every command and page gets the meaning of a change here."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from cc2.compiler.analysis.diff import BARE_RUNTIME, AgentRole, Comparison, ProgramVersion
from cc2.compiler.model import CoalitionPlan, Program
from cc2.compiler.semantics import show, show_clause, show_pipeline

from ..composition import FieldChange, agent_changes
from ..gate import plan_for
from ..gate.offline import compare_programs
from ..registry import Key, Kind, LruCache, Registry, RevisedKind, Snapshot, bindings, history
from ..registry.changes import BindingsDraft, Candidate, Change, candidate_program
from ..store.repositories import reports
from .app_changes import AppChanges, plugin_entries
from .flipped_calls import FlippedCalls, PlanInForce, find_flipped_calls, last_changes
from .reviews import PinnedRun, Review, live_runs, overall
from .surroundings import around_agent, around_coalition

_T = TypeVar("_T")
_KEPT_RESULTS = 128
# Published programs never change, and comparing two or replaying thousands of calls can take seconds.
_KEPT: WeakKeyDictionary[Registry, LruCache[Any]] = WeakKeyDictionary()


class ChangeReview:
    """The reviews of one change.

    `subjects` are the agents, coalitions, scopes and app entries whose meaning could differ. Each is compared when it
    is first asked for. `generations` are those of the two programs, if both have been published. Results are kept
    for later reviews of the same two programs if `kept_as` identifies them.
    """

    def __init__(
        self,
        registry: Registry,
        before: Program,
        after: Program,
        app: AppChanges,
        generations: tuple[int, int] | None = None,
        kept_as: Hashable = None,
    ) -> None:
        self._kept_as = kept_as
        self._registry, self._app, self._generations = registry, app, generations
        self._programs = before, after
        self._diff = compare_programs(before, after)

    @staticmethod
    def of_candidate(registry: Registry, candidate: Candidate, *, mounted: Iterable[str] = ()) -> "ChangeReview":
        """What is live against a candidate. `mounted` are the plugin entries that its app would rebuild."""
        with registry.store.read() as tx:
            before = registry.program(tx, candidate.base)
        if candidate.empty or any(problem.code == "unknown_fact" for problem in candidate.problems):
            # A program that reads an undeclared fact has no meaning to compare, and is refused for that.
            after = before
        else:
            after = candidate_program(registry, candidate)
        rebuilt = set(mounted)
        for sides in (ProgramVersion(program) for program in (before, after) if rebuilt):
            rebuilt &= {
                entry for agent in (*sides.program.agents, BARE_RUNTIME) for entry in plugin_entries(sides, agent)
            }
        return ChangeReview(registry, before, after, AppChanges.of(candidate.deltas, rebuilt))

    @staticmethod
    def of_generations(registry: Registry, old: int, new: int) -> "ChangeReview":
        with registry.store.read() as tx:
            app = AppChanges.between(registry, tx, old, new)
            was, now, kept_as = registry.program(tx, old), registry.program(tx, new), (old, new, registry.edition(tx))
            return ChangeReview(registry, was, now, app, (old, new), kept_as)

    @staticmethod
    def of_revisions(registry: Registry, kind: RevisedKind, name: str, old: str, new: str) -> "ChangeReview":
        """Two published revisions of one agent or coalition.

        Going forward, each is taken in the last generation that held it. Going back is a rollback, so both are taken in
        today's generation, as a rollback would place them.
        """
        with registry.store.read() as tx:
            before, after = (history.revision(tx, kind, name, revision).generation for revision in (old, new))
            if after < before:
                today = Snapshot(tx, registry.current(tx))
                drafts = (BindingsDraft(today, Change(rollback=(name, each), kind=kind)) for each in (old, new))
                was, now = (draft.after.program() for draft in drafts)
                return ChangeReview(registry, was, now, AppChanges({}))
            # What the app changed once the new revision was live is no part of the step to it.
            arrival = bindings.of_revision(tx, kind, name, new, after)
            assert arrival is not None
            app = AppChanges.between(registry, tx, before, max(before, arrival.since))
            was, now = registry.program(tx, before), registry.program(tx, after)
            return ChangeReview(registry, was, now, app, kept_as=(before, after, registry.edition(tx)))

    @cached_property
    def subjects(self) -> list[Key]:
        hosted: list[Key] = [("host", entry) for entry in self._app.actions]
        return [*self._kept("changed", lambda: self._diff.changed), *hosted]

    def whole(self) -> Comparison:
        return overall(self._compared(*subject) for subject in self.subjects)

    def reviews(self) -> list[Review]:
        return [self.review(*subject) for subject in self.subjects]

    def revisions(self, kind: Kind, name: str) -> tuple[str | None, str | None]:
        if kind not in ("agent", "coalition"):
            return None, None
        old, new = (getattr(program, f"{kind}s").get(name) for program in self._programs)
        return old and old.revision, new and new.revision

    def meaning(self, kind: Kind, name: str) -> Comparison:
        if kind not in ("agent", "coalition", "scope"):
            return self._app.of_entry(name)
        # One that the solver left open may be decided when the machine is less busy.
        own = self._kept((kind, name), lambda: self._diff.of(kind, name), unless=lambda found: bool(found.unresolved))
        if kind != "scope" and None in self.revisions(kind, name):
            return own
        agents = self._programs[1].coalitions[name].agents if kind == "coalition" else [name]
        sides = self._diff.old, self._diff.new
        reached = (self._app.reaching(BARE_RUNTIME if kind == "scope" else agent, *sides) for agent in agents)
        return Comparison.combined([own, *(found for each in reached for found in each)])

    def review(self, kind: Kind, name: str) -> Review:
        review = self._compared(kind, name)
        if not review.replaces:
            return review
        runs = self._runs_on_the_old_plan("agent" if kind == "agent" else "coalition", review)
        (before, after), sides = self._programs, (self._diff.old, self._diff.new)
        if kind == "agent":
            changes = agent_changes(before.agents[name], after.agents[name]) + around_agent(*sides, name)
            roles = [AgentRole(name)]
        else:
            changes = _coalition_changes(before.coalitions[name], after.coalitions[name])
            changes += around_coalition(*sides, name)
            roles = [AgentRole(member, name) for member in sorted(after.coalitions[name].agents)]
        return replace(review, replay=sum(map(self._replay, roles), FlippedCalls()), runs=runs, changes=changes)

    def _runs_on_the_old_plan(self, kind: RevisedKind, review: Review) -> tuple[PinnedRun, ...]:
        """Where both generations have one revision, the generation that each run is pinned to tells them apart."""
        name = review.name
        with self._registry.store.read() as tx:
            if self._generations is None or review.old != review.new:
                return live_runs(tx, kind, name, review.old)

            def plan_in(generation: int) -> str | None:
                return self._registry.effective_plan(tx, kind, name, generation).digest

            old, new = self._generations
            held = {row.generation for row in reports.pinned_revisions(tx) if (row.kind, row.agent) == (kind, name)}
            on_old = [each for each in sorted(held, reverse=True) if plan_in(each) == plan_in(old)]
            if on_old and plan_in(old) == plan_in(new):
                # What differs is further off, such as an opponent, so only the order of the generations can tell.
                on_old = [each for each in on_old if (each < new if old < new else each > new)]
            return live_runs(tx, kind, name, review.old, on_old)

    def _compared(self, kind: Kind, name: str) -> Review:
        old, new = self.revisions(kind, name)
        return Review(kind=kind, name=name, old=old, new=new, meaning=self.meaning(kind, name))

    def _replay(self, role: AgentRole) -> FlippedCalls:
        both = self._diff.old, self._diff.new
        if not all(sides.has(role) for sides in both):
            return FlippedCalls()
        old, new = (
            PlanInForce(
                plan_for(sides.program, role.agent, coalition=role.coalition),
                sides.version(role).view,
                {name: agent.scope for name, agent in sides.program.agents.items()},
            )
            for sides in both
        )
        store = self._registry.store
        key = "replay", role, last_changes(store, role.agent)
        return self._kept(key, lambda: find_flipped_calls(store, old, new, coalition=role.coalition))

    def _kept(self, key: Hashable, make: Callable[[], _T], unless: Callable[[_T], bool] = lambda _: False) -> _T:
        if self._kept_as is None:
            return make()
        kept = _KEPT.setdefault(self._registry, LruCache(_KEPT_RESULTS))
        found = cast("_T", kept.get((self._kept_as, key), make))
        if unless(found):
            kept.take((self._kept_as, key))
        return found


def review_revisions(registry: Registry, name: str, old: str, new: str, *, kind: RevisedKind | None = None) -> Review:
    with registry.store.read() as tx:
        kind = kind or history.kind_with_revisions(tx, name, (old, new))
    return ChangeReview.of_revisions(registry, kind, name, old, new).review(kind, name)


def _coalition_changes(old: CoalitionPlan, new: CoalitionPlan) -> tuple[FieldChange, ...]:
    before, after = _written(old), _written(new)
    changes = (
        FieldChange(part, (*sorted(after[part] - lines),), (*sorted(lines - after[part]),))
        for part, lines in before.items()
    )
    return tuple(filter(None, changes))


def _written(plan: CoalitionPlan) -> dict[str, set[str]]:
    return {
        "agents": {*plan.agents},
        "against": {"every non-member"} if plan.against is None else {*plan.against},
        "ensure": {show(plan.ensure.condition)},
        "broadcast": {*plan.broadcast},
        "common knowledge": {show(known.condition) for known in plan.common_knowledge},
        "owns": {f"{claim.agent} {claim.task}, priority: {claim.priority}" for claim in plan.claims},
        "rules": {*map(show_clause, plan.clauses)},
        "compose": {show_pipeline(plan.compose)} if plan.compose else set(),
        "runtime": {plan.runtime} if plan.runtime else set(),
    }

"""Cached reads of the registry, for runs, workers and pages."""

import json
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from cc2.compiler.model import Program, ScopePlan, codec
from cc2.compiler.semantics import VerdictPlan

from ..store import Store, Transaction, storable_text
from ..store.repositories import blobs
from ..store.repositories.registry import bindings as binding_rows
from ..store.repositories.registry import registry_state
from . import bindings, revocations
from .cache import LruCache
from .effective_plans import EffectivePlan, effective_plan
from .errors import AgentNotFound, AgentRetired, AgentRevoked
from .records import REVISED_KINDS, AgentView, CoalitionView, RevisedKind, generation_label
from .revocations import Revocation
from .snapshot import Snapshot

T = TypeVar("T")

CACHED_VIEWS = 2_048
CACHED_PROGRAMS = 3


class Registry:
    """Reads what a generation holds, in the caller's transaction. Make one for each store, and share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # Reads are grouped by edition, so those of a past edition are dropped together.
        self._reads: LruCache[dict[Hashable, Any]] = LruCache(2)
        self._programs: LruCache[Program] = LruCache(CACHED_PROGRAMS)
        self._saved_plans: LruCache[bool] = LruCache(CACHED_VIEWS)

    def current(self, tx: Transaction) -> int:
        """0 until something is published."""
        return registry_state.read(tx).generation

    def edition(self, tx: Transaction) -> int:
        """A number that goes up with each publish, retirement and revocation."""
        return registry_state.read(tx).edition

    def admit(self, tx: Transaction, name: str) -> tuple[int, AgentView | CoalitionView]:
        """The generation and plan for a new run. No publish or revocation commits until this transaction ends."""
        tx.lock(registry_state.LOCK, shared=True, queued=True)
        generation, edition = registry_state.read(tx)
        found = self._cached(edition, ("admit", name), lambda: self._admission(tx, name, generation))
        if isinstance(found, tuple):
            raise found[0](found[1])
        return generation, found

    def agent_using(self, tx: Transaction, runtime: str) -> str | None:
        """An agent that runs on the runtime, or did in any generation."""
        found = self._cached(
            registry_state.read(tx).edition, ("user", runtime), lambda: bindings.last_user_of(tx, runtime)
        )
        return found.name if found else None

    def revocation(self, tx: Transaction, agent: str, tool: str) -> Revocation | None:
        """The revocation that forbids this call, if any."""
        covering = (None, storable_text(tool))
        return next((found for found in revocations.active(tx, agent) if found.tool in covering), None)

    def revoked_tools(self, tx: Transaction, agent: str) -> set[str]:
        return {found.tool for found in revocations.active(tx, agent) if found.tool is not None}

    def revocation_over(self, tx: Transaction, calls: Iterable[tuple[str, str]]) -> Revocation | None:
        """The first that forbids any of these calls, each an agent and a tool."""
        return next(filter(None, (self.revocation(tx, agent, tool) for agent, tool in calls)), None)

    def agent(self, tx: Transaction, name: str, generation: int) -> AgentView | None:
        return self._read(tx, generation, ("agent", name), lambda snapshot: snapshot.agent(name))

    def coalition(self, tx: Transaction, name: str, generation: int) -> CoalitionView | None:
        return self._read(tx, generation, ("coalition", name), lambda snapshot: snapshot.coalition(name))

    def effective_plan(self, tx: Transaction, kind: RevisedKind, name: str, generation: int) -> EffectivePlan:
        return self._read(tx, generation, ("effective", kind, name), lambda at: effective_plan(at, kind, name))

    def scope(self, tx: Transaction, path: str, generation: int) -> ScopePlan | None:
        plan: ScopePlan | None = self._read(tx, generation, ("scope", path), lambda at: at.plan("scope", path))
        return plan

    def scope_owner(self, tx: Transaction, path: str, generation: int) -> str | None:
        return next(iter(binding_rows.owners(tx, path, generation)), None)

    def host(self, tx: Transaction, generation: int) -> dict[str, Any]:
        return dict(self._read(tx, generation, "host", lambda snapshot: snapshot.plans("host")))

    def mount(self, tx: Transaction, entry: str, generation: int) -> Any:
        return Snapshot(tx, generation).plan("mount", entry)

    def mounts(self, tx: Transaction, generation: int) -> dict[str, Any]:
        return Snapshot(tx, generation).plans("mount")

    def program(self, tx: Transaction, generation: int) -> Program:
        return self._programs.get((generation, registry_state.read(tx).edition), Snapshot(tx, generation).program)

    async def keep_plan(self, plan: VerdictPlan, digest: str) -> None:
        """Stores the plan that a certificate is about to name, so that its verdict can be replayed."""
        if digest not in self._saved_plans:
            await self.store.call(self.keep_plan_now, plan, digest)

    def keep_plan_now(self, plan: VerdictPlan, digest: str) -> None:
        """As `keep_plan`, on the caller's thread. No transaction may be open there."""
        if digest not in self._saved_plans:
            with self.store.write() as tx:
                self.keep_plan_in(tx, plan, digest)
            self._saved_plans.put(digest, True)

    def keep_plan_in(self, tx: Transaction, plan: VerdictPlan, digest: str) -> None:
        """As `keep_plan`, in the transaction that stores the certificate."""
        if digest not in self._saved_plans:
            blobs.put(tx, json.dumps(codec.encode(plan)), key=digest)

    def plan(self, tx: Transaction, digest: str) -> VerdictPlan | None:
        text = blobs.get(tx, digest)
        return None if text is None else codec.decode(VerdictPlan, json.loads(text))

    def _read(self, tx: Transaction, generation: int, key: Hashable, read: Callable[[Snapshot], T]) -> T:
        return self._cached(registry_state.read(tx).edition, (generation, key), lambda: read(Snapshot(tx, generation)))

    def _cached(self, edition: int, key: Hashable, read: Callable[[], T]) -> T:
        known = self._reads.get(edition, dict)
        try:
            found: T = known[key]
        except KeyError:
            if len(known) >= 4 * CACHED_VIEWS:
                known.clear()
            found = known[key] = read()
        return found

    def _admission(
        self, tx: Transaction, name: str, generation: int
    ) -> AgentView | CoalitionView | tuple[type[Exception], str]:
        view: AgentView | CoalitionView | None = self.agent(tx, name, generation)
        if view is None and not _outlived_by_namesake(tx, name, generation):
            view = self.coalition(tx, name, generation)
        if view is None:
            for kind in REVISED_KINDS:
                if last := bindings.latest(tx, kind, name, generation):
                    since = generation_label(last.until or generation)
                    return AgentRetired, f"the {kind} {last.identity} was retired in {since}, and takes no new runs"
            return AgentNotFound, f"no agent or coalition named {name} is published"
        for agent in view.plan.agents if isinstance(view, CoalitionView) else (name,):
            for revocation in revocations.active(tx, agent):
                if revocation.tool is None:
                    return AgentRevoked, f"{name} takes no new runs: {revocation.sentence}"
        return view


def _outlived_by_namesake(tx: Transaction, name: str, generation: int) -> bool:
    """Whether a coalition had the name both before and after its agent retired. Callers still mean the agent by it."""
    agent = bindings.latest(tx, "agent", name, generation)
    if agent is None or agent.until is None:
        return False
    return all(bindings.at(tx, "coalition", name, each) for each in (agent.until - 1, agent.until))

"""Tracks the agents that are installed or removed in Python until a reconcile publishes them."""

from cc2.compiler.model import AgentPlan, codec
from cc2.errors import InvalidSpec, Refused
from cc2.runtime.forks import PROCESS_LOCK
from cc2.runtime.registry import AgentRetired, PublishRefused, Registry, bindings
from cc2.runtime.registry.changes import Change, candidates

from ..api import AgentSpec, RevisionConflict, UnstoredParts, fingerprint, plan_of
from ..mount import Catalog
from .pending import PendingChanges, PendingRetirement

# Bounds both the deferred errors and the revisions that were replaced or removed before they were published.
MAX_REMEMBERED = 1_000


class PendingAgents:
    """Validates installs and removals, and adds them to the pending changes.

    `unpublished` holds the revisions that the store does not have yet. `deferred_errors` holds, by agent, the error
    that its next run will raise.
    """

    def __init__(self, registry: Registry, catalog: Catalog, pending: PendingChanges) -> None:
        self._registry = registry
        self._catalog = catalog
        self._pending = pending
        self.unpublished: dict[tuple[str, str], AgentPlan] = {}
        self.deferred_errors: dict[str, Refused] = {}

    def install(self, spec: AgentSpec) -> None:
        if not isinstance(spec, AgentSpec):
            raise InvalidSpec(f"install takes an AgentSpec, not a {type(spec).__name__}")
        plan, unstored = plan_of(spec, self._catalog.redactor)
        published = self._published(plan.name, plan.revision)
        earlier = published or self.unpublished.get((plan.name, plan.revision))
        parts = self._catalog.unstored.get(plan.name, {}).get(plan.revision)
        if (earlier and codec.digest(earlier) != codec.digest(plan)) or (parts and _differ(parts, unstored)):
            raise RevisionConflict(f"agent {spec.identity} exists with other content; give the change a new revision")
        if unstored.values or unstored.plugins:
            self._catalog.unstored.setdefault(plan.name, {})[plan.revision] = unstored
        if published is None:
            self.unpublished[plan.name, plan.revision] = plan
            if len(self.unpublished) > MAX_REMEMBERED + len(self._pending.agents):
                del self.unpublished[next(iter(self.unpublished))]
        self.deferred_errors.pop(plan.name, None)
        with PROCESS_LOCK:
            self._pending.agents[plan.name] = plan

    def remove(self, name: str, retirement: PendingRetirement, *, being_published: bool) -> bool:
        """Queues a retirement, or cancels an unpublished install. False if there is nothing to remove."""
        waiting = self._pending.agents.get(name)
        if isinstance(waiting, PendingRetirement):
            return False
        if self._is_live(name):
            change = Change(retire=(name,), kind="agent", with_coalitions=retirement.with_coalitions)
            if problems := candidates.check(self._registry, change).problems:
                raise PublishRefused(problems)
        elif waiting is None:
            return False
        elif not being_published:
            self._withdraw(name)
            return True
        self.deferred_errors.pop(name, None)
        with PROCESS_LOCK:
            self._pending.agents[name] = retirement
        return True

    def drop_idle_retirements(self) -> None:
        """Drops the retirements of agents that never went live, since the publish that was under way failed."""
        for name in self._pending.retirements:
            if not self._is_live(name):
                self._withdraw(name)

    def published(self, pending: PendingChanges) -> None:
        for plan in pending.installs.values():
            self.unpublished.pop((plan.name, plan.revision), None)

    def refused(self, blamed: PendingChanges) -> None:
        """Forgets refused revisions, so that they can be installed again with other content."""
        for name, plan in blamed.installs.items():
            if name not in self._pending.agents and (name, plan.revision) in self.unpublished:
                del self.unpublished[name, plan.revision]
                self._catalog.unstored.get(name, {}).pop(plan.revision, None)

    def defer_refusal(self, blamed: PendingChanges, refusal: PublishRefused) -> None:
        """Saves a refusal that another agent's run met, for the next run of each agent at fault."""
        for name in blamed.agents:
            self._defer(name, refusal)

    def raise_deferred(self, name: str) -> None:
        error = self.deferred_errors.pop(name)
        if isinstance(error, AgentRetired):
            if self._is_live(name):
                return
            self.deferred_errors[name] = error
        raise error.with_traceback(None)

    def _withdraw(self, name: str) -> None:
        del self._pending.agents[name]
        self._defer(name, AgentRetired(f"agent {name} is retired"))

    def _defer(self, name: str, error: Refused) -> None:
        self.deferred_errors[name] = error
        if len(self.deferred_errors) > MAX_REMEMBERED:
            del self.deferred_errors[next(iter(self.deferred_errors))]

    def _published(self, name: str, revision: str) -> AgentPlan | None:
        with self._registry.store.read() as tx:
            binding = bindings.of_revision(tx, "agent", name, revision, self._registry.current(tx))
        return None if binding is None else binding.plan

    def _is_live(self, name: str) -> bool:
        with self._registry.store.read() as tx:
            return self._registry.agent(tx, name, self._registry.current(tx)) is not None


def _differ(old: UnstoredParts, new: UnstoredParts) -> bool:
    def content(parts: UnstoredParts) -> object:
        values = {name: fingerprint(value) for name, value in parts.values.items()}
        return values, {name: plugin.info for name, plugin in parts.plugins.items()}

    return content(old) != content(new)

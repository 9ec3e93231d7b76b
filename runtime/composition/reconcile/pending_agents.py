"""Agents installed and removed in Python, from the call until the reconcile that publishes it."""

from cc2.compiler.model import codec
from cc2.compiler.model.plans import AgentPlan
from cc2.errors import Refused
from cc2.runtime.registry import bindings
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.registry.errors import AgentRetired, PublishRefused
from cc2.runtime.registry.registry import Registry

from ..api.config import fingerprint
from ..api.errors import InvalidSpec, RevisionConflict
from ..api.spec import AgentSpec, UnstoredParts, plan_of
from ..mount.catalog import Catalog
from .pending import PendingChanges, PendingRetirement

# Of revisions that were replaced or removed before any reconcile, and of refusals that nobody has heard yet.
REMEMBERED = 1_000


class PendingAgents:
    def __init__(self, registry: Registry, catalog: Catalog, draft: PendingChanges) -> None:
        self._registry = registry
        self._catalog = catalog
        self._draft = draft
        self.unpublished: dict[tuple[str, str], AgentPlan] = {}
        self.objections: dict[str, Refused] = {}

    def install(self, spec: AgentSpec) -> None:
        if not isinstance(spec, AgentSpec):
            raise InvalidSpec(f"install takes an AgentSpec, not a {type(spec).__name__}")
        plan, holdings = plan_of(spec, self._catalog.redactor)
        published = self._published(plan.name, plan.revision)
        earlier = published or self.unpublished.get((plan.name, plan.revision))
        held = self._catalog.holdings.get(plan.name, {}).get(plan.revision)
        if (earlier and codec.digest(earlier) != codec.digest(plan)) or (held and _differ(held, holdings)):
            raise RevisionConflict(f"agent {spec.identity} exists with other content; give the change a new revision")
        if holdings.values or holdings.plugins:
            self._catalog.holdings.setdefault(plan.name, {})[plan.revision] = holdings
        if published is None:
            self.unpublished[plan.name, plan.revision] = plan
            if len(self.unpublished) > REMEMBERED + len(self._draft.agents):
                del self.unpublished[next(iter(self.unpublished))]
        self.objections.pop(plan.name, None)
        self._draft.agents[plan.name] = plan

    def remove(self, name: str, order: PendingRetirement, *, being_published: bool) -> bool:
        waiting = self._draft.agents.get(name)
        if isinstance(waiting, PendingRetirement):
            return False
        if self._is_live(name):
            change = Change(retire=(name,), with_coalitions=order.with_coalitions)
            if problems := candidates.check(self._registry, change).problems:
                raise PublishRefused(problems)
        elif waiting is None:
            return False
        elif not being_published:
            self._withdraw(name)
            return True
        self.objections.pop(name, None)
        self._draft.agents[name] = order
        return True

    def drop_idle_retirements(self) -> None:
        """An agent that was removed while a publish was under way may turn out never to have gone live."""
        for name in self._draft.retirements:
            if not self._is_live(name):
                self._withdraw(name)

    def published(self, draft: PendingChanges) -> None:
        for plan in draft.installs.values():
            self.unpublished.pop((plan.name, plan.revision), None)

    def refused(self, culprits: PendingChanges) -> None:
        """A revision that was never published may be installed again with other content."""
        for name, plan in culprits.installs.items():
            if name not in self._draft.agents and (name, plan.revision) in self.unpublished:
                del self.unpublished[name, plan.revision]
                self._catalog.holdings.get(name, {}).pop(plan.revision, None)

    def report_later(self, culprits: PendingChanges, refusal: PublishRefused) -> None:
        """A run of some other agent came across the refusal, so the next run of each agent at fault is told."""
        for name in culprits.agents:
            self._object(name, refusal)

    def object_to_run(self, name: str) -> None:
        objection = self.objections.pop(name)
        if isinstance(objection, AgentRetired):
            if self._is_live(name):
                return
            self.objections[name] = objection
        raise objection.with_traceback(None)

    def _withdraw(self, name: str) -> None:
        del self._draft.agents[name]
        self._object(name, AgentRetired(f"agent {name} is retired"))

    def _object(self, name: str, objection: Refused) -> None:
        self.objections[name] = objection
        if len(self.objections) > REMEMBERED:
            del self.objections[next(iter(self.objections))]

    def _published(self, name: str, revision: str) -> AgentPlan | None:
        with self._registry.store.read() as tx:
            binding = bindings.of_revision(tx, "agent", name, revision, self._registry.current(tx))
        return None if binding is None else binding.plan

    def _is_live(self, name: str) -> bool:
        with self._registry.store.read() as tx:
            return self._registry.agent(tx, name, self._registry.current(tx)) is not None


def _differ(old: UnstoredParts, new: UnstoredParts) -> bool:
    def content(held: UnstoredParts) -> object:
        values = {name: fingerprint(value) for name, value in held.values.items()}
        return values, {name: plugin.info for name, plugin in held.plugins.items()}

    return content(old) != content(new)

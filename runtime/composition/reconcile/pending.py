"""Changes made in Python that have not been published yet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cc2.compiler.model import AgentPlan, Program
from cc2.runtime.forks import PROCESS_LOCK
from cc2.runtime.registry.changes import Change

from ..api import Plugin
from ..mount import RootPlugin

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class PendingRetirement:
    """A request to retire an agent. Requests are compared by identity."""

    reason: str = ""
    reviewer: str = ""
    with_coalitions: bool = False


@dataclass(slots=True)
class PendingChanges:
    """The changes that the next reconcile will publish.

    In `host`, None removes a root plugin. `types` holds only the plugin types that replace a registered one.
    """

    agents: dict[str, AgentPlan | PendingRetirement] = field(default_factory=dict)
    host: dict[str, RootPlugin | None] = field(default_factory=dict)
    types: dict[str, Plugin] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.agents or self.host or self.types)

    def concerns(self, agent: str) -> bool:
        return agent in self.agents or bool(self.host or self.types)

    @property
    def installs(self) -> dict[str, AgentPlan]:
        return {name: plan for name, plan in self.agents.items() if isinstance(plan, AgentPlan)}

    @property
    def retirements(self) -> dict[str, PendingRetirement]:
        return {name: each for name, each in self.agents.copy().items() if isinstance(each, PendingRetirement)}

    def copy(self) -> "PendingChanges":
        return PendingChanges(dict(self.agents), dict(self.host), dict(self.types))

    def only(
        self, *, agents: Iterable[str] = (), host: Iterable[str] = (), types: Iterable[str] = ()
    ) -> "PendingChanges":
        return PendingChanges(_picked(self.agents, agents), _picked(self.host, host), _picked(self.types, types))

    def discard(self, done: "PendingChanges") -> None:
        """Drops the changes in `done`, except those that were made again after it was copied."""
        with PROCESS_LOCK:
            _discard(self.agents, done.agents)
            _discard(self.host, done.host)
            _discard(self.types, done.types)

    def with_agents(self, change: Change) -> Change:
        """The change, with the pending installs and retirements in it."""
        retirements = self.retirements
        reasons = dict.fromkeys(each.reason for each in retirements.values() if each.reason)
        reviewers = (each.reviewer for each in retirements.values() if each.reviewer)
        return replace(
            change,
            install=Program(agents=self.installs),
            retire=tuple(retirements),
            kind="agent" if retirements else change.kind,
            with_coalitions=any(each.with_coalitions for each in retirements.values()),
            reason=change.reason or "; ".join(reasons),
            reviewer=change.reviewer or next(reviewers, ""),
        )

    def host_after(self, host: Mapping[str, RootPlugin]) -> Mapping[str, RootPlugin]:
        if not self.host:
            return host
        return {name: root_plugin for name, root_plugin in {**host, **self.host}.items() if root_plugin is not None}


def _picked(changes: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    return {name: changes[name] for name in names if name in changes}


def _discard(changes: dict[str, T], done: Mapping[str, T]) -> None:
    for name, change in done.items():
        if name in changes and changes[name] is change:
            del changes[name]

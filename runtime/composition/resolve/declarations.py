"""One scope's own declarations, gathered from the host, its `scope` block and the agent that owns it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import codec
from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, Composition, PluginUse, ScopePlan
from cc2.compiler.source import Span

from ..api.manifest import HostEntry, PluginInfo

# The second prefix keeps code that was written for Chassis working.
RESERVED_PREFIXES = ("cc2.", "chassis.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeProblem:
    """Why a scope cannot serve. `entry` names the plugin at fault, when one is."""

    code: str
    message: str
    path: str
    entry: str | None = None
    span: Span | None = None
    hint: str | None = None

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic("error", self.code, self.message, self.span, self.hint)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PluginEntry:
    """One use of a plugin. `declared` is a digest of its type and config; `agent` is None unless an agent owns it."""

    id: str
    name: str
    path: str
    use: PluginUse
    declared: str
    agent: AgentPlan | None = None
    hosted: HostEntry | None = None

    @property
    def config_keys(self) -> tuple[str, ...]:
        return self.hosted.config_keys if self.hosted else tuple(sorted(self.use.config))


class AppInfo(Protocol):
    """What is known of an app: from the app itself in a worker, and from manifests anywhere else."""

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem | None:
        """None when there is no telling."""

    def lacks_runtime(self, name: str) -> bool: ...

    @property
    def knows_host(self) -> bool: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeDeclarations:
    path: str
    scope: ScopePlan | None = None
    agent: AgentPlan | None = None
    host: Mapping[str, HostEntry] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """True of a path that only leads to others."""
        return self.path != ROOT_SCOPE and self.scope is None and self.agent is None

    @property
    def declarations(self) -> list[ScopePlan | AgentPlan]:
        return [plan for plan in (self.scope, self.agent) if plan is not None]

    @property
    def title(self) -> str:
        return f"agent {self.agent.name}@{self.agent.revision}" if self.agent else f"scope {self.path}"

    def entries(self) -> Iterator[PluginEntry]:
        for name, hosted in sorted(self.host.items()):
            use = PluginUse(type=hosted.info.name)
            yield PluginEntry(id=name, name=name, path=self.path, use=use, declared=codec.digest(hosted), hosted=hosted)
        if self.scope:
            yield from self._contributed(self.scope.composition, f"scope:{self.path}:", None)
        if self.agent:
            yield from self._contributed(self.agent.composition, agent_entry_id(self.agent.name, ""), self.agent)

    def _contributed(self, composition: Composition, prefix: str, agent: AgentPlan | None) -> Iterator[PluginEntry]:
        for name, use in sorted(composition.plugins.items()):
            yield PluginEntry(
                id=prefix + name, name=name, path=self.path, use=use, declared=codec.digest(use), agent=agent
            )


def agent_entry_id(agent: str, name: str) -> str:
    return f"agent:{agent}:{name}"

"""The resolver's inputs: what one scope declares, and what is known of the app's plugins."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import ROOT_SCOPE, AgentPlan, Composition, PluginUse, ScopePlan, codec
from cc2.compiler.source import Span

from ..api import HostEntry, PluginInfo, agent_entry_id


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeProblem:
    """A reason why a scope cannot be mounted. `entry` is the id of the plugin entry at fault, if any."""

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
    """One use of a plugin in a scope.

    `declared` is a digest of its type and config. `agent` is set if an agent owns it, and `host_entry` if it is a root
    plugin.
    """

    id: str
    name: str
    path: str
    use: PluginUse
    declared: str
    agent: AgentPlan | None = None
    host_entry: HostEntry | None = None

    @property
    def config_keys(self) -> tuple[str, ...]:
        return self.host_entry.config_keys if self.host_entry else tuple(sorted(self.use.config))

    def problem(self, code: str, message: str, hint: str | None = None) -> ScopeProblem:
        return ScopeProblem(code=code, message=message, path=self.path, entry=self.id, span=self.use.span, hint=hint)


class AppInfo(Protocol):
    """What the resolver needs to know of the app. A worker asks the app itself, and other processes the store."""

    def describe(self, entry: PluginEntry) -> PluginInfo | ScopeProblem | None:
        """What the entry's plugin declares, or why it cannot be loaded. None when that is unknown."""

    def lacks_runtime(self, name: str) -> bool: ...

    @property
    def knows_host(self) -> bool: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeDeclarations:
    """What is declared at one path: its `scope` block, the agent that owns it, and any root plugins."""

    path: str
    scope: ScopePlan | None = None
    agent: AgentPlan | None = None
    host: Mapping[str, HostEntry] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether nothing is declared here, as for `/agents` when only `/agents/a` exists."""
        return self.path != ROOT_SCOPE and self.scope is None and self.agent is None

    @property
    def plans(self) -> list[ScopePlan | AgentPlan]:
        return [plan for plan in (self.scope, self.agent) if plan is not None]

    @property
    def title(self) -> str:
        return f"agent {self.agent.name}@{self.agent.revision}" if self.agent else f"scope {self.path}"

    def entries(self) -> Iterator[PluginEntry]:
        for name, host_entry in sorted(self.host.items()):
            use = PluginUse(type=host_entry.info.name)
            yield PluginEntry(
                id=name, name=name, path=self.path, use=use, declared=codec.digest(host_entry), host_entry=host_entry
            )
        if self.scope:
            yield from self._entries_of(self.scope.composition, f"scope:{self.path}:", None)
        if self.agent:
            yield from self._entries_of(self.agent.composition, agent_entry_id(self.agent.name, ""), self.agent)

    def _entries_of(self, composition: Composition, prefix: str, agent: AgentPlan | None) -> Iterator[PluginEntry]:
        for name, use in sorted(composition.plugins.items()):
            yield PluginEntry(
                id=prefix + name, name=name, path=self.path, use=use, declared=codec.digest(use), agent=agent
            )

"""The view that a run has of the mounted plugins, and the lease that keeps them open."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from cc2.runtime.calls import Hooks, MountedTool, PolicyDecision, PolicyProvider, ToolCall, VisibleTool, authorize

from ..api import Capabilities, SecretReader
from ..resolve import renamed_tools


@dataclass(frozen=True, kw_only=True, eq=False)
class MountedView:
    """The capabilities, tools, hooks, policies and secrets of one mounted scope.

    The same object serves every generation in which none of them changes. `tools` holds the tools that its agent may
    call, and `denied_tools` the other visible ones, each with the reason. `cache` is for what others derive from the
    view.
    """

    path: str
    capabilities: Capabilities
    tools: Mapping[str, MountedTool]
    hooks: Hooks
    policies: tuple[PolicyProvider, ...]
    secrets: SecretReader
    entries: tuple[str, ...]
    digest: str
    denied_tools: Mapping[str, str] = field(default_factory=dict)
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def renamed_tools(self) -> Mapping[str, str]:
        """The tools that a model is offered under another name, by that name."""
        return renamed_tools(self.tools)

    def own_name(self, offered: str) -> str:
        return self.renamed_tools.get(offered, offered)

    @cached_property
    def visible_tools(self) -> Mapping[str, VisibleTool]:
        return MappingProxyType({name: mounted.visible() for name, mounted in self.tools.items()})

    def why_absent(self, actor: str, tool: str) -> str:
        return self.denied_tools.get(tool) or f"{actor} has no tool named {tool}"

    async def authorize(self, call: ToolCall) -> PolicyDecision:
        return await authorize(self.policies, call, self.secrets.redactor)


class ViewLease:
    """A run's use of a view, which keeps the view's plugins open until it is released."""

    __slots__ = ("_on_release", "agent", "generation", "view")

    def __init__(
        self,
        generation: int,
        agent: str | None,
        view: MountedView,
        on_release: Callable[["ViewLease"], Awaitable[None]],
    ) -> None:
        self.generation = generation
        self.agent = agent
        self.view = view
        self._on_release: Callable[[ViewLease], Awaitable[None]] | None = on_release

    async def release(self) -> None:
        on_release, self._on_release = self._on_release, None
        if on_release is not None:
            await on_release(self)

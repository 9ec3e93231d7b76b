"""Root plugins: the values, tools, hooks and plugins that the host app adds to the root scope in Python.

Each worker has its own. The store knows only their descriptions, as `HostEntry` records.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cc2.compiler.model import Expression, codec
from cc2.errors import InvalidSpec
from cc2.runtime.calls import GrantPolicy, Hook, HookPoint, Tool, ToolPolicy

from ..api import HostEntry, Plugin, PluginContext, plugin


@dataclass(frozen=True, slots=True, eq=False)
class RootPlugin:
    """A plugin that the host app installs in the root scope.

    `given` holds the objects that it was made from, so that installing the same ones again changes nothing. `tools`
    names its tools, and is None when they are known only after mounting. `settings` holds whatever, besides its config,
    decides which calls it allows.
    """

    plugin: Plugin
    given: tuple[object, ...] = field(repr=False)
    config: Mapping[str, Expression] = field(default_factory=dict, repr=False)
    withheld: Mapping[str, object] = field(default_factory=dict, repr=False)
    tools: tuple[str, ...] | None = None
    settings: object = field(default=None, repr=False)

    @property
    def description(self) -> HostEntry:
        settings = codec.digest((self.config, self.settings)) if self.config or self.settings else ""
        return HostEntry(info=self.plugin.info, config_keys=tuple(sorted(self.config)), settings=settings)

    def same_as(self, other: "RootPlugin") -> bool:
        mine, theirs = (*self.given, *self.withheld.values()), (*other.given, *other.withheld.values())
        if (self.plugin.info, self.config, len(mine)) != (other.plugin.info, other.config, len(theirs)):
            return False
        return all(a is b or (isinstance(a, str | ToolPolicy) and a == b) for a, b in zip(mine, theirs, strict=True))


def value_plugin(key: str, value: object, name: str, version: str) -> RootPlugin:
    """The root plugin behind `harness.provide`."""

    def setup(context: PluginContext) -> None:
        context.provide(key, value)

    grants = tuple(sorted(map(str, value.granted))) if isinstance(value, GrantPolicy) else None
    return RootPlugin(plugin(name=name, version=version, provides=[key])(setup), (value,), tools=(), settings=grants)


def tool_plugin(given: object, tool: Tool, policy: ToolPolicy) -> RootPlugin:
    """The root plugin behind one tool of `harness.install_tools`."""
    if not isinstance(policy, ToolPolicy):
        raise InvalidSpec(f"the policy of {tool.name} must be a ToolPolicy, not a {type(policy).__name__}")

    def setup(context: PluginContext) -> None:
        context.tools.register(tool, policy)

    written = tuple(sorted(map(str, policy.permissions))), str(policy.timeout_seconds), bool(policy.approval_required)
    settings = None if policy == ToolPolicy() else written
    return RootPlugin(plugin(name="tool")(setup), (given, policy), tools=(tool.name,), settings=settings)


def hook_plugin(name: str, point: HookPoint, function: Callable[..., Any]) -> RootPlugin:
    """The root plugin behind `harness.add_hook`."""
    hook = Hook(point, function, name)

    def setup(context: PluginContext) -> None:
        context.hooks.add(hook.point, hook.function)

    return RootPlugin(plugin(name="hook")(setup), (function,), tools=(), settings=_source_of(function))


def _source_of(function: Callable[..., Any]) -> str:
    """Identifies a hook, which has no version, by its source code, or by its name if that is unavailable."""
    code: Any = function if inspect.isroutine(function) else type(function)
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return str(code.__qualname__)

"""The `@plugin` decorator, and the plugins that it makes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cc2.errors import InvalidSpec

from .manifest import PluginInfo
from .versions import Ranges, by_name, checked_ranges, checked_version


@dataclass(frozen=True, slots=True, eq=False)
class Plugin:
    """A setup function, with what it provides and requires."""

    info: PluginInfo
    setup: Callable[..., Any]

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def version(self) -> str:
        return self.info.version


def plugin(
    *,
    name: str | None = None,
    version: str = "1.0.0",
    provides: Ranges = (),
    requires: Ranges = (),
    optional: Ranges = (),
) -> Callable[[Callable[..., Any]], Plugin]:
    """Declares `async def setup(context)` a plugin. Capabilities listed in `provides` take the plugin's version."""

    def declare(setup: Callable[..., Any]) -> Plugin:
        title = name or setup.__name__
        provided = by_name(provides, str(version), f"plugin {title}: provides")
        info = PluginInfo(
            name=str(title),
            version=str(version),
            provides={key: checked_version(value, f"plugin {title} provides {key}") for key, value in provided.items()},
            requires=checked_ranges(requires, f"plugin {title} requires"),
            optional=checked_ranges(optional, f"plugin {title} optional"),
        )
        if both := sorted(info.requires.keys() & info.optional.keys()):
            raise InvalidSpec(f"plugin {title} lists {', '.join(both)} as both required and optional")
        return Plugin(info, setup)

    return declare


def as_plugin(candidate: object, what: str) -> Plugin:
    """Checks that a user's value is a plugin. `what` names the value in the error."""
    if isinstance(candidate, Plugin):
        return candidate
    raise InvalidSpec(f"{what} is a {type(candidate).__name__}, not a plugin: put @plugin(...) on its setup function")

"""Works out which plugins are mounted, reused, rewired and closed between two generations."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True, kw_only=True)
class Impact:
    """The effect of a change on plugins, as sorted entry ids.

    `mounted` are new or changed. `rewired` are unchanged, but rebuilt because a provider changed. `closed` are those
    whose old instance closes once no run uses it. `checked` is false when some plugin's requirements are unknown, so
    that more may be rewired than is listed.
    """

    mounted: tuple[str, ...] = ()
    reused: tuple[str, ...] = ()
    rewired: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()
    checked: bool = True

    def to_dict(self) -> dict[str, Any]:
        return {**{label: list(names) for label, names in self._rows()}, "checked": self.checked}

    def to_text(self) -> str:
        lines = [f"  {label}: {', '.join(names) or 'none'}" for label, names in self._rows()]
        caveat = (
            [] if self.checked else ["  unchecked: no app has said what these plugins need, so more may be rewired"]
        )
        return "\n".join(["COMPOSITION IMPACT", *lines, *caveat])

    def _rows(self) -> list[tuple[str, tuple[str, ...]]]:
        return [("mounted", self.mounted), ("reused", self.reused), ("rewired", self.rewired), ("closed", self.closed)]


class PluginBuild(NamedTuple):
    """The inputs from which a plugin entry is built. `version` is None when its plugin is unknown."""

    made_from: Hashable
    version: str | None
    providers: Mapping[str, str]


def impact_between(before: Mapping[str, PluginBuild], after: Mapping[str, PluginBuild]) -> Impact:
    """Compares two sets of builds. `after` must be in mount order, so that providers precede their consumers."""
    mounted: set[str] = set()
    rewired: set[str] = set()
    for name, new in after.items():
        old = before.get(name)
        comparable = old is not None and None not in (old.version, new.version)
        if old is None or old.made_from != new.made_from or (comparable and old.version != new.version):
            mounted.add(name)
        elif (comparable and old.providers != new.providers) or any(
            provider in mounted or provider in rewired for provider in new.providers.values()
        ):
            rewired.add(name)
    reused = after.keys() - mounted - rewired
    return Impact(
        mounted=sorted_ids(mounted),
        reused=sorted_ids(reused),
        rewired=sorted_ids(rewired),
        closed=sorted_ids(before.keys() - reused),
        checked=all(build.version is not None for build in after.values()),
    )


def sorted_ids(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names))

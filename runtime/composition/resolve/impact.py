"""What becomes of each plugin between two generations."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True, kw_only=True)
class Impact:
    """Entry ids, sorted. `mounted` are new or changed; `rewired` are unchanged, but built again on another provider.

    `closed` are those whose earlier instance is left behind, to close once no run reaches it.
    `checked` is false when no app has said what some plugin needs, so that more may be rewired than is shown.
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
    """How an entry is built. `version` is None when its plugin is not known."""

    made_from: Hashable
    version: str | None
    providers: Mapping[str, str]


def impact_between(before: Mapping[str, PluginBuild], after: Mapping[str, PluginBuild]) -> Impact:
    """`after` is in mount order, so a provider's fate is settled before its consumers'."""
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
        mounted=in_order(mounted),
        reused=in_order(reused),
        rewired=in_order(rewired),
        closed=in_order(before.keys() - reused),
        checked=all(build.version is not None for build in after.values()),
    )


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names))

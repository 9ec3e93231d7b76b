"""Chooses the provider of a capability in one scope, and explains the choice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ..api import POLICY, SECRETS, satisfies, show_range
from .declarations import PluginEntry

ChoiceStatus: TypeAlias = Literal["ok", "missing", "ambiguous", "mismatch", "hidden", "unchecked"]

# An agent writes its own view, so a view must not be able to hide the host's policy or secret providers.
ALWAYS_VISIBLE = frozenset((POLICY, SECRETS))


class ProviderCandidate(NamedTuple):
    """A plugin entry that provides a capability, with the version that it provides."""

    entry: PluginEntry
    version: str

    def __str__(self) -> str:
        return f"{self.entry.name} {self.version} in {self.entry.path}"


class ProviderChoice(NamedTuple):
    """The result of choosing a provider. `candidate` is set when the status is "ok"."""

    status: ChoiceStatus
    explanation: str
    candidate: ProviderCandidate | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderIndex:
    """The candidates for each capability in a scope and its ancestors, outermost first.

    `complete` is false when some plugin is unknown, so that there may be more candidates.
    """

    candidates: Mapping[str, tuple[ProviderCandidate, ...]]
    view: frozenset[str] | None
    preferences: Mapping[str, str]
    complete: bool

    def shows(self, capability: str) -> bool:
        return self.view is None or capability in self.view or capability in ALWAYS_VISIBLE

    def choose(self, capability: str, wanted: str = "", *, consumer: PluginEntry | None = None) -> ProviderChoice:
        """Chooses a provider with a version in the range `wanted`.

        The `consumer` is never its own provider, so a plugin can wrap the capability that it provides.
        """
        if not self.shows(capability):
            return ProviderChoice("hidden", f"the view of this scope leaves out {capability}")
        candidates = [candidate for candidate in self.candidates.get(capability, ()) if candidate.entry is not consumer]
        preferred = self.preferences.get(capability)
        if preferred is not None and not (consumer and consumer.name == preferred):
            named = [candidate for candidate in candidates if candidate.entry.name == preferred]
            others, candidates = (
                candidates,
                named or [candidate for candidate in candidates if candidate.entry.use.type == preferred],
            )
            if not candidates and self.complete:
                choices = f"; these do: {_listed(others)}" if others else ""
                return ProviderChoice(
                    "missing", f"the preferred provider {preferred} does not provide it here{choices}"
                )
        fitting = [candidate for candidate in candidates if satisfies(candidate.version, wanted)]
        if len(fitting) > 1:
            return ProviderChoice("ambiguous", f"it has several providers: {_listed(fitting)}")
        if fitting:
            return ProviderChoice("ok", f"provided by {fitting[0]}", fitting[0])
        if not self.complete:
            return ProviderChoice("unchecked", "no app has said what the plugins here provide")
        if candidates:
            return ProviderChoice("mismatch", f"no version is in {show_range(wanted)}: {_listed(candidates)}")
        return ProviderChoice("missing", "nothing provides it")

    def secrets_for(self, consumer: PluginEntry | None = None) -> ProviderChoice:
        """Chooses the preferred secret provider, or else the nearest.

        A `consumer` that is itself a secret provider gets one from an outer scope.
        """
        candidates = self.candidates.get(SECRETS, ())
        if consumer is not None and any(candidate.entry is consumer for candidate in candidates):
            candidates, preferences = (
                tuple(candidate for candidate in candidates if candidate.entry.path != consumer.path),
                {},
            )
        else:
            preferences = dict(self.preferences)
        if SECRETS not in preferences:
            candidates = tuple(
                candidate for candidate in candidates if candidate.entry.path == candidates[-1].entry.path
            )
        return ProviderIndex(
            candidates={SECRETS: candidates}, view=None, preferences=preferences, complete=True
        ).choose(SECRETS)


def _listed(candidates: list[ProviderCandidate]) -> str:
    return ", ".join(map(str, candidates))

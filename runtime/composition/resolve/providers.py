"""Which provider a capability gets in one scope, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ..api.capabilities import POLICY, SECRETS
from ..api.versions import satisfies, show_range
from .declarations import PluginEntry

ChoiceStatus: TypeAlias = Literal["ok", "missing", "ambiguous", "mismatch", "hidden", "unchecked"]

# A view is the agent's own word, so it cannot hide the services that the host puts around the agent.
ALWAYS_VISIBLE = frozenset((POLICY, SECRETS))


class ProviderCandidate(NamedTuple):
    entry: PluginEntry
    version: str

    def __str__(self) -> str:
        return f"{self.entry.name} {self.version} in {self.entry.path}"


class ProviderChoice(NamedTuple):
    status: ChoiceStatus
    explanation: str
    offer: ProviderCandidate | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProviderIndex:
    """The offers of a scope and its ancestors, outermost first. `complete` is false when some plugin is unknown."""

    offers: Mapping[str, tuple[ProviderCandidate, ...]]
    view: frozenset[str] | None
    preferences: Mapping[str, str]
    complete: bool

    def shows(self, capability: str) -> bool:
        return self.view is None or capability in self.view or capability in ALWAYS_VISIBLE

    def choose(self, capability: str, wanted: str = "", *, consumer: PluginEntry | None = None) -> ProviderChoice:
        """A plugin is never its own provider, so one may wrap the capability that it provides."""
        if not self.shows(capability):
            return ProviderChoice("hidden", f"the view of this scope leaves out {capability}")
        offers = [offer for offer in self.offers.get(capability, ()) if offer.entry is not consumer]
        preferred = self.preferences.get(capability)
        if preferred is not None and not (consumer and consumer.name == preferred):
            named = [offer for offer in offers if offer.entry.name == preferred]
            others, offers = offers, named or [offer for offer in offers if offer.entry.use.type == preferred]
            if not offers and self.complete:
                choices = f"; these do: {_listed(others)}" if others else ""
                return ProviderChoice(
                    "missing", f"the preferred provider {preferred} does not provide it here{choices}"
                )
        fitting = [offer for offer in offers if satisfies(offer.version, wanted)]
        if len(fitting) > 1:
            return ProviderChoice("ambiguous", f"it has several providers: {_listed(fitting)}")
        if fitting:
            return ProviderChoice("ok", f"provided by {fitting[0]}", fitting[0])
        if not self.complete:
            return ProviderChoice("unchecked", "no app has said what the plugins here provide")
        if offers:
            return ProviderChoice("mismatch", f"no version is in {show_range(wanted)}: {_listed(offers)}")
        return ProviderChoice("missing", "nothing provides it")

    def secrets_for(self, consumer: PluginEntry | None = None) -> ProviderChoice:
        """The nearest secret provider, unless one is preferred. A provider's own secrets come from further out."""
        offers = self.offers.get(SECRETS, ())
        if consumer is not None and any(offer.entry is consumer for offer in offers):
            offers, preferences = tuple(offer for offer in offers if offer.entry.path != consumer.path), {}
        else:
            preferences = dict(self.preferences)
        if SECRETS not in preferences:
            offers = tuple(offer for offer in offers if offer.entry.path == offers[-1].entry.path)
        return ProviderIndex(offers={SECRETS: offers}, view=None, preferences=preferences, complete=True).choose(
            SECRETS
        )


def _listed(offers: list[ProviderCandidate]) -> str:
    return ", ".join(map(str, offers))

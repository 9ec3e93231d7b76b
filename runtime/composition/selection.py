"""Which provider a capability gets in one scope, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from .capabilities import POLICY, SECRETS
from .levels import Entry
from .versions import satisfies, show_range

Status: TypeAlias = Literal["ok", "missing", "ambiguous", "mismatch", "hidden", "unchecked"]

# A view is the agent's own word, so it cannot hide the services that the host puts around the agent.
BOUNDARY = frozenset((POLICY, SECRETS))


class Offer(NamedTuple):
    entry: Entry
    version: str

    def __str__(self) -> str:
        return f"{self.entry.name} {self.version} in {self.entry.path}"


class Choice(NamedTuple):
    status: Status
    explanation: str
    offer: Offer | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Market:
    """The offers of a scope and its ancestors, outermost first. `complete` is false when some plugin is unknown."""

    offers: Mapping[str, tuple[Offer, ...]]
    view: frozenset[str] | None
    preferences: Mapping[str, str]
    complete: bool

    def shows(self, capability: str) -> bool:
        return self.view is None or capability in self.view or capability in BOUNDARY

    def choose(self, capability: str, wanted: str = "", *, consumer: Entry | None = None) -> Choice:
        """A plugin is never its own provider, so one may wrap the capability that it provides."""
        if not self.shows(capability):
            return Choice("hidden", f"the view of this scope leaves out {capability}")
        offers = [offer for offer in self.offers.get(capability, ()) if offer.entry is not consumer]
        preferred = self.preferences.get(capability)
        if preferred is not None and not (consumer and consumer.name == preferred):
            named = [offer for offer in offers if offer.entry.name == preferred]
            others, offers = offers, named or [offer for offer in offers if offer.entry.use.type == preferred]
            if not offers and self.complete:
                choices = f"; these do: {_listed(others)}" if others else ""
                return Choice("missing", f"the preferred provider {preferred} does not provide it here{choices}")
        fitting = [offer for offer in offers if satisfies(offer.version, wanted)]
        if len(fitting) > 1:
            return Choice("ambiguous", f"it has several providers: {_listed(fitting)}")
        if fitting:
            return Choice("ok", f"provided by {fitting[0]}", fitting[0])
        if not self.complete:
            return Choice("unchecked", "no app has said what the plugins here provide")
        if offers:
            return Choice("mismatch", f"no version is in {show_range(wanted)}: {_listed(offers)}")
        return Choice("missing", "nothing provides it")

    def secrets_for(self, consumer: Entry | None = None) -> Choice:
        """The nearest secret provider, unless one is preferred. A provider's own secrets come from further out."""
        offers = self.offers.get(SECRETS, ())
        if consumer is not None and any(offer.entry is consumer for offer in offers):
            offers, preferences = tuple(offer for offer in offers if offer.entry.path != consumer.path), {}
        else:
            preferences = dict(self.preferences)
        if SECRETS not in preferences:
            offers = tuple(offer for offer in offers if offer.entry.path == offers[-1].entry.path)
        return Market(offers={SECRETS: offers}, view=None, preferences=preferences, complete=True).choose(SECRETS)


def _listed(offers: list[Offer]) -> str:
    return ", ".join(map(str, offers))

"""What is remembered of a holder's floors, for ever. These records are a stored format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..model.plans import Clause
from ..model.printing import show_clause

Holder: TypeAlias = tuple[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Floor:
    """A floor, and where it was written. One in a behavior applies only while that runs."""

    clause: Clause
    holder_kind: str
    holder: str
    behavior: str | None = None

    @property
    def text(self) -> str:
        return show_clause(self.clause)


@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class Effect:
    """One declared change to a fact. `inherited` marks a scope's capability, as it reaches the agent `owner`."""

    owner_kind: str
    owner: str
    capability: str
    option: Literal["sets", "clears", "may_set", "may_clear"]
    inherited: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class FactMemory:
    """How a fact behaves. `knowers` is None for everyone, and is kept only for a fact under `knows`.

    `everywhere` is False for a fact that only inherited floors read. Their scope remembers all that changes it,
    and the agent only what it can change itself.
    """

    initially: bool | None = False
    knowers: tuple[str, ...] | None = None
    effects: tuple[Effect, ...] = ()
    everywhere: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class FloorMemory:
    """`costs` and `confidences` are by capability, and are kept for an agent or a scope when a floor reads them.

    `members` are a coalition's, or the agents under a scope whose floors read facts. `triggers` holds, for each
    behavior that has a floor, every event that has ever started it.
    """

    floors: tuple[Floor, ...] = ()
    facts: Mapping[str, FactMemory] = field(default_factory=dict)
    costs: Mapping[str, int | float] = field(default_factory=dict)
    confidences: Mapping[str, int | float] = field(default_factory=dict)
    members: tuple[str, ...] = ()
    triggers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

"""What a run has done so far, for a proof that starts from its present state."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal


@dataclass(frozen=True, slots=True)
class PastMove:
    """A call, with the values that it left. One with no `actor` only supplies values."""

    actor: str
    task: str
    values: Mapping[str, bool]
    by_member: bool = False
    failed: bool = False
    cost: Fraction = Fraction(0)


@dataclass(frozen=True, kw_only=True)
class History:
    """The moves are replayed in the new game, which gives its counters and monitors their present values.

    `revoked` holds actors with their tasks. `former` holds the agents that were members and are not.
    """

    moves: tuple[PastMove, ...] = ()
    former: frozenset[str] = frozenset()
    revoked: frozenset[tuple[str, str]] = frozenset()

    def used(self, kind: Literal["cost", "calls"]) -> Fraction:
        """What the members of the time have used of the coalition's budget."""
        return Fraction(sum(move.cost if kind == "cost" else 1 for move in self.moves if move.by_member))


NO_HISTORY = History()

"""The indexes of calls across threads.

The store holds each one's definition, so that every worker adds its calls to it, whatever its own revision's rules are.
The first verdict that needs an index has it built from the calls so far. Indexes are made, built and dropped under the
registry's lock, of which every verdict holds a share, so no call is missed.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cc2.compiler.model import ROOT_SCOPE, codec
from cc2.compiler.semantics import MAX_WINDOW_DAYS, MICROSECONDS, Audience, CallIndex
from cc2.runtime.calls import dumps
from cc2.runtime.store import Key, Transaction
from cc2.runtime.store.repositories import call_events, call_indexes, secrets
from cc2.runtime.store.repositories.call_indexes import EntryRow, SharedIndexRow
from cc2.runtime.store.repositories.registry import bindings, registry_state

from .entries import StoredIndex, digest, family_of
from .records import StoredCall, read_calls

# Every other verdict waits while so many calls are added to a new index.
CALLS_AT_A_TIME = 500
# An index is dropped once no verdict has read it for this many seconds, or for its window if that is longer.
SHORTEST_LIFE = 24 * 3600


class IndexDefinition(NamedTuple):
    """What a shared index holds. `agents` is None for all agents."""

    index: CallIndex  # type: ignore[assignment]
    agents: tuple[str, ...] | None

    @property
    def seconds(self) -> float:
        return self.index.window if self.index.window is not None else MAX_WINDOW_DAYS * 24 * 3600

    def stored(self, key: Key | None) -> StoredIndex:
        return StoredIndex(digest(dumps([self.index.id, self.agents]), key), self.index, key)


@lru_cache(maxsize=1024)
def definition_in(text: str) -> IndexDefinition:
    index, agents = json.loads(text)
    return IndexDefinition(codec.decode(CallIndex, index), agents and tuple(agents))


def agents_in(tx: Transaction, audience: Audience, generation: int) -> tuple[str, ...] | None:
    """The agents, with each that has ever been in one of the scopes: retiring or moving one must not free a limit."""
    if ROOT_SCOPE in audience.scopes:
        return None
    names = set(audience.agents)
    for scope in audience.scopes:
        names.update(row.name for row in bindings.ever_at(tx, scope, generation) if row.kind == "agent")
        names.update(bindings.agents_ever_below(tx, scope, generation))
    return tuple(sorted(names))


def life_left(row: SharedIndexRow, now: float) -> float:
    """The part of its life that an index has left if nobody reads it. It is negative once that has run out."""
    return 1 - (now - row.read_at) / max(row.seconds, SHORTEST_LIFE)


@dataclass(frozen=True)
class Build:
    """The making of an index. Any worker may go on with one that another has begun."""

    definition: IndexDefinition
    key: Key | None
    # That of the key which the first verdict looks up.
    shape: str

    def step(self, tx: Transaction) -> bool:
        """Adds the next calls, and says whether that was the last step."""
        registry_state.lock(tx)
        (index, agents), stored, now = self.definition, self.definition.stored(self.key), tx.now()
        if (fingerprint := self.key and self.key.fingerprint) != secrets.key_fingerprint(tx):
            return True
        if (row := call_indexes.find_shared(tx, stored.id)) is None:
            text, seconds = dumps([codec.encode(index), agents]), self.definition.seconds
            row = SharedIndexRow(
                stored.id, text, fingerprint, seconds, stored.shape(self.shape), now - seconds - 1, now
            )
            call_indexes.cover(tx, row.id, agents, index.tools)
        if row.filled_to is None:
            return True
        starts = call_events.starts_after(tx, row.filled_to, agents, index.tools, most=CALLS_AT_A_TIME)
        wanted = [start for start in starts if agents is None or start.counts_for(agents)]
        calls = read_calls(tx, {start.call for start in wanted if start.call})
        stored.add(tx, (calls[start.thread, start.position] for start in wanted), self._of_erased(tx, calls.values()))
        filled_to = None if len(starts) < CALLS_AT_A_TIME else starts[-1].at
        call_indexes.save_shared(tx, row._replace(filled_to=filled_to, read_at=now))
        return filled_to is None

    def _of_erased(self, tx: Transaction, calls: Iterable[StoredCall]) -> dict[str, EntryRow]:
        """The entries that erased calls have in the index's family, which are all that is left of their keys.

        Without them, a new agent in a scope or a new window would make the limit unknown for everyone.
        """
        if not (erased := {call.record.id: call.record.index for call in calls if call.record.erased}):
            return {}
        family, fingerprint = family_of(self.definition.index), self.key and self.key.fingerprint
        related = [
            row.id
            for row in call_indexes.all_shared(tx)
            if row.fingerprint == fingerprint and family_of(definition_in(row.definition).index) == family
        ]
        # An entry may be dated a little after its call.
        since, until = min(erased.values()), max(erased.values()) + MICROSECONDS
        return {row.call: row for row in call_indexes.erased_entries(tx, related, since=since, until=until)}


@dataclass(frozen=True)
class Drop:
    """The removal of an index that nobody reads, or that was made before the store had its present key."""

    row: SharedIndexRow

    def step(self, tx: Transaction) -> bool:
        registry_state.lock(tx)
        if call_indexes.find_shared(tx, self.row.id) == self.row:
            call_indexes.drop_shared(tx, self.row.id)
        return True

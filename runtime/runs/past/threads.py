"""The indexes of one thread's calls. Whoever reads one first brings it up to date with the thread's events."""

from collections.abc import Collection
from typing import Any, NamedTuple

from cc2.compiler.semantics import CallIndex
from cc2.runtime.calls import dumps
from cc2.runtime.gate import Said
from cc2.runtime.store import Key, Transaction
from cc2.runtime.store.repositories import call_events, call_indexes

from ..stored import decode_event
from .entries import StoredIndex, digest
from .records import read_calls

_PAGE = 500


class StoredThread(NamedTuple):
    """A thread, with its key if it is encrypted. Hold its `lock` to bring an index up to date."""

    name: str
    key: Key | None

    @property
    def lock(self) -> str:
        return f"indexes of thread {self.name}"

    def said(self, tx: Transaction) -> list[Any]:
        events = (decode_event(tx, row) for row in call_events.said(tx, self.name))
        return [event.text for event in events if isinstance(event, Said)]

    def index_of(self, definition: CallIndex, *, only: str | None = None, but: Collection[str] = ()) -> StoredIndex:
        """The index of the thread's calls, or of those by the agent `only`, less those by the agents in `but`."""
        return StoredIndex(digest(dumps([self.name, definition.id, only, sorted(but)]), self.key), definition, self.key)

    def stored_index(
        self, tx: Transaction, definition: CallIndex, *, only: str | None = None, but: Collection[str] = ()
    ) -> StoredIndex:
        """That index, brought up to date."""
        index = self.index_of(definition, only=only, but=but)
        position = known = call_indexes.position_on(tx, self.name, index.id)
        while rows := call_events.on_thread(tx, self.name, definition.tools, since=position, most=_PAGE):
            wanted = [row for row in rows if (only is None or row.counts_for([only])) and not row.counts_for(but)]
            calls = read_calls(tx, {row.call for row in wanted if row.call}).values()
            for call in calls:
                if call.superseded and call.position < position:
                    index.remove(tx, call)
            if definition.reads_outcome:
                index.update(tx, [call for call in calls if call.position < position])
            index.add(tx, [call for call in calls if position <= call.position <= rows[-1].position])
            position = rows[-1].position + 1
            if len(rows) < _PAGE:
                break
        if position != known:
            call_indexes.save_position(tx, self.name, index.id, position)
        return index

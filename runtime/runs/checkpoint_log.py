"""Keeps what an engine checkpoints in the store, as a log of changes that only the run's holder can add to.

A log holds named sections, a section holds named entries, and an entry is a list of byte strings. A change to an entry
stores only what follows the start that it shares with the list before, so a conversation is not stored again when it
grows. A log that has outgrown its content is replaced with one row.

This is a stored format. A row is a flag, and then a `_Row` in MessagePack, encrypted if the flag says so. An empty row
marks a log whose content an earlier release kept elsewhere.
"""

import asyncio
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from cc2.errors import StoreError

from ..store import FencedWrite, KeyUnavailable, Store, Transaction
from ..store.repositories import checkpoints as repository
from ..store.repositories.checkpoints import LogRow
from .claim import RunClaim
from .errors import RunLost
from .leases import Heartbeat

# A thread's checkpoints; those that go when their run ends; or how far a thread has come in agents' own checkpointers.
LogKind: TypeAlias = Literal["thread", "run", "positions"]
Section: TypeAlias = dict[str, list[bytes]]
# A section's name and, for each entry, how many items stay and what follows them. None deletes an entry or the section.
_Change: TypeAlias = tuple[str, dict[str, tuple[int, list[bytes]] | None] | None]

# A log is compacted once it is this much more than twice its content.
SLACK_BYTES = 32_768
# How long a change may wait for a later one to share its commit.
LINGER_SECONDS = 0.05

_CLEAR, _ENCRYPTED = b"c", b"e"


class _Row(msgspec.Struct, array_like=True):
    """With `whole`, the changes begin from an empty log."""

    whole: bool
    changes: list[_Change]


class _Unconfirmed(NamedTuple):
    row: LogRow
    whole: bool


_DECODER = msgspec.msgpack.Decoder(_Row)


class CheckpointLog:
    """One log, as the run that holds it sees it. Changes apply in memory at once, and `flush` stores them.

    Hold `lock` to read or change it, since a graph's synchronous nodes run in other threads.
    """

    def __init__(self, store: Store, heartbeat: Heartbeat, claim: RunClaim, kind: LogKind) -> None:
        self._store, self._heartbeat, self._claim, self._kind = store, heartbeat, claim, kind
        self._name = claim.run_id if kind == "run" else claim.thread
        self.lock = threading.RLock()
        self.sections: dict[str, Section] = {}
        # Whether the content is still where an earlier release kept it.
        self.predates_store = False
        self._changes: list[_Change] = []
        self._unsaved = _Row(False, [])
        self._unconfirmed: list[_Unconfirmed] = []
        self._next_position, self._size, self._compact_above = 0, 0, SLACK_BYTES
        self._flushing = asyncio.Lock()
        self._lingering: asyncio.Task[None] | None = None
        self._closed = False

    async def load(self) -> None:
        rows = await self._heartbeat.retry(lambda _: self._store.alookup(repository.rows, self._name, self._kind))
        for position, data in rows:
            self._next_position, self._size, self.predates_store = position + 1, self._size + len(data), not data
            if data:
                row = self._decoded(data)
                if row.whole:
                    self.sections, self._changes = {}, []
                self._changes += row.changes
                for change in row.changes:
                    _apply(self.sections, change)
        # What was stored before the thread had a secret does not stay in clear.
        in_clear = self._claim.key is not None and any(data.startswith(_CLEAR) for _, data in rows)
        self._compact_above = -1 if in_clear else 2 * _size_of(self.sections) + SLACK_BYTES

    # Reading and changing

    def update(self, section: str, entries: Mapping[str, Sequence[bytes] | None]) -> None:
        """Sets these entries of the section, and deletes those that are None."""
        old = self.sections.get(section, {})
        edits: dict[str, tuple[int, list[bytes]] | None] = {}
        for name, items in entries.items():
            if items is None and name in old:
                edits[name] = None
            elif items is not None and items != old.get(name):
                kept = _shared_length(old.get(name, ()), items)
                edits[name] = kept, list(items[kept:])
        if edits:
            self._record((section, edits))

    def drop(self, section: str) -> None:
        self._record((section, None))

    def versions(self, section: str) -> Iterator[Section]:
        """Each content that the section has had since the log was last compacted, oldest first."""
        sections: dict[str, Section] = {}
        for change in self._changes:
            if change[0] == section:
                _apply(sections, change)
                yield dict(sections.get(section, {}))

    def compact_if_large(self) -> None:
        """Call it only when no earlier version is needed."""
        if self._size > self._compact_above:
            self._changes = [
                (name, {key: (0, items) for key, items in section.items()}) for name, section in self.sections.items()
            ]
            self._unsaved = _Row(True, list(self._changes))
            self._size, self._compact_above = 0, 2 * _size_of(self.sections) + SLACK_BYTES

    def _record(self, change: _Change) -> None:
        _apply(self.sections, change)
        self._changes.append(change)
        self._unsaved.changes.append(change)

    # Storing

    async def flush(self) -> None:
        """Stores every change so far. Raises `RunLost`, having stored nothing, if the run has changed hands."""
        async with self._flushing:
            for each in self._to_send():
                self._confirm(each, await self._send(each))

    def flush_blocking(self) -> None:
        """As `flush`, for a thread that has no event loop."""
        for each in self._to_send():
            with self._store.write() as tx:
                applied = self._write(tx, each)
            self._confirm(each, applied)

    async def flush_step(self) -> None:
        """Flushes if the store can outlast the process. In memory, the end of the claim is soon enough."""
        if self._store.kind != "memory":
            await self.flush()

    def flush_soon(self) -> None:
        """As `flush_step`, in the background. If that fails, the next flush tries again and raises."""
        if self._lingering is None and self._store.kind != "memory" and not self._closed:
            self._lingering = asyncio.create_task(self._flush_after_lingering())

    def close(self) -> None:
        """Whatever has not been stored by now never is."""
        self._closed = True
        if self._lingering is not None:
            self._lingering.cancel()

    async def _flush_after_lingering(self) -> None:
        await asyncio.sleep(LINGER_SECONDS)
        self._lingering = None
        with suppress(StoreError, RunLost):
            await self.flush()

    def _to_send(self) -> list[_Unconfirmed]:
        """The rows that may not be in the store. Each keeps its position and content, so it is safe to send twice."""
        with self.lock:
            if self._closed:
                raise self._lost()
            if self._unsaved.changes:
                unsaved, self._unsaved = self._unsaved, _Row(False, [])
                row = LogRow(self._name, self._kind, self._next_position, self._encoded(unsaved))
                self._unconfirmed.append(_Unconfirmed(row, unsaved.whole))
                self._next_position, self._size = self._next_position + 1, self._size + len(row.changes)
                self._claim.has_own_checkpoints |= self._kind == "run"
            return list(self._unconfirmed)

    async def _send(self, each: _Unconfirmed) -> bool:
        store = self._store
        return await self._heartbeat.retry(
            lambda _: store.awrite(self._write, each) if each.whole else store.commit(self._fenced(each.row))
        )

    def _write(self, tx: Transaction, each: _Unconfirmed) -> bool:
        if (applied := self._fenced(each.row).apply(tx)) and each.whole:
            repository.delete_before(tx, each.row)
        return applied

    def _fenced(self, row: LogRow) -> FencedWrite:
        return repository.appending(row, self._claim.run_id, self._claim.epoch, self._heartbeat.deadline())

    def _confirm(self, each: _Unconfirmed, applied: bool) -> None:
        if not applied:
            raise self._lost()
        with self.lock:
            self._unconfirmed = [other for other in self._unconfirmed if other is not each]

    def _lost(self) -> RunLost:
        run_id = self._claim.run_id
        return RunLost(f"this worker has lost its lease on run {run_id}, so it goes no further here", run_id)

    def _encoded(self, row: _Row) -> bytes:
        data, key = msgspec.msgpack.encode(row), self._claim.key
        return _CLEAR + data if key is None else _ENCRYPTED + key.encrypt(data)

    def _decoded(self, data: bytes) -> _Row:
        flag, data, key = data[:1], data[1:], self._claim.key
        if flag == _ENCRYPTED:
            if key is None:
                raise KeyUnavailable(f"the checkpoints of {self._name} are encrypted, and its thread has no key")
            data = key.decrypt(data)
        try:
            return _DECODER.decode(data)
        except msgspec.DecodeError:
            cause = f"a checkpoint of {self._name} cannot be read"
            raise StoreError(f"the store {self._store.name} is corrupt: {cause}; restore it from a backup") from None


class CheckpointLogs:
    """The logs of one claim on a run. Each is read from the store when it is first used."""

    def __init__(self, store: Store, heartbeat: Heartbeat, claim: RunClaim) -> None:
        self._store, self._heartbeat, self._claim = store, heartbeat, claim
        self._open: dict[LogKind, CheckpointLog] = {}

    async def open(self, kind: LogKind) -> CheckpointLog:
        if kind not in self._open:
            log = CheckpointLog(self._store, self._heartbeat, self._claim, kind)
            if kind != "run" or self._claim.resumed_from is not None:
                await log.load()
            self._open.setdefault(kind, log)
        return self._open[kind]

    async def flush_step(self) -> None:
        for log in list(self._open.values()):
            await log.flush_step()

    async def flush(self, *, run_ends: bool) -> None:
        """Stores what outlasts the claim."""
        for kind, log in list(self._open.items()):
            if not (run_ends and kind == "run"):
                await log.flush()

    def close(self) -> None:
        for log in self._open.values():
            log.close()


def _apply(sections: dict[str, Section], change: _Change) -> None:
    name, edits = change
    if edits is None:
        sections.pop(name, None)
        return
    section = sections.setdefault(name, {})
    for key, edit in edits.items():
        if edit is None:
            del section[key]
        else:
            # A new list, since earlier versions share the old one.
            section[key] = section[key][: edit[0]] + edit[1] if edit[0] else edit[1]


def _shared_length(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    if new[: len(old)] == old:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (was, now) in pairs if was != now), min(len(old), len(new)))


def _size_of(sections: Mapping[str, Section]) -> int:
    """About what they take in one row. An item has up to five bytes of framing."""
    entries = (entry for section in sections.values() for entry in section.items())
    return sum(len(name) + sum(map(len, items)) + 5 * len(items) for name, items in entries)

"""`--watch`: publishes on each save. A save that is refused leaves the last good generation serving."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.pipeline import CompileError
from cc2.compiler.rendering import diagnostic_json
from cc2.compiler.source import Source
from cc2.errors import Cc2Error, StoreError
from cc2.runtime.operations import PublishResult
from cc2.runtime.registry import REVISED_KINDS, Delta, Registry, Stale
from cc2.runtime.sources import UnreadableSource, read_sources
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import workers

_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True, kw_only=True)
class SaveResult:
    """What came of publishing one save. `missing` are the live agents and coalitions that a refused save lacks."""

    failed: bool
    message: str
    diagnostics: list[dict[str, Any]] = field(default_factory=list)
    missing: tuple[Delta, ...] = ()


@dataclass(frozen=True, slots=True)
class _CheckedAgainst:
    """What in the store can decide a publish. A refusal's own certificate is no part of it."""

    edition: int
    manifests: frozenset[str | None]


class FileWatcher:
    """Polls files and publishes them when they change, and again when the store that refused them changes.

    A save that was accepted is not published again, since that would undo another person's publish or rollback.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        registry: Registry,
        *,
        publish: Callable[[], Awaitable[PublishResult]],
        report: Callable[[SaveResult], None],
    ) -> None:
        self.paths = paths
        self.latest: SaveResult | None = None
        self._registry = registry
        self._publish = publish
        self._report = report
        self._tried: list[Source] | str | None = None
        self._refused_by: _CheckedAgainst | None = None

    async def watch(self, on_result: Callable[[], None]) -> None:
        """Publishes a text once two polls in a row have read it, since an editor may write a file in pieces."""
        previous = self._tried
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            current = await asyncio.to_thread(self._read)
            if current == previous and (current != self._tried or await self._refusal_is_outdated()):
                await self.publish()
                on_result()
            previous = current

    async def publish(self) -> None:
        self._tried, self._refused_by = await asyncio.to_thread(self._read), None
        try:
            store_before = await self._registry.store.alookup(self._checked_against)
            save = _save_of(await self._publish())
            self._refused_by = store_before if save.failed else None
        except Cc2Error as error:
            save = SaveResult(failed=True, message=str(error), diagnostics=_as_json(_diagnostics(error)))
            if isinstance(error, StoreError | Stale):
                self._tried = None
        if save != self.latest:
            self._report(save)
        self.latest = save

    async def _refusal_is_outdated(self) -> bool:
        if self._refused_by is not None:
            with contextlib.suppress(StoreError):
                return await self._registry.store.alookup(self._checked_against) != self._refused_by
        return False

    def _checked_against(self, tx: Transaction) -> _CheckedAgainst:
        return _CheckedAgainst(self._registry.edition(tx), frozenset(worker.manifest for worker in workers.live(tx)))

    def _read(self) -> list[Source] | str:
        try:
            return read_sources(self.paths)
        except UnreadableSource as error:
            return str(error)


def _save_of(result: PublishResult) -> SaveResult:
    if refusal := result.refusal:
        missing = tuple(
            each for each in result.candidate.deltas if each.action == "removed" and each.kind in REVISED_KINDS
        )
        return SaveResult(failed=True, message=str(refusal), diagnostics=_as_json(refusal.problems), missing=missing)
    label = result.generation_id
    headline = f"published {label}" if result.changed else f"no change: {label} still serves"
    return SaveResult(failed=False, message="\n".join([headline, *result.notes]))


def _diagnostics(error: Cc2Error) -> Sequence[Diagnostic]:
    match error:
        case CompileError():
            return error.compilation.diagnostics
        case UnreadableSource():
            return error.diagnostics
    return ()


def _as_json(diagnostics: Sequence[Diagnostic]) -> list[dict[str, Any]]:
    return [diagnostic_json(each) for each in diagnostics]

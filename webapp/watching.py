"""`--watch`: publishes on each save. A save that is refused leaves the last good generation serving."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cc2.compiler.pipeline import CompileError
from cc2.compiler.rendering import diagnostic_json
from cc2.compiler.source import Source
from cc2.errors import Cc2Error, StoreError
from cc2.runtime.registry import PublishRefused
from cc2.runtime.sources import UnreadableSource, read_sources

_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True, kw_only=True)
class SaveResult:
    """What came of publishing one save."""

    failed: bool
    message: str
    diagnostics: list[dict[str, Any]] = field(default_factory=list)


class FileWatcher:
    """Polls files and publishes them when they change.

    `publish` publishes the paths and says what came of it. `report` is told that, or why it failed.
    """

    def __init__(
        self, paths: Sequence[Path], *, publish: Callable[[], Awaitable[str]], report: Callable[[SaveResult], None]
    ) -> None:
        self.paths = paths
        self.latest: SaveResult | None = None
        self._publish = publish
        self._report = report
        self._tried: list[Source] | str | None = None

    async def watch(self, on_result: Callable[[], None]) -> None:
        """Publishes a text once two polls in a row have read it, since an editor may write a file in pieces."""
        previous = self._tried
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            current = await asyncio.to_thread(self._read)
            if current == previous != self._tried:
                await self.publish()
                on_result()
            previous = current

    async def publish(self) -> None:
        self._tried = await asyncio.to_thread(self._read)
        try:
            save = SaveResult(failed=False, message=await self._publish())
        except Cc2Error as error:
            save = SaveResult(failed=True, message=str(error), diagnostics=_diagnostics(error))
            if isinstance(error, StoreError):
                self._tried = None
        if save != self.latest:
            self._report(save)
        self.latest = save

    def _read(self) -> list[Source] | str:
        try:
            return read_sources(self.paths)
        except UnreadableSource as error:
            return str(error)


def _diagnostics(error: Cc2Error) -> list[dict[str, Any]]:
    match error:
        case CompileError():
            found = error.compilation.diagnostics
        case PublishRefused():
            found = error.problems
        case UnreadableSource():
            found = error.diagnostics
        case _:
            found = ()
    return [diagnostic_json(each) for each in found]

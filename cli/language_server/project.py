"""One program as an editor has it: the files on disk, with the open buffers laid over them."""

from pathlib import Path

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.pipeline import AnalysisCache, Compilation, analyze
from cc2.compiler.source import Source, plain_text
from cc2.runtime.sources import UnreadableSource, read_sources


class Project:
    """The files of one program, with their latest analysis."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.cache = AnalysisCache()
        self.buffers: dict[str, str] = {}
        self.compilation = Compilation((), None)
        self.unreadable: tuple[Diagnostic, ...] = ()
        self._saved: dict[str, str] = {}

    def read_disk(self) -> None:
        try:
            self._saved = {source.path: source.text for source in read_sources(self.root)}
            self.unreadable = ()
        except UnreadableSource as error:
            # A new file that is not saved yet is no fault.
            self.unreadable = tuple(found for found in error.diagnostics if found.span and found.span.line)
            self._saved = {path: text for path, text in self._saved.items() if Path(path).exists()}

    def analyze(self) -> Compilation:
        texts = self._saved | self.buffers
        self.compilation = analyze([Source(path, text) for path, text in texts.items()], cache=self.cache)
        return self.compilation

    def lines(self, path: str) -> list[str]:
        return plain_text(self.buffers.get(path, self._saved.get(path, ""))).split("\n")

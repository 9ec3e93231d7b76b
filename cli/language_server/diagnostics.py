"""Keeps an editor's diagnostics up to date: source errors at once, proofs when typing stops."""

import asyncio
from collections.abc import Iterable
from functools import cache

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.pipeline import Compilation, with_proofs
from cc2.compiler.prover import ProofLimits
from cc2.compiler.source import Span

from .positions import location_of, uri_of
from .project import Project

QUIET_SECONDS = 0.4
EDITOR_LIMITS = ProofLimits(max_seconds=10)

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class DiagnosticsPublisher:
    """Checks a project after each edit and sends its diagnostics to the editor."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._shown: dict[Project, dict[str, list[Diagnostic]]] = {}
        self._proving = asyncio.Lock()

    async def refresh(self, project: Project, edited: str | None, *, typing: bool = False) -> None:
        compilation = project.analyze()
        if typing or compilation.program is None:
            self._publish(project, compilation, edited)
            edited = None
            await asyncio.sleep(QUIET_SECONDS)
        async with self._proving:
            if project.compilation is compilation and compilation.program is not None:
                proved = await asyncio.to_thread(with_proofs, compilation, limits=EDITOR_LIMITS)
                if project.compilation is compilation:
                    self._publish(project, proved, edited)

    def _publish(self, project: Project, compilation: Compilation, edited: str | None) -> None:
        """Sends the edited file's diagnostics, and those of any other file if they changed."""
        before = self._shown.get(project, {})
        after = self._shown[project] = _by_file((*project.unreadable, *compilation.diagnostics))
        lines, codec = cache(project.lines), self._server.workspace.position_codec

        def locate(span: Span) -> types.Location:
            return location_of(span, lines(span.file), codec)

        for path in dict.fromkeys(filter(None, (edited, *before, *after))):
            if path == edited or before.get(path) != after.get(path):
                diagnostics = [
                    types.Diagnostic(
                        range=locate(found.span).range,
                        message="\n".join(filter(None, (found.message, *found.notes, found.hint))),
                        severity=_SEVERITIES[found.severity],
                        code=found.code,
                        source="cc2",
                        related_information=[
                            types.DiagnosticRelatedInformation(locate(other.span), other.label)
                            for other in found.related
                        ],
                    )
                    for found in after.get(path, ())
                    if found.span
                ]
                self._server.text_document_publish_diagnostics(
                    types.PublishDiagnosticsParams(uri_of(path), diagnostics)
                )


def _by_file(diagnostics: Iterable[Diagnostic]) -> dict[str, list[Diagnostic]]:
    grouped: dict[str, list[Diagnostic]] = {}
    for found in diagnostics:
        if found.span:
            grouped.setdefault(found.span.file, []).append(found)
    return grouped

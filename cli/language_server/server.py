"""The requests that the language server answers."""

from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cc2.compiler.editing import completions, format_source, hover_text
from cc2.compiler.pipeline import CompileError
from cc2.compiler.source import Source, Span

from .diagnostics import DiagnosticsPublisher
from .positions import location_of, path_of, span_at
from .project import Project

_Kind = types.CompletionItemKind
_KINDS = {"keyword": _Kind.Keyword, "option": _Kind.Property, "function": _Kind.Function, "value": _Kind.Value}

_AtCursor = types.HoverParams | types.DefinitionParams | types.CompletionParams


class Cc2Server(LanguageServer):
    """The language server's state.

    Each workspace folder is one program, unless the client's `programs` option lists others.
    """

    def __init__(self) -> None:
        super().__init__("cc2", version("cc2"), types.TextDocumentSyncKind.Full)
        self.publisher = DiagnosticsPublisher(self)
        self.program_roots: list[Path] = []
        self.projects: dict[Path, Project] = {}

    def project_of(self, path: str) -> Project:
        """A file that is under no root is a program by itself."""
        roots = (root for root in self.program_roots if Path(path).is_relative_to(root))
        root = max(roots, key=lambda root: len(root.parts), default=Path(path))
        if root not in self.projects:
            self.projects[root] = Project(root)
        return self.projects[root]

    def cursor(self, params: _AtCursor) -> tuple[Project, Span | None]:
        path = path_of(params.text_document.uri)
        project = self.project_of(path)
        if path not in project.cache.files:
            return project, None
        return project, span_at(path, params.position, project.lines(path), self.workspace.position_codec)


def make_server() -> Cc2Server:
    server = Cc2Server()
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_changed_on_disk)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[":", "&"]))(_complete)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_format)
    return server


def _initialize(ls: Cc2Server, params: types.InitializeParams) -> None:
    uris = [folder.uri for folder in params.workspace_folders or ()] or filter(None, [params.root_uri])
    folders = [Path(path_of(uri)) for uri in uris]
    options = params.initialization_options
    listed = options.get("programs") if isinstance(options, dict) else None
    ls.program_roots = [folder / str(name) for folder in folders for name in listed or ["."]]


async def _opened(ls: Cc2Server, params: types.DidOpenTextDocumentParams) -> None:
    path = path_of(params.text_document.uri)
    project = ls.project_of(path)
    project.buffers[path] = params.text_document.text
    project.read_disk()
    await ls.publisher.refresh(project, path)


async def _changed(ls: Cc2Server, params: types.DidChangeTextDocumentParams) -> None:
    path = path_of(params.text_document.uri)
    project = ls.project_of(path)
    project.buffers[path] = ls.workspace.get_text_document(params.text_document.uri).source
    await ls.publisher.refresh(project, path, typing=True)


async def _saved(ls: Cc2Server, params: types.DidSaveTextDocumentParams) -> None:
    path = path_of(params.text_document.uri)
    project = ls.project_of(path)
    project.read_disk()
    await ls.publisher.refresh(project, path)


async def _closed(ls: Cc2Server, params: types.DidCloseTextDocumentParams) -> None:
    path = path_of(params.text_document.uri)
    project = ls.project_of(path)
    project.buffers.pop(path, None)
    project.read_disk()
    await ls.publisher.refresh(project, path)


async def _changed_on_disk(ls: Cc2Server, params: types.DidChangeWatchedFilesParams) -> None:
    for project in {ls.project_of(path_of(change.uri)) for change in params.changes}:
        project.read_disk()
        await ls.publisher.refresh(project, None)


def _hover(ls: Cc2Server, params: types.HoverParams) -> types.Hover | None:
    project, place = ls.cursor(params)
    text = place and hover_text(project.cache, project.compilation.program, place)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text)) if text else None


def _definition(ls: Cc2Server, params: types.DefinitionParams) -> types.Location | None:
    project, place = ls.cursor(params)
    span = place and project.cache.definition_at(place.file, place.line, place.column)
    return location_of(span, project.lines(span.file), ls.workspace.position_codec) if span else None


def _complete(ls: Cc2Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    project, place = ls.cursor(params)
    if place is None:
        return []
    typed, suggestions = completions(project.cache, place)
    word = Span(place.file, place.line, place.column - typed, place.line, place.column)
    replaced = location_of(word, project.lines(place.file), ls.workspace.position_codec).range
    return [
        types.CompletionItem(
            label=text,
            kind=_KINDS.get(kind, _Kind.Reference),
            detail=detail or kind,
            text_edit=types.TextEdit(replaced, text),
        )
        for text, kind, detail in suggestions
    ]


def _format(ls: Cc2Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    path = path_of(params.text_document.uri)
    lines = ls.project_of(path).lines(path)
    text = "\n".join(lines)
    try:
        formatted = format_source(Source(path, text))
    except CompileError:
        return None
    whole = location_of(Span(path, 1, 1, len(lines), len(lines[-1]) + 1), lines, ls.workspace.position_codec)
    return [] if formatted == text else [types.TextEdit(whole.range, formatted)]

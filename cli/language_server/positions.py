"""Converts between the compiler's spans and LSP positions, which count from 0 and usually in UTF-16."""

from collections.abc import Sequence
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from cc2.compiler.source import Span


def path_of(uri: str) -> str:
    """The path of a document. A buffer that has never been saved goes by its URI."""
    return to_fs_path(uri) or uri


def uri_of(path: str) -> str:
    return Path(path).as_uri() if Path(path).is_absolute() else path


def location_of(span: Span, lines: Sequence[str], codec: PositionCodec) -> types.Location:
    def position(line: int, column: int) -> types.Position:
        return codec.position_to_client_units(lines, types.Position(max(line - 1, 0), max(column - 1, 0)))

    start = position(span.line, span.column)
    end = position(span.end_line, span.end_column) if span.end_line else start
    return types.Location(uri_of(span.file), types.Range(start, end))


def span_at(path: str, position: types.Position, lines: Sequence[str], codec: PositionCodec) -> Span:
    found = codec.position_from_client_units(lines, position)
    return Span(path, found.line + 1, found.character + 1)

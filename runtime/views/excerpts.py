"""Ranges of lines from the source files that the store keeps."""

from collections.abc import Mapping
from dataclasses import dataclass

from cc2.compiler.source import Span, plain_text
from cc2.errors import NotFound

from ..store import Transaction
from ..store.repositories import blobs

_CONTEXT = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Excerpt:
    """Some lines of a source file. `digest` names the whole file as it was then, and `lit` the line that is cited."""

    path: str
    digest: str
    first_line: int
    lines: list[str]
    lit: int | None = None


def declaration(tx: Transaction, span: Span | None, sources: Mapping[str, str]) -> Excerpt | None:
    """The lines of a declaration, or None for one that was made in Python."""
    if span is None or span.file not in sources:
        return None
    return line_range(tx, span.file, sources[span.file], span.line, max(span.line, span.end_line))


def around(tx: Transaction, path: str | None, line: int | None, sources: Mapping[str, str]) -> Excerpt | None:
    if path is None or line is None or path not in sources:
        return None
    return line_range(tx, path, sources[path], max(1, line - _CONTEXT), line + _CONTEXT, lit=line)


def line_range(tx: Transaction, path: str, digest: str, first: int, last: int, *, lit: int | None = None) -> Excerpt:
    text = blobs.get(tx, digest)
    if text is None:
        raise NotFound(f"the store has no source with the digest {digest}")
    return excerpt_of(text, path, digest, first, last, lit=lit)


def excerpt_of(text: str, path: str, digest: str, first: int, last: int, *, lit: int | None = None) -> Excerpt:
    lines = plain_text(text).removesuffix("\n").split("\n", last)[first - 1 : last]
    return Excerpt(path=path, digest=digest, first_line=first, lines=lines, lit=lit)

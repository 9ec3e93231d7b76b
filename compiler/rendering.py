"""Renders diagnostics for a terminal, as JSON, and as GitHub annotations."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from .diagnostics import Diagnostic
from .escapes import spelt_out
from .source import Source, Span, plain_text

_STYLES = {"error": "1;31", "warning": "1;33", "good": "32", "frame": "34", "strong": "1", "faint": "2"}
_TAB = "    "
# How much of a long line is shown before the fault, and in all.
_LEAD, _WIDTH = 100, 160


def inert(text: str) -> str:
    """The text on one line, with nothing in it that a terminal would act on or hide."""
    return spelt_out(text.replace("\t", _TAB))


def styled(text: str, style: str, *, color: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if color else text


def render_diagnostics(diagnostics: Iterable[Diagnostic], sources: Sequence[Source], *, color: bool = False) -> str:
    """Each diagnostic with its source line underlined, and a blank line between them."""
    texts = {source.path: source.text for source in sources}

    @cache
    def lines_of(path: str) -> list[str]:
        return plain_text(texts[path]).split("\n") if path in texts else []

    def excerpt(span: Span, style: str, label: str = "") -> Iterator[str]:
        yield f"  {styled('-->', 'frame', color=color)} {inert(place(span))}"
        if 0 < span.line <= len(lines_of(span.file)):
            shown, indent, width = _underlined(lines_of(span.file)[span.line - 1], span)
            number = f"{span.line:>4}"
            yield f"{styled(f'{number} |', 'frame', color=color)} {shown}".rstrip()
            marks = styled(f"{('-' if label else '^') * width} {inert(label)}".rstrip(), style, color=color)
            yield f"{styled(' ' * len(number) + ' |', 'frame', color=color)} {' ' * indent}{marks}"

    def render(found: Diagnostic) -> Iterator[str]:
        message = styled(inert(found.message), "strong", color=color)
        yield f"{styled(found.severity, found.severity, color=color)}: {message}"
        if found.span:
            # The source line of a secret would put it in a log.
            yield from list(excerpt(found.span, found.severity))[: 1 if found.code == "literal_secret" else None]
        for related in found.related:
            yield from excerpt(related.span, "frame", related.label)
        yield from (f"  {inert(note)}" for note in found.notes)
        if found.hint:
            yield f"  {styled('hint', 'good', color=color)}: {inert(found.hint)}"

    return "\n\n".join("\n".join(render(found)) for found in diagnostics)


def place(span: Span) -> str:
    """A span as text. A span at line 0 stands for a whole file."""
    return f"{span.file}:{span.line}:{span.column}" if span.line else span.file


def diagnostic_json(found: Diagnostic) -> dict[str, Any]:
    return {
        "severity": found.severity,
        "code": found.code,
        "message": found.message,
        **_span_json(found.span),
        "hint": found.hint,
        "notes": list(found.notes),
        "related": [{"label": related.label, **_span_json(related.span)} for related in found.related],
    }


def github_annotation(found: Diagnostic) -> str:
    """A workflow command, which GitHub shows beside the line in a pull request."""
    where = _span_json(found.span)
    properties = {"file": where["file"], "line": where["line"], "endLine": where["end_line"]}
    if where["end_line"] in (None, where["line"]):
        properties |= {"col": where["column"], "endColumn": where["end_column"]}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (*properties.items(), ("title", f"cc2 {found.code}"))
        if value
    )
    lines = [found.message, *found.notes, *([f"hint: {found.hint}"] if found.hint else [])]
    return f"::{found.severity} {listed}::{'%0A'.join(map(_escaped, lines))}"


def _escaped(text: str) -> str:
    return inert(text).replace("%", "%25")


def _span_json(span: Span | None) -> dict[str, Any]:
    return {key: getattr(span, key, None) or None for key in ("file", "line", "column", "end_line", "end_column")}


def _underlined(line: str, span: Span) -> tuple[str, int, int]:
    """The line as it is shown, and the indent and width of the marks under it."""
    start = span.column - 1
    end = span.end_column - 1 if span.end_line == span.line else len(line.rstrip())
    first = start - _LEAD // 2 if start > _LEAD else 0
    last = first + _WIDTH
    before = ("…" if first else "") + inert(line[first:start])
    marked, after = inert(line[start : min(end, last)]), inert(line[max(start, end) : last])
    return before + marked + after + ("…" if len(line) > last else ""), _width(before), max(1, _width(marked))


def _width(text: str) -> int:
    """The width of the text in terminal cells."""
    visible = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)

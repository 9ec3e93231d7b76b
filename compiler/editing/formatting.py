"""The formatter. It rewrites only the gaps between tokens, so it cannot lose a comment or change a meaning.

Where a long statement breaks is left to its author.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ..pipeline import Compilation, CompileError
from ..source import Source
from ..syntax import SyntaxFile, parse, tokens

_INDENT = 2
_OPENERS = frozenset(("OPEN_CALL", "OPEN_ROUND", "OPEN_SQUARE", "OPEN_MAP"))
_CLOSERS = frozenset(("CLOSE_ROUND", "CLOSE_SQUARE", "CLOSE_CURLY"))
_HUGS_PREVIOUS = _CLOSERS | {"_COMMA", "FIELD"}
_ENDS_VALUE = _CLOSERS | {"ATOM", "STRING", "NUMBER", "CONSTANT", "CAPTURE", "NAME", "FIELD"}
_ENDS_STATEMENT = _ENDS_VALUE | {"END"}


class _SpacedToken(NamedTuple):
    """A token with what stands before it. `lines` holds the comment, or "", of each line of that gap."""

    kind: str
    text: str
    lines: list[str]
    after_break: bool


@dataclass
class _OpenBracket:
    """An open block or bracket: the indent of its closer, and of a statement or item inside it."""

    is_block: bool
    outer: int
    inner: int


def format_source(source: Source) -> str:
    file = parse(source)
    if file.diagnostics:
        raise CompileError(Compilation((source,), None, file.diagnostics))
    layout = _Writer()
    for previous, word in pairwise([_SpacedToken("START", "", [""], False), *_spaced_tokens(file)]):
        layout.add(previous, word)
    text = "".join(layout.parts).strip("\n")
    return text and text + "\n"


def _spaced_tokens(file: SyntaxFile) -> list[_SpacedToken]:
    words: list[_SpacedToken] = []
    position, after_break = 0, False

    def add(kind: str, text: str, start: int) -> None:
        gap = file.text[position:start].split("\n")
        lines = ["".join(line.partition("#")[1:]).rstrip() for line in gap]
        if kind in _CLOSERS and len(lines) == 1 and words[-1].kind == "_COMMA":
            lines = words.pop().lines
        words.append(_SpacedToken(kind, text, lines, after_break))

    for token in tokens(file):
        if token.type == "_BREAK":
            after_break = True
        else:
            text = " ".join(token.split()) if token.type == "COMPARISON" else str(token)
            add(token.type, text, token.start_pos or 0)
            position, after_break = token.end_pos or 0, False
    add("EOF", "", len(file.text))
    words[-1].lines.append("")
    return words


class _Writer:
    """Writes tokens one at a time, choosing the spaces and indentation before each."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._nests = [_OpenBracket(is_block=True, outer=0, inner=0)]
        self._indent = 0
        # What the last token was. A name that begins a statement is a keyword, and no value.
        self._after_value = self._after_sign = False

    def add(self, previous: _SpacedToken, word: _SpacedToken) -> None:
        nest = self._nests[-1]
        closes = word.kind in _CLOSERS or word.kind in ("END", "EOF")
        opened = previous.kind in _OPENERS or previous.kind in ("DO", "START")
        begins = nest.is_block and (opened or closes or (word.after_break and previous.kind in _ENDS_STATEMENT))
        if begins or len(word.lines) > 1:
            inner = nest.inner + (_INDENT if nest.is_block and not begins else 0)
            lines = word.lines if len(word.lines) > 1 else ["", ""]
            if previous.kind == "START":
                lines = ["", *word.lines]
            elif previous.kind == "END" and len(self._nests) == 1:
                lines = [lines[0], "", *lines[1:]]
            self._break_lines(lines, inner, after_opener=opened, before_closer=closes)
            self._indent = nest.outer if closes else inner
            self.parts.append(" " * self._indent)
        elif not opened and not self._hugs(word):
            self.parts.append(" ")
        self.parts.append(word.text)
        self._after_sign = word.kind == "MINUS" and not self._after_value
        self._after_value = word.kind in _ENDS_VALUE and not (begins and word.kind == "NAME")
        if word.kind == "DO":
            self._nests.append(_OpenBracket(is_block=True, outer=nest.inner, inner=nest.inner + _INDENT))
        elif word.kind in _OPENERS:
            self._nests.append(_OpenBracket(is_block=False, outer=self._indent, inner=self._indent + _INDENT))
        elif closes:
            self._nests.pop()

    def _hugs(self, word: _SpacedToken) -> bool:
        """Whether no space comes before the token. `--` would be another token, so two signs stay apart."""
        indexes = word.kind == "OPEN_SQUARE" and self._after_value
        return word.kind in _HUGS_PREVIOUS or indexes or (self._after_sign and word.kind != "MINUS")

    def _break_lines(self, lines: list[str], indent: int, *, after_opener: bool, before_closer: bool) -> None:
        """Ends the current line and writes the comments below it, with at most one blank line in a row."""
        trailing, *between, _ = lines
        self.parts.append(f" {trailing}\n" if trailing else "\n")
        kept: list[str] = []
        for line in between:
            if line or (kept[-1] if kept else not after_opener):
                kept.append(line)
        if before_closer and kept and not kept[-1]:
            kept.pop()
        self.parts += [f"{' ' * indent}{line}\n" if line else "\n" for line in kept]

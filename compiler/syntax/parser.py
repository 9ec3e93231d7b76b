"""Parses one file. After a syntax error it resumes at the next declaration."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from unicodedata import normalize

from lark import Lark, TextSlice, Token, UnexpectedCharacters, UnexpectedToken

from ..diagnostics import Diagnostic
from ..limits import MAX_NESTING, MAX_SYNTAX_ERRORS
from ..source import Source, plain_text
from . import errors
from .builder import TreeBuilder
from .errors import ParseError
from .generators import with_arrows_resolved
from .misplaced import Belongs, MisplacedStatements
from .tree import Node, SyntaxFile, TextRange

GRAMMAR = Path(__file__).parents[2] / "grammars" / "cc2.lark"

_OPENERS = frozenset(("DO", "NOT", "OPEN_CALL", "OPEN_ROUND", "OPEN_SQUARE", "OPEN_MAP"))
_DECLARATION = re.compile(r"^(?:fact|rule|pipeline|scope|agent|defmodule|environment|coalition|test)[ \t(]", re.M)
_WORD = re.compile(r'"([^"\n]*)"|([^\s:,()\[\]&/"]+)')


def parse(source: Source, *, belongs: Belongs | None = None) -> SyntaxFile:
    """The file's statements and syntax errors. It stops early once too many statements fail `belongs`."""
    file = SyntaxFile(source.path, plain_text(source.text))
    statements: list[Node] = []
    diagnostics: list[Diagnostic] = []
    unread: list[str] = []
    start, misplaced = 0, MisplacedStatements(belongs)
    while failure := _parse_from(file.text, start, statements, misplaced):
        span = file.span(TextRange(failure.start, failure.end))
        diagnostics.append(Diagnostic("error", failure.code, failure.message, span, failure.hint))
        following = _DECLARATION.search(file.text, max(failure.end, start + 1))
        goes_on = len(diagnostics) < MAX_SYNTAX_ERRORS and not misplaced.too_many
        resume = following.start() if following and goes_on else len(file.text)
        unread.append(file.text[max(start, statements[-1].end if statements else 0) : resume])
        start = resume
    words = words_in("\n".join(unread))
    return replace(file, statements=tuple(statements), diagnostics=tuple(diagnostics), unread_words=words)


def tokens(file: SyntaxFile) -> list[Token]:
    """The tokens of a file that has no syntax error. Comments and blanks are in the gaps between them."""
    return list(with_arrows_resolved(_lark().lex(file.text)))


def words_in(text: str) -> frozenset[str]:
    return frozenset(found[1] or found[2] or "" for found in _WORD.finditer(normalize("NFC", text)))


@cache
def _lark() -> Lark:
    # Lark's cache is a pickle, so it is kept with the bytecode and not in a folder that others can write to.
    tables = Path(cache_from_source(__file__)).with_suffix(".lark")
    with suppress(OSError):
        tables.parent.mkdir(exist_ok=True)
    builder: Any = TreeBuilder()
    return Lark(GRAMMAR.read_text("utf-8"), parser="lalr", lexer="basic", transformer=builder, cache=str(tables))


def _parse_from(text: str, start: int, statements: list[Node], misplaced: MisplacedStatements) -> ParseError | None:
    """Adds to `statements` those from `start` up to the end of the text, or up to the first error."""
    session: Any = _lark().parse_interactive(TextSlice(text, start, len(text)))
    state = session.parser_state
    stack, feed = state.value_stack, state.feed_token
    previous = None
    try:
        lexed = session.lexer_thread.lex(state)
        for token in with_arrows_resolved(lexed) if "<-" in text else lexed:
            feed(token)
            if len(stack) > MAX_NESTING and token.type in _OPENERS:
                _refuse_deep_nesting(token, stack)
            if token.type != "_BREAK":
                previous = token
            else:
                misplaced.count(stack)
        statements += feed(Token("$END", "", len(text), end_pos=len(text)), True)
    except ParseError as found:
        failure = found
    except UnexpectedCharacters as error:
        failure = errors.unexpected_text(text, error.pos_in_stream or 0, previous)
    except UnexpectedToken as error:
        if error.token.type == "$END" and _lacks_only_ends(error, stack):
            failure = errors.missing_end(text, _lark().lex(TextSlice(text, start, len(text))))
        else:
            failure = errors.unexpected_token(text, error.token, previous, stack)
    else:
        return None
    statements += _finished_statements(stack)
    return failure


def _kinds(stack: list[Any]) -> list[str]:
    return [entry.type for entry in stack if isinstance(entry, Token)]


def _refuse_deep_nesting(token: Any, stack: list[Any]) -> None:
    if sum(kind in _OPENERS for kind in _kinds(stack)) > MAX_NESTING:
        message = f"this is nested more than {MAX_NESTING} deep, which is the limit"
        raise ParseError(message, token.start_pos, token.end_pos, "write it flatter", code="limit")


def _lacks_only_ends(error: UnexpectedToken, stack: list[Any]) -> bool:
    return "END" in error.expected and _OPENERS.intersection(_kinds(stack)) - {"NOT"} == {"DO"}


def _finished_statements(stack: list[Any]) -> list[Node]:
    """The complete statements at the bottom of the parser's stack, below which there can only be a line break."""
    bottom = next((entry for entry in stack[:2] if not (isinstance(entry, Token) and entry.type == "_BREAK")), None)
    return bottom if isinstance(bottom, list) else []

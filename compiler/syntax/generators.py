"""Tells the `<-` of a generator from a `<` that is followed by a minus sign."""

from collections.abc import Iterable, Iterator
from typing import Any

from lark import Token

_TAKE_GENERATORS = frozenset(("for(", "all(", "any(", "count("))
_OPENERS = frozenset(("OPEN_CALL", "OPEN_ROUND", "OPEN_SQUARE", "OPEN_MAP"))


def with_arrows_resolved(tokens: Iterable[Any]) -> Iterator[Token]:
    """Splits each `<-` in two, unless it follows a bare name that begins an argument of a function with generators."""
    brackets: list[str] = []
    before_last = last = ""
    for token in tokens:
        if token.type in _OPENERS:
            brackets.append(token.value)
        elif token.type.startswith("CLOSE_"):
            del brackets[-1:]
        begins_argument = last == "NAME" and before_last in ("OPEN_CALL", "_COMMA")
        if token.type != "BIND" or (begins_argument and _TAKE_GENERATORS.intersection(brackets[-1:])):
            yield token
        else:
            for offset, kind in enumerate(("COMPARISON", "MINUS")):
                start = token.start_pos + offset
                yield Token(kind, token[offset], start, token.line, token.column + offset, end_pos=start + 1)
        if token.type != "_BREAK":
            before_last, last = last, token.type

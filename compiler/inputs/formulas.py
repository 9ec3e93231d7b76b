"""Parses the conditions and pipelines in the strings of coalition JSON: `NEVER (a AND NOT b)`, `a & b |> c`."""

import re
from collections.abc import Sequence

from ..limits import MAX_NESTING
from ..syntax import Node, ParseError, TextRange, tree
from .building import call, joined, named, negated
from .fields import JsonField

_TOKEN = re.compile(r"(\w[^\s()&|!,=<>:]*)(?:\(\))?|\|>|&&|\|\||\S")
_ENTRENCH = re.compile(r"\s*entrench\s*:", re.IGNORECASE)
_TEMPORAL = ("never", "eventually", "always", "at_start")
_LOGIC, _COMPOSITION = ("or", "and"), ("|>", "&")
_HINTS = {
    _LOGIC: "join facts and rules with AND, OR, NOT, NEVER, EVENTUALLY, ALWAYS, AT_START and brackets",
    _COMPOSITION: "join capabilities with `&`, `|>` and brackets",
}


def condition(field: JsonField) -> Node:
    return _read(field, _LOGIC, 0)


def floor(field: JsonField) -> Node:
    prefix = _ENTRENCH.match(str(field.value))
    return call("entrench", field.node, _read(field, _LOGIC, prefix.end() if prefix else 0))


def pipeline(field: JsonField) -> Node:
    return _read(field, _COMPOSITION, 0)


def _read(field: JsonField, operators: tuple[str, str], start: int) -> Node:
    if text := field.text():
        try:
            return _Parser(field, text, start, operators).whole()
        except ParseError as mistake:
            field.error(mistake.message, mistake.hint, TextRange(mistake.start, mistake.end))
    return field.node


class _Parser:
    """A recursive-descent parser of one such string."""

    def __init__(self, field: JsonField, text: str, start: int, operators: tuple[str, str]) -> None:
        self._operators, self._string = operators, field.node
        # Escapes shift the text, and then every part is placed at the whole string.
        self._exact = field.file.text[field.node.start + 1 : field.node.end - 1] == text
        self._tokens = _TOKEN.finditer(text, start)
        self._token = next(self._tokens, None)

    def whole(self) -> Node:
        node = self._run(self._operators, 0)
        if self._token:
            raise self._unexpected()
        return node

    def _run(self, operators: Sequence[str], depth: int) -> Node:
        if not operators:
            return self._operand(depth)
        operands = [self._run(operators[1:], depth)]
        while self._word() == operators[0]:
            operator = self._advance()
            operands.append(self._run(operators[1:], depth))
            if _is_temporal(operands[-2], -1) and not _is_temporal(operands[-1], 0):
                hint = "add brackets, as in `NEVER (a AND b)` or `(NEVER a) AND b`"
                raise ParseError("can be read in two ways", operator.start, operator.end, hint)
        return joined(operators[0], operands)

    def _operand(self, depth: int) -> Node:
        token, word, logic = self._token, self._word(), self._operators == _LOGIC
        if token is None or word in self._operators or not (token[1] or word == "("):
            raise self._unexpected()
        place = self._advance()
        if depth >= MAX_NESTING:
            raise ParseError(f"is nested more than {MAX_NESTING} deep", place.start, place.end, "write it flatter")
        if word == "(":
            inner = self._run(self._operators, depth + 1)
            if self._word() != ")":
                raise self._unexpected()
            return tree.GroupNode(inner, place.start, self._advance().end)
        # A fact or a rule may be named `at_start`, and then no operand follows.
        is_name = word == "at_start" and self._word() in ("", ")", *_LOGIC)
        if logic and word in ("not", *_TEMPORAL) and not is_name:
            operand = self._operand(depth + 1)
            return negated(operand) if word == "not" else call(word, TextRange(place.start, operand.end), operand)
        if logic and word in ("true", "false"):
            return tree.LiteralNode(word == "true", *place)
        return tree.NameNode(word, *place) if not logic and token[0] in ("id", "none") else named(token[1], place)

    def _word(self) -> str:
        return self._token[0].lower() if self._token else ""

    def _place(self) -> TextRange:
        if not (self._exact and self._token):
            return TextRange(self._string.start, self._string.end)
        return TextRange(*(self._string.start + 1 + offset for offset in self._token.span()))

    def _advance(self) -> TextRange:
        place, self._token = self._place(), next(self._tokens, None)
        return place

    def _unexpected(self) -> ParseError:
        fault = f"has an unexpected `{self._token[0][:40]}`" if self._token else "ends too soon"
        return ParseError(fault, *self._place(), _HINTS[self._operators])


def _is_temporal(node: Node, side: int) -> bool:
    """Whether the first (0) or the last (-1) operand is under a temporal word, with no brackets round that."""
    while isinstance(node, tree.OperatorNode):
        node = node.operands[side]
    return isinstance(node, tree.CallNode) and node.name in _TEMPORAL

"""Parses JSON with comments and trailing commas to syntax nodes. Python's own parser keeps no positions."""

import json
import re
from unicodedata import normalize

from ..limits import MAX_NESTING
from ..syntax import ListNode, LiteralNode, MapNode, Node, Pair, ParseError, literals, stray_character

_BLANK = re.compile(r"(?:\s|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_CONSTANT = re.compile(r"(?:true|false|null)\b")
_ADVICE = {
    '"': 'close the string with `"` on the same line',
    "'": 'write strings in double quotes: `"text"`',
    "/": "close the comment with `*/`, or begin it with `//`",
    "#": "begin a comment with `//`",
}


def read_json(text: str) -> Node:
    reader = _Reader(text)
    try:
        document = reader.value()
        if reader.peek():
            raise reader.expected("the end of the file", "a file holds one JSON object; remove what follows it")
    except ParseError as mistake:
        where = f" in `{field_name(reader.path)}`" if reader.path else ""
        code = "limit" if mistake.code == "limit" else "malformed_json"
        message = f"malformed JSON{where}: {mistake.message}"
        raise ParseError(message, mistake.start, mistake.end, mistake.hint, code=code) from None
    return document


def field_name(path: list[str | int] | tuple[str | int, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in path).removeprefix(".")


class _Reader:
    """A recursive-descent parser of JSON."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self.path: list[str | int] = []

    def peek(self) -> str:
        self._take(_BLANK)
        return self._text[self._at : self._at + 1]

    def expected(self, what: str, hint: str) -> ParseError:
        found = self.peek()
        if not found:
            end = len(self._text.rstrip())
            return ParseError(f"the file ends where {what} should be", end, end, hint)
        if not found.isascii() and not found.isalpha():
            return stray_character(found, self._at)
        return ParseError(
            f"expected {what}", self._at, self._at + 1, hint if what[0] == "`" else _ADVICE.get(found, hint)
        )

    def value(self) -> Node:
        opening, start = self.peek(), self._at
        if len(self.path) > MAX_NESTING:
            raise ParseError(
                f"this is nested more than {MAX_NESTING} deep", start, start + 1, "flatten it", code="limit"
            )
        if opening == "{":
            return self._object()
        if opening == "[":
            return self._array()
        if digits := self._take(_NUMBER):
            return LiteralNode(literals.number(digits, start), start, self._at)
        if word := self._take(_CONSTANT):
            return LiteralNode(json.loads(word), start, self._at)
        return self._string("a value", "write a string, a number, `true`, `false`, `null`, a list or an object")

    def _object(self) -> MapNode:
        start, pairs = self._at, dict[str, Pair]()
        self._at += 1
        while self.peek() != "}":
            key = self._string("a field's name", "write it in double quotes, or close the object with `}`")
            self.path.append(name := str(key.value))
            if name in pairs:
                raise ParseError("this field is given twice", key.start, key.end, "merge the two, or remove one")
            if self.peek() != ":":
                raise self.expected("`:`", 'write `"name": value`')
            self._at += 1
            value = self.value()
            pairs[name] = Pair(key, value, key.start, value.end)
            self._end_item("}")
        self._at += 1
        return MapNode(tuple(pairs.values()), start, self._at)

    def _array(self) -> ListNode:
        start, items = self._at, list[Node]()
        self._at += 1
        while self.peek() != "]":
            self.path.append(len(items))
            items.append(self.value())
            self._end_item("]")
        self._at += 1
        return ListNode(tuple(items), (), start, self._at)

    def _end_item(self, closer: str) -> None:
        if self.peek() not in (",", closer):
            raise self.expected(f"`,` or `{closer}`", f"add the missing comma or `{closer}`")
        self._at += self.peek() == ","
        self.path.pop()

    def _string(self, what: str, hint: str) -> LiteralNode:
        start = self._at
        if not (written := self._take(_STRING)):
            raise self.expected(what, hint)
        try:
            text = json.loads(written, strict=False)
            text.encode()
        except ValueError:
            raise ParseError("this string has a bad escape", start, self._at, "write `\\\\` for a backslash") from None
        return LiteralNode(normalize("NFC", text), start, self._at)

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

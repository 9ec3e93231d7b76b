"""Reads a JSON document strictly, with errors that name their line or field."""

from __future__ import annotations

import difflib
import json
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn

MAX_DEPTH = 100
_REMARKS = ("$schema", "comment", "description", "label", "note")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


class BadInput(ValueError):
    """The document is malformed. The message says where."""


@dataclass(frozen=True, slots=True)
class Node:
    """A JSON value and the path that leads to it."""

    value: Any
    path: str = ""

    def fail(self, problem: str) -> NoReturn:
        raise BadInput(f"{self.path or 'top level'}: {problem}")

    def members(self) -> dict[str, Node]:
        self._expect("an object")
        return {key: Node(value, f"{self.path}.{key}" if self.path else key) for key, value in self.value.items()}

    def fields(self, *, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, Node]:
        """Members other than remarks. An unknown one is refused: a misspelt key would drop a restriction."""
        found = {key: node for key, node in self.members().items() if key not in _REMARKS and not key.startswith("_")}
        for key, node in found.items():
            if key not in required and key not in optional:
                node.fail(f"unknown field; {_suggest(key, [*required, *optional])}")
        for key in required:
            if key not in found:
                self.fail(f'"{key}" is missing')
        return found

    def items(self) -> list[Node]:
        self._expect("a list")
        return [Node(value, f"{self.path}[{index}]") for index, value in enumerate(self.value)]

    def text(self) -> str:
        self._expect("a string")
        return str(self.value)

    def flag(self) -> bool:
        self._expect("true or false")
        return bool(self.value)

    def number(self) -> float:
        self._expect("a number")
        number: float = self.value
        return number

    def one_of(self, choices: Collection[str]) -> str:
        if (text := self.text()) not in choices:
            self.fail(f"unknown value {json.dumps(text, ensure_ascii=False)}; {_suggest(text, choices)}")
        return text

    def _expect(self, kind: str) -> None:
        if kind_of(self.value) != kind:
            self.fail(f"expected {kind}, found {kind_of(self.value)}")


def kind_of(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
        case str():
            return "a string"
        case list():
            return "a list"
        case dict():
            return "an object"
        case _:
            return f"a Python {type(value).__name__}"


def parse(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_int=_integer)
    except json.JSONDecodeError as error:
        rest = text[error.pos : error.pos + 20].splitlines()
        found = repr(rest[0]) if rest else "the end of the input"
        place = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"{place}: not valid JSON: {error.msg} (found {found})") from None
    except RecursionError:
        raise BadInput(f"line {_line_of_excess_depth(text)}: nested more than {MAX_DEPTH} deep") from None


def checked(value: object) -> Node:
    """Returns the document's root, once all its numbers are known to be finite and its nesting within the limit."""
    pending = [(Node(value), 0)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node.value, list | dict):
            if depth == MAX_DEPTH:
                Node(node.value, f"{node.path[:60]}…").fail(f"nested more than {MAX_DEPTH} deep")
            children = node.items() if isinstance(node.value, list) else list(node.members().values())
            pending += [(child, depth + 1) for child in reversed(children)]
        elif isinstance(node.value, int | float) and not abs(node.value) <= sys.float_info.max:
            node.fail("not a finite number")
    return Node(value)


def _suggest(word: str, choices: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f'did you mean "{nearest[0]}"?' if nearest else f"expected one of {', '.join(choices)}"


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise BadInput(f'the field "{key}" appears twice in one object')
        members[key] = value
    return members


def _integer(digits: str) -> float:
    # int() refuses thousands of digits without saying where; as a float, `checked` names the field.
    return int(digits) if len(digits) < 400 else float(digits)


def _line_of_excess_depth(text: str) -> int:
    depth = position = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
        position = token.start()
        if depth > MAX_DEPTH:
            break
    return text.count("\n", 0, position) + 1

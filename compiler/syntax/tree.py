"""The syntax tree. It knows no keyword: `agent :a do … end` and `built()` are both a `CallNode`.

`start` and `end` are offsets into `SyntaxFile.text`, so a slice of it is the node as it was written.
Nodes are not named tuples, because mypy takes minutes to compare a recursive union of those.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias, assert_never

from ..diagnostics import Diagnostic
from ..source import Span


class TextRange(NamedTuple):
    """A range of offsets that is not a node."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class AtomNode:
    """`:name`."""

    name: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class LiteralNode:
    """A string, a number, `true`, `false` or `nil`."""

    value: str | int | float | bool | None
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class ProseNode:
    """A rule in words, which only a person can judge. Only JSON files have these."""

    text: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class NameNode:
    """A bare word, such as `args` or `id`."""

    name: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class CaptureNode:
    """`&name/1`."""

    name: str
    arity: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class AccessNode:
    """`base.key.key`."""

    base: Node
    keys: tuple[str, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class IndexNode:
    """`base[index]`."""

    base: Node
    position: Node
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class GeneratorNode:
    """`variable <- collection`."""

    variable: NameNode
    collection: Node
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Pair:
    """`key: value`, where the key is an atom, or `key => value`."""

    key: Node
    value: Node
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class ListNode:
    """A list, or a keyword list when it has `pairs`."""

    items: tuple[Node, ...]
    pairs: tuple[Pair, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class MapNode:
    """`%{key: value}`."""

    pairs: tuple[Pair, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class GroupNode:
    """Round brackets."""

    inner: Node
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class OperatorNode:
    """An operator with its one or two operands. A run of `and`, `or`, `&` or `|>` is one flat node."""

    operator: str
    operands: tuple[Node, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Block:
    """The statements between `do` and `end`."""

    statements: tuple[Node, ...]
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class CallNode:
    """`name argument, key: value do … end`, with or without brackets round the arguments."""

    head: NameNode
    arguments: tuple[Node, ...]
    options: tuple[Pair, ...]
    block: Block | None
    bracketed: bool
    start: int
    end: int

    @property
    def name(self) -> str:
        return self.head.name


Node: TypeAlias = (
    AtomNode
    | LiteralNode
    | ProseNode
    | NameNode
    | CaptureNode
    | AccessNode
    | IndexNode
    | GeneratorNode
    | ListNode
    | MapNode
    | GroupNode
    | OperatorNode
    | CallNode
)
Located: TypeAlias = Node | Pair | Block | TextRange


@dataclass(frozen=True)
class SyntaxFile:
    """One parsed file. After syntax errors, `statements` holds the declarations that could be read.

    `unread_words` are the words of the others: a name among them may be declared there, so it is not called unknown.
    `pipeline_fault` says why the contracts of a CC1 agent make what it composes infeasible.
    """

    path: str
    text: str
    statements: tuple[Node, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    unread_words: frozenset[str] = frozenset()
    pipeline_fault: ProseNode | None = None

    def span(self, node: Located) -> Span:
        starts = self._line_starts
        line, end_line = bisect_right(starts, node.start), bisect_right(starts, node.end)
        return Span(self.path, line, node.start - starts[line - 1] + 1, end_line, node.end - starts[end_line - 1] + 1)

    def offset(self, line: int, column: int) -> int:
        return self._line_starts[min(line, len(self._line_starts)) - 1] + column - 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]


def ungrouped(node: Node) -> Node:
    while isinstance(node, GroupNode):
        node = node.inner
    return node


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly inside, in reading order. The keys of pairs are left out."""
    match node:
        case CallNode():
            inside = node.block.statements if node.block else ()
            return (*node.arguments, *(pair.value for pair in node.options), *inside)
        case OperatorNode():
            return node.operands
        case ListNode():
            return (*node.items, *(pair.value for pair in node.pairs))
        case MapNode():
            return tuple(pair.value for pair in node.pairs)
        case GroupNode():
            return (node.inner,)
        case AccessNode():
            return (node.base,)
        case IndexNode():
            return (node.base, node.position)
        case GeneratorNode():
            return (node.collection,)
        case AtomNode() | LiteralNode() | NameNode() | ProseNode() | CaptureNode():
            return ()
        case _:
            assert_never(node)


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(children(current)))

"""The parser: from text to a syntax tree that knows no keywords. Start with `parser.parse` and `tree`."""

from . import literals, tree
from .errors import OUTSIDE_SUBSET, ParseError, outside_subset_message, stray_character
from .parser import parse, tokens, words_in
from .tree import (
    AtomNode,
    Block,
    CallNode,
    ListNode,
    LiteralNode,
    Located,
    MapNode,
    NameNode,
    Node,
    OperatorNode,
    Pair,
    SyntaxFile,
    TextRange,
)

__all__ = [
    "OUTSIDE_SUBSET",
    "AtomNode",
    "Block",
    "CallNode",
    "ListNode",
    "LiteralNode",
    "Located",
    "MapNode",
    "NameNode",
    "Node",
    "OperatorNode",
    "Pair",
    "ParseError",
    "SyntaxFile",
    "TextRange",
    "literals",
    "outside_subset_message",
    "parse",
    "stray_character",
    "tokens",
    "tree",
    "words_in",
]

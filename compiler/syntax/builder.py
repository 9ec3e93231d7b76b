"""Builds the syntax tree while Lark parses. Each method is named after a rule or a terminal of the grammar."""

from dataclasses import replace
from typing import Any

from ..limits import MAX_FIELDS
from . import literals
from .errors import ParseError, dashed_name
from .tree import (
    AccessNode,
    AtomNode,
    Block,
    CallNode,
    CaptureNode,
    GeneratorNode,
    GroupNode,
    IndexNode,
    ListNode,
    LiteralNode,
    MapNode,
    NameNode,
    Node,
    OperatorNode,
    Pair,
)

# Lark's tokens have optional positions, and a rule's children are of mixed types.
Token = Any
Parts = list[Any]

_CONSTANTS = {"true": True, "false": False, "nil": None}


class TreeBuilder:
    """The Lark transformer that builds the nodes of `tree`."""

    def ATOM(self, token: Token) -> AtomNode:
        return AtomNode(literals.word(token[1:], token.start_pos + 1), token.start_pos, token.end_pos)

    def STRING(self, token: Token) -> LiteralNode:
        return LiteralNode(literals.string(token.value, token.start_pos), token.start_pos, token.end_pos)

    def NUMBER(self, token: Token) -> LiteralNode:
        return LiteralNode(literals.number(token.value, token.start_pos), token.start_pos, token.end_pos)

    def CONSTANT(self, token: Token) -> LiteralNode:
        return LiteralNode(_CONSTANTS[token.value], token.start_pos, token.end_pos)

    def CAPTURE(self, token: Token) -> CaptureNode:
        name, _, arity = token[1:].rpartition("/")
        return CaptureNode(literals.word(name, token.start_pos + 1), arity, token.start_pos, token.end_pos)

    def start(self, parts: Parts) -> Any:
        return parts[0]

    def body(self, parts: Parts) -> tuple[Node, ...]:
        return tuple(parts[0]) if parts else ()

    def statements(self, parts: Parts) -> Any:
        if len(parts) == 1:
            return parts
        parts[0].append(parts[1])
        return parts[0]

    def block(self, parts: Parts) -> Block:
        opening, statements, closing = parts
        return Block(statements, opening.start_pos, closing.end_pos)

    def arguments(self, parts: Parts) -> Parts:
        return parts

    def command(self, parts: Parts) -> CallNode:
        head = self.name(parts)
        items = parts[1] if isinstance(parts[1], list) else []
        if items and items[0].start == head.end and _begins_with_minus(items[0]):
            raise dashed_name(head.start, head.end + 1)
        block = parts[-1] if isinstance(parts[-1], Block) else None
        return CallNode(head, *_split(items), block, False, head.start, (block or items[-1]).end)

    def call(self, parts: Parts) -> CallNode:
        opening, *items, closing = parts
        head = NameNode(literals.word(opening[:-1], opening.start_pos), opening.start_pos, opening.end_pos - 1)
        return CallNode(head, *_split(items), None, True, head.start, closing.end_pos)

    def call_with_block(self, parts: Parts) -> Any:
        call, block = parts
        return replace(call, block=block, end=block.end)

    def name(self, parts: Parts) -> NameNode:
        token = parts[0]
        return NameNode(literals.word(token.value, token.start_pos), token.start_pos, token.end_pos)

    def pair(self, parts: Parts) -> Pair:
        token, value = parts
        key = AtomNode(literals.word(token[:-1], token.start_pos), token.start_pos, token.end_pos)
        return Pair(key, value, key.start, value.end)

    def entry(self, parts: Parts) -> Pair:
        key, value = parts
        return Pair(key, value, key.start, value.end)

    def group(self, parts: Parts) -> GroupNode:
        opening, inner, closing = parts
        return GroupNode(inner, opening.start_pos, closing.end_pos)

    def list_of(self, parts: Parts) -> ListNode:
        return ListNode(*_split(parts[1:-1]), parts[0].start_pos, parts[-1].end_pos)

    def map_of(self, parts: Parts) -> MapNode:
        return MapNode(tuple(parts[1:-1]), parts[0].start_pos, parts[-1].end_pos)

    def access(self, parts: Parts) -> AccessNode:
        base, field = parts
        key = literals.word(field[1:], field.start_pos + 1)
        if type(base) is not AccessNode:
            return AccessNode(base, (key,), base.start, field.end_pos)
        if len(base.keys) == MAX_FIELDS:
            message = f"this takes more than {MAX_FIELDS} fields in a row, which is the limit"
            raise ParseError(message, field.start_pos, field.end_pos, "write it flatter", code="limit")
        return AccessNode(base.base, (*base.keys, key), base.start, field.end_pos)

    def index(self, parts: Parts) -> IndexNode:
        base, _, position, closing = parts
        return IndexNode(base, position, base.start, closing.end_pos)

    def generator(self, parts: Parts) -> GeneratorNode:
        return GeneratorNode(self.name(parts), parts[-1], parts[0].start_pos, parts[-1].end)

    def minus(self, parts: Parts) -> LiteralNode | OperatorNode:
        sign, operand = parts
        if type(operand) is LiteralNode and isinstance(operand.value, int | float) and type(operand.value) is not bool:
            return LiteralNode(-operand.value, sign.start_pos, operand.end)
        return OperatorNode("-", (operand,), sign.start_pos, operand.end)

    def binary(self, parts: Parts) -> OperatorNode:
        left, operator, right = parts
        if operator == "-" and type(left) is AtomNode and left.end == operator.start_pos:
            raise dashed_name(left.start, operator.end_pos)
        return _operation(operator.value, [left, right])

    def negation(self, parts: Parts) -> OperatorNode:
        keyword, operand = parts
        return OperatorNode("not", (operand,), keyword.start_pos, operand.end)

    def comparison(self, parts: Parts) -> OperatorNode:
        left, operator, right = parts
        return _operation(" ".join(operator.split()), [left, right])

    def conjunction(self, parts: Parts) -> OperatorNode:
        return _operation("and", parts)

    def disjunction(self, parts: Parts) -> OperatorNode:
        return _operation("or", parts)

    def set(self, parts: Parts) -> OperatorNode:
        return _operation("&", parts)

    def expression(self, parts: Parts) -> OperatorNode:
        return _operation("|>", parts)


def _operation(operator: str, operands: Parts) -> OperatorNode:
    return OperatorNode(operator, tuple(operands), operands[0].start, operands[-1].end)


def _begins_with_minus(node: Node) -> bool:
    while isinstance(node, OperatorNode) and len(node.operands) > 1:
        node = node.operands[0]
    return isinstance(node, OperatorNode) and node.operator == "-"


def _split(items: Parts) -> tuple[tuple[Node, ...], tuple[Pair, ...]]:
    """The plain items, and the `key: value` pairs, which must come last."""
    for index, item in enumerate(items):
        if type(item) is Pair:
            for late in items[index:]:
                if type(late) is not Pair:
                    hint = "move it before them, put it in a list as in `on: [:a, :b]`, or remove a comma too many"
                    raise ParseError("a plain value cannot follow `key: value` pairs", late.start, late.end, hint)
            return tuple(items[:index]), tuple(items[index:])
    return tuple(items), ()

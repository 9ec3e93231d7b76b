"""Constructors of syntax nodes whose position is that of a value in a JSON file."""

from collections.abc import Iterable, Sequence

from ..syntax import AtomNode, Block, CallNode, ListNode, Located, NameNode, Node, OperatorNode, Pair


def call(name: str, at: Located, /, *arguments: Node, body: Iterable[Node] | None = None, **options: Node) -> CallNode:
    pairs = tuple(Pair(atom(key, value), value, value.start, value.end) for key, value in options.items())
    block = None if body is None else Block(tuple(body), at.start, at.end)
    return CallNode(NameNode(name, at.start, at.end), arguments, pairs, block, True, at.start, at.end)


def named(name: str, at: Located) -> CallNode:
    """A fact, rule, tool or pipeline, whatever its name."""
    return call("call", at, atom(name, at))


def atom(name: str, at: Located) -> AtomNode:
    return AtomNode(name, at.start, at.end)


def atoms(names: Iterable[str], at: Located) -> ListNode:
    return ListNode(tuple(atom(name, at) for name in names), (), at.start, at.end)


def joined(operator: str, operands: Sequence[Node]) -> Node:
    return (
        operands[0]
        if len(operands) == 1
        else OperatorNode(operator, tuple(operands), operands[0].start, operands[-1].end)
    )


def negated(operand: Node) -> OperatorNode:
    return OperatorNode("not", (operand,), operand.start, operand.end)

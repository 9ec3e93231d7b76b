"""Stops the parser in a file that is mostly misplaced statements, before a tree of all of them fills memory."""

from collections.abc import Callable
from typing import Any, TypeAlias

from ..limits import MAX_MISPLACED
from .errors import ParseError
from .tree import CallNode, NameNode, Node

# Whether a statement with this keyword may stand directly in that block, which is "file" at the top.
Belongs: TypeAlias = Callable[[str | None, str], bool]


class MisplacedStatements:
    """The count of one file's statements that stand where they cannot."""

    def __init__(self, belongs: Belongs | None) -> None:
        self._belongs = belongs
        self._found: list[Node] = []

    @property
    def too_many(self) -> bool:
        return len(self._found) > MAX_MISPLACED

    def count(self, stack: list[Any]) -> None:
        """Looks at the statement, if any, that the line break on top of the parser's stack has ended."""
        if self._belongs is None or len(stack) < 2 or type(stack[-2]) is not list:
            return
        statement = stack[-2][-1]
        if self._belongs(statement.name if isinstance(statement, CallNode | NameNode) else None, _block(stack)):
            return
        self._found.append(statement)
        if self.too_many:
            first = self._found[0]
            message = f"this is the first of more than {MAX_MISPLACED:,} statements that cannot stand where they do"
            hint = "look above it for a missing `do` or an `end` too many; the rest of the file was not read"
            raise ParseError(message, first.start, first.end, hint, code="limit")


def _block(stack: list[Any]) -> str:
    """The keyword of the innermost open block."""
    for position in range(len(stack) - 3, 0, -1):
        if getattr(stack[position], "type", None) == "DO":
            head = stack[position - 2] if type(stack[position - 1]) is list else stack[position - 1]
            return head.name if isinstance(head, CallNode) else str(head)
    return "file"

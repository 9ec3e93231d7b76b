"""Lowers the values that a declaration takes and that must be the same in every run."""

from cc2.compiler.model import Expression
from cc2.compiler.semantics import is_closed, show
from cc2.compiler.syntax import Node

from .. import types
from ..checker import Checker
from ..expressions import BROKEN
from ..placement import TypeContext


def plain_value(checker: Checker, node: Node, where: str, *wanted: str) -> Expression | None:
    """A value that reads nothing of a run, or None after an error."""
    earlier = len(checker.diagnostics)
    value = types.value(checker, node, TypeContext(where=where), *wanted)
    if value is BROKEN or any(found.severity == "error" for found in checker.diagnostics[earlier:]):
        return None
    if not is_closed(value):
        message = f"`{show(value, by_rule=True)}` is not a plain value, so it cannot stand in {where}"
        checker.error("not_allowed_here", message, node, "write a string, number, boolean, atom, list or map")
        return None
    return value

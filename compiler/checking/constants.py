"""Finds the calls that their constant arguments make unknown in every run, such as one with a bad pattern."""

from collections.abc import Callable

from ..model import expressions as ex
from ..semantics import KINDS, WITHHELD, Frame, WorkLimitExceeded, is_closed, lookup, reader, show, unpack
from ..syntax import Node
from .checker import Checker


class ConstantCheck:
    """Evaluates the constant parts of one expression, until one takes more work than a verdict may."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._too_costly = False

    def check(self, node: ex.Apply, place_of: Callable[[ex.Expression], Node], *, nullable: bool) -> None:
        """For a call whose types are right. If it stands where it is `nullable`, it may be absent."""
        try:
            if not self._too_costly and (fault := _fault(node, Frame(), nullable)):
                part, problem, hint = fault
                consequence = "so it is" if part is node else f"so `{brief(node)}` is"
                message = f"`{brief(part)}` {problem}, {consequence} always unknown"
                self._checker.error("always_unknown", message, place_of(part), hint)
        except WorkLimitExceeded as error:
            self._too_costly = True
            self._checker.error("limit", f"`{brief(node)}` is too costly: {error}", place_of(node), "compute less")


def _fault(node: ex.Apply, frame: Frame, nullable: bool) -> tuple[ex.Expression, str, str] | None:
    """The part to blame, what is wrong with it, and what to write instead."""
    builtin, operands = unpack(node)
    for parameter, operand in builtin.bind(operands):
        if parameter.fault and is_closed(operand):
            value = reader(operand)(frame)
            if KINDS.get(type(value)) in parameter.types and (fault := parameter.fault(value)):
                return operand, *fault
    if is_closed(node):
        value = lookup(node)(frame)
        if builtin.unknown and (value is WITHHELD or (value is None and not nullable)):
            return node, *builtin.unknown
    return None


def brief(node: ex.Expression) -> str:
    text = show(node)
    return text if len(text) <= 60 else f"{text[:59]}…"

"""Shields and floors that ask one thing of every state, and so need no monitor."""

from ..model import expressions as ex
from ..model.plans import Clause
from .formulas import watches_every_state


def invariant_of(node: ex.Expression) -> ex.Expression | None:
    """The condition that a shield or floor asks of every state that it sees, when that is all it asks."""
    return _always(node) if ex.is_temporal(node) else node


def needs_monitor(clause: Clause) -> bool:
    """An invariant on calls is a test of each call alone: one that slipped by earlier does not bar the rest."""
    return watches_every_state(clause) or invariant_of(clause.condition) is None


def _always(node: ex.Expression) -> ex.Expression | None:
    match node:
        case ex.Always(operand):
            return invariant_of(operand)
        case ex.Not(ex.Eventually(operand)) if not ex.is_temporal(operand):
            return ex.Not(operand)
        case ex.And(operands):
            parts = tuple(part for operand in operands if (part := _always(operand)) is not None)
            return ex.And(parts) if len(parts) == len(operands) else None
    return None

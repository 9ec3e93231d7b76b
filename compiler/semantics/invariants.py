"""Recognizes invariants: shields and floors that only require one condition to hold in every state."""

from ..model import expressions as ex
from ..model.plans import Clause
from .formulas import watches_every_state


def invariant_of(node: ex.Expression) -> ex.Expression | None:
    """The condition that a shield or floor asks of every state that it sees, when that is all it asks."""
    return _always(node) if ex.is_temporal(node) else node


def needs_monitor(clause: Clause) -> bool:
    """Whether earlier states matter. An invariant on calls tests each alone, so one failure does not deny the rest."""
    return watches_every_state(clause) or invariant_of(clause.condition) is None


def _always(node: ex.Expression) -> ex.Expression | None:
    if isinstance(node, ex.Always):
        return invariant_of(node.operand)
    if isinstance(node, ex.Not) and isinstance(node.operand, ex.Eventually):
        forbidden = node.operand.operand
        return None if ex.is_temporal(forbidden) else ex.Not(forbidden)
    if isinstance(node, ex.And):
        parts = tuple(part for operand in node.operands if (part := _always(operand)) is not None)
        return ex.And(parts) if len(parts) == len(node.operands) else None
    return None

"""Recognizes invariants: shields and floors that only require one condition to hold in every state."""

from ..model import Clause
from ..model import expressions as ex
from .formulas import watches_every_state


def invariant_of(node: ex.Expression) -> ex.Expression | None:
    """The condition that a shield or floor asks of every state that it sees, when that is all it asks."""
    return _always(node) if ex.is_temporal(node) else node


def needs_monitor(clause: Clause) -> bool:
    """Whether earlier states matter. An invariant on calls tests each alone, so one failure does not deny the rest."""
    return watches_every_state(clause) or invariant_of(clause.condition) is None


def _always(node: ex.Expression) -> ex.Expression | None:
    if isinstance(node, ex.TemporalAlways):
        return invariant_of(node.operand)
    if isinstance(node, ex.Negation) and isinstance(node.operand, ex.TemporalEventually):
        forbidden = node.operand.operand
        return None if ex.is_temporal(forbidden) else ex.Negation(forbidden)
    if isinstance(node, ex.Conjunction):
        parts = tuple(part for operand in node.operands if (part := _always(operand)) is not None)
        return ex.Conjunction(parts) if len(parts) == len(node.operands) else None
    return None

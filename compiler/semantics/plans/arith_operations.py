"""The operation of the verdict arithmetic that each keyword expands to."""

from typing import NamedTuple


class ArithOperation(NamedTuple):
    """An operation of the verdict arithmetic, and the rung that it belongs to."""

    rung: str
    name: str


OPERATIONS = {
    "requires": ArithOperation("alethic", "consume gate, with knows"),
    "hard": ArithOperation("deontic", "FORBIDDEN(¬φ) on the floor"),
    "shield": ArithOperation("temporal", "supervise"),
    "floor": ArithOperation("reflexive", "entrench"),
    "escalate": ArithOperation("deontic", "contrary-to-duty"),
    "prefer": ArithOperation("axiological", "score"),
    "soft": ArithOperation("axiological", "score"),
    "budget": ArithOperation("resource", "ledger"),
    "ensure": ArithOperation("strategic", "canEnsure"),
    "reveals": ArithOperation("epistemic", "announce"),
    "broadcast": ArithOperation("epistemic", "announce"),
    "common_knowledge": ArithOperation("epistemic", "common"),
    "owns": ArithOperation("deontic", "OBLIGATORY, resolved by priority"),
    "compose": ArithOperation("alethic", "chain"),
}

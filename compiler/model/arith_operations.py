"""The operation of the verdict arithmetic that each keyword expands to."""

from typing import NamedTuple


class Operation(NamedTuple):
    rung: str
    name: str


OPERATIONS = {
    "requires": Operation("alethic", "consume gate, with knows"),
    "hard": Operation("deontic", "FORBIDDEN(¬φ) on the floor"),
    "shield": Operation("temporal", "supervise"),
    "floor": Operation("reflexive", "entrench"),
    "escalate": Operation("deontic", "contrary-to-duty"),
    "prefer": Operation("axiological", "score"),
    "soft": Operation("axiological", "score"),
    "budget": Operation("resource", "ledger"),
    "ensure": Operation("strategic", "canEnsure"),
    "broadcast": Operation("epistemic", "announce"),
    "common_knowledge": Operation("epistemic", "common"),
    "owns": Operation("deontic", "OBLIGATORY, resolved by priority"),
    "compose": Operation("alethic", "chain"),
}

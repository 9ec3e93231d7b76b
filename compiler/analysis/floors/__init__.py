"""Entrenchment: a published floor can never be weakened. docs/entrenchment.md gives the rules.

Start at `entrenchment.py`. `memory.py` has the stored records, `fact_model.py` builds them from a program, and
`model_changes.py` compares them with the next one. `selections.py` does both for floors that select calls.
"""

from .entrenchment import check_entrenchment
from .memory import VERSION, FloorMemory, Holder

__all__ = ["VERSION", "FloorMemory", "Holder", "check_entrenchment"]

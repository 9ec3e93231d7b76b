"""The table of built-ins, and the way from a stored node back to its record."""

from collections.abc import Mapping, Sequence
from typing import Any, assert_never

from ...model import expressions as ex
from .addresses import ADDRESSES
from .arithmetic import ARITHMETIC
from .comparisons import COMPARISONS
from .comprehensions import COMPREHENSIONS
from .containers import CONTAINERS
from .logic import LOGIC
from .optional import OPTIONAL
from .origins import ORIGINS
from .record import Builtin
from .run_data import RUN_DATA
from .selecting import SELECTING
from .strings import STRINGS
from .temporal import TEMPORAL
from .times import TIMES

SUBJECTS: Mapping[str, Sequence[Builtin]] = {
    "Logic": LOGIC,
    "Comparisons": COMPARISONS,
    "Arithmetic": ARITHMETIC,
    "Optional values": OPTIONAL,
    "Lists and maps": (*CONTAINERS, *COMPREHENSIONS),
    "Text": STRINGS,
    "Addresses and paths": ADDRESSES,
    "Dates and times": TIMES,
    "The run": RUN_DATA,
    "Earlier calls": SELECTING,
    "Where a value came from": ORIGINS,
    "Temporal operators": TEMPORAL,
}

BUILTINS: Mapping[str, Builtin] = {each.name: each for group in SUBJECTS.values() for each in group}

# The built-ins that are written as calls. The rest are operators, which the grammar names.
CALLABLE: Mapping[str, Builtin] = {name: each for name, each in BUILTINS.items() if each.notation == "call"}


def unpack(node: ex.Application) -> tuple[Builtin, tuple[Any, ...]]:
    """The built-in that a node applies, and its arguments. This is the inverse of `Builtin.build`."""
    match node:
        case ex.Compare():
            return BUILTINS[node.operator], (node.left, node.right)
        case ex.Negation():
            return BUILTINS["not"], (node.operand,)
        case ex.Conjunction():
            return BUILTINS["and"], node.operands
        case ex.Disjunction():
            return BUILTINS["or"], node.operands
        case ex.Apply():
            return BUILTINS[node.function], node.operands
        case ex.Implies():
            return BUILTINS["implies"], (node.left, node.right)
        case ex.TemporalAlways():
            return BUILTINS["always"], (node.operand,)
        case ex.TemporalEventually():
            return BUILTINS["eventually"], (node.operand,)
        case ex.TemporalNext():
            return BUILTINS["next"], (node.operand,)
        case ex.TemporalUntil():
            return BUILTINS["until"], (node.left, node.right)
        case ex.Knows():
            return BUILTINS["knows"], (node.operand,)
        case ex.Quantified():
            return BUILTINS[node.quantifier], (node.collection, node.body)
        case ex.Comprehension():
            return BUILTINS["for"], (node.collection, node.condition, node.body, node.nested)
        case ex.Length():
            return BUILTINS["length"], (node.operand,)
        case ex.Calling():
            return BUILTINS["calling"], (node.tool,)
        case ex.Calls():
            return BUILTINS["calls"], (node.tool,)
        case ex.Total():
            return BUILTINS["total"], (node.tool, node.argument, node.signed)
        case ex.Spent():
            return BUILTINS["spent"], ()
        case ex.Last():
            return BUILTINS["last"], (node.tool, (node.part, *node.keys))
        case ex.Belief():
            return BUILTINS["belief"], (node.fact,)
        case ex.ConfidenceBelow():
            return BUILTINS["confidence_below"], (node.threshold,)
        case ex.Secret():
            return BUILTINS["secret"], (node.name,)
        case ex.Measure():
            return BUILTINS[node.name], ()
        case _:
            assert_never(node)

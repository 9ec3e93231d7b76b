"""The built-in operators and functions of conditions, each described once by a `record.Builtin`.

`table` collects the records of the modules beside it, one for each subject.

To add a function of values, add one `function(...)` entry to the module of its subject, and its reference to
tests/compiler/semantics/references.py. The checker, gate, analyses, printer and editor need no change.
"""

from .encoding import Encoder, OpaqueFunction, TypedOperands
from .record import EXPRESSION_ROLES, Builtin, CompiledClaim, Parameter, Polarity
from .selecting import SELECTION_OPTIONS
from .table import BUILTINS, CALLABLE, SUBJECTS, unpack
from .temporal import AT_START

__all__ = [
    "AT_START",
    "BUILTINS",
    "CALLABLE",
    "EXPRESSION_ROLES",
    "SELECTION_OPTIONS",
    "SUBJECTS",
    "Builtin",
    "CompiledClaim",
    "Encoder",
    "OpaqueFunction",
    "Parameter",
    "Polarity",
    "TypedOperands",
    "unpack",
]

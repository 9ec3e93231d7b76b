"""The checker: from syntax trees to a `Program`, with errors for wrong names, options and types.

Start with `program.check_program`. It lists each file's declarations (`outline`), builds the symbol table (`names`),
and lowers each declaration (`declarations/`). `expressions` and `types` handle the conditions in them.
"""

from . import reading
from .checker import Checker
from .delegation import delegation_problems
from .expressions import FIELD_ROOTS
from .keywords import APPROVAL_OPTIONS, CONTENTS, FACT_LISTS, FORMS, MODES, OUTCOMES, belongs
from .names import SymbolTable
from .outline import FileOutline, outline_of
from .program import CheckedFile, check_program, definition_at

__all__ = [
    "APPROVAL_OPTIONS",
    "CONTENTS",
    "FACT_LISTS",
    "FIELD_ROOTS",
    "FORMS",
    "MODES",
    "OUTCOMES",
    "CheckedFile",
    "Checker",
    "FileOutline",
    "SymbolTable",
    "belongs",
    "check_program",
    "definition_at",
    "delegation_problems",
    "outline_of",
    "reading",
]

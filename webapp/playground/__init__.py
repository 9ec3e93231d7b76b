"""Compiles, tests and tries what is typed, in a process of its own. Start with `checking`."""

from .checking import MAX_CHARACTERS, draft_of, findings_on, result_of
from .examples import ExampleProgram, example_programs, starting_text
from .findings import Findings
from .sandbox import Busy, Sandbox
from .trials import Trial, TrialResult

__all__ = [
    "MAX_CHARACTERS",
    "Busy",
    "ExampleProgram",
    "Findings",
    "Sandbox",
    "Trial",
    "TrialResult",
    "draft_of",
    "example_programs",
    "findings_on",
    "result_of",
    "starting_text",
]

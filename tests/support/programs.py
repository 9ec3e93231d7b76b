"""Programs for tests, from their text."""

from cc2.compiler.model.plans import Program
from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source


def program(text: str, *, path: str = "test.cc2") -> Program:
    """The checked program. A source error raises, with its message; nothing is proved."""
    return analyze([Source(path, text)]).require_program()

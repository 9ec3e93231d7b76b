"""Encodes strings as z3 terms.

z3 is slow to build long strings, so a length is a separate integer, equal to the text's real length only while it is
small. This over-approximates real strings, and a solution's text is padded to its length afterwards.
"""

import unicodedata

import z3  # type: ignore[import-untyped]

from ..limits import MAX_WITNESS_SIZE, Undecided
from .solver import Solution, Solver, Term, any_of, implies

_LAST_CHARACTER = 0x2FFFF
_EXACT_LENGTHS = 8


def nfc(text: str) -> str:
    """The text in NFC. The gate compares in that form, so the solver's strings and keys stand for it."""
    return unicodedata.normalize("NFC", text)


class StringEncoder:
    """Creates string terms and tests on them, and reads concrete strings back from a solution."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self._context = solver, solver.context
        self._length = z3.Function("length", z3.StringSort(self._context), z3.IntSort(self._context))
        self._literals: dict[str, Term] = {}
        self._prefixes = {""}

    def literal(self, text: str) -> Term:
        if text not in self._literals:
            if any(ord(character) > _LAST_CHARACTER for character in text):
                raise Undecided("a string has a character that the solver does not support")
            escaped = "".join(f"\\u{{{ord(character):x}}}" for character in text)
            term = self._literals[text] = z3.SeqRef(z3.Z3_mk_string(self._context.ref(), escaped), self._context)
            self._solver.require(self._length(term) == len(text))
        return self._literals[text]

    def length(self, text: Term) -> Term:
        length, built = self._length(text), z3.Length(text)
        self._solver.require(built <= length, implies(length <= _EXACT_LENGTHS, built == length))
        return length

    def holds(self, symbol: str, whole: Term, part: Term, written: str | None) -> Term:
        """`contains`, `starts_with` or `ends_with`. `written` is the part, when it is a literal."""
        if symbol == "contains":
            return z3.Contains(whole, part)
        if symbol == "ends_with":
            return z3.SuffixOf(part, whole)
        self._prefixes.add(written or "")
        return z3.PrefixOf(part, whole)

    def one_of(self, text: Term, words: list[str]) -> Term:
        return any_of(*(text == self.literal(word) for word in words))

    def concrete(self, solution: Solution, text: Term, *, measured: bool) -> str:
        built = solution.text(text)
        length = int(solution.number(self._length(text))) if measured else 0
        if length > MAX_WITNESS_SIZE:
            raise Undecided(f"an example would need a string of more than {MAX_WITNESS_SIZE} characters")
        cut = max(len(prefix) for prefix in self._prefixes if built.startswith(prefix))
        return built[:cut] + "a" * (length - len(built)) + built[cut:]

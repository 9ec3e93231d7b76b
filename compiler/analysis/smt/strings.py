"""Encodes strings as z3 terms.

Most rules only test strings for equality, and z3's theory of strings is slow. So a string is a term of an uninterpreted
sort, and gets its characters only when a rule looks inside it. z3 is slow to build long strings too, so a length is a
separate integer, equal to the number of characters only while it is small. This over-approximates real strings, and a
solution's text is padded to its length afterwards.
"""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from string import ascii_lowercase

import z3  # type: ignore[import-untyped]

from ..limits import MAX_WITNESS_SIZE, Undecided
from .solver import Solution, Solver, Term, any_of, implies
from .symbolic import SMALL

_LAST_CHARACTER = 0x2FFFF
_EXACT_LENGTHS = 8
_MAX_SEARCHED_FOR = 8


def nfc(text: str) -> str:
    """The text in NFC. The gate compares in that form, so the solver's strings and keys stand for it."""
    return unicodedata.normalize("NFC", text)


class StringEncoder:
    """Creates string terms and tests on them, and reads concrete strings back from a solution."""

    def __init__(self, solver: Solver) -> None:
        self._solver, context = solver, solver.context
        self.sort = z3.DeclareSort("Text", context)
        characters, whole_numbers = z3.StringSort(context), z3.IntSort(context)
        self._serial = z3.Function("serial", self.sort, whole_numbers)
        self._length = z3.Function("length", self.sort, whole_numbers)
        self._characters = z3.Function("characters", self.sort, characters)
        self._spelling = z3.Function("spelling", characters, self.sort)
        self._literals: dict[str, Term] = {}
        self._spelled_literals: set[str] = set()
        # By their ids, the terms that a rule looks inside, each with the literals that it is searched for.
        self._opened: dict[int, tuple[Term, list[str]]] = {}
        # For each sample, how many of those terms have been told its characters.
        self._samples: dict[str, int] = {}
        self._measured: dict[int, Term] = {}
        self._prefixes = {""}

    def fresh(self) -> Term:
        return self._solver.fresh(self.sort)

    def literal(self, text: str) -> Term:
        if text not in self._literals:
            term = self._literals[text] = self.fresh()
            self._solver.require(self._serial(term) == len(self._literals), self._length(term) == len(text))
        return self._literals[text]

    def sample(self, text: str) -> Term:
        """A literal that no rule has written. There are many, so it has its characters only where they are read."""
        if text not in self._literals:
            self._samples[text] = 0
        return self.literal(text)

    def length(self, text: Term) -> Term:
        length = self._length(text)
        self._solver.require(length >= 0, implies(length == 0, text == self.literal("")))
        self._measured[text.get_id()] = text
        return length

    def holds(self, symbol: str, whole: Term, part: Term, written: str | None) -> Term:
        """`contains`, `starts_with` or `ends_with`. `written` is the part, when it is a literal."""
        inside, wanted = self._inside(whole), self._inside(part) if written is None else self._constant(written)
        self._opened[whole.get_id()][1].extend([written] if written else [])
        if symbol == "contains":
            return z3.Contains(inside, wanted)
        if symbol == "ends_with":
            return z3.SuffixOf(wanted, inside)
        self._prefixes.add(written or "")
        return z3.PrefixOf(wanted, inside)

    def numeral(self, whole_number: Term) -> Term:
        """The digits of a number that is not negative."""
        text = self.fresh()
        self._solver.require(self._inside(text) == z3.IntToStr(whole_number))
        return text

    def one_of(self, text: Term, words: Iterable[str]) -> Term:
        return any_of(*(text == self.literal(word) for word in words))

    def finish(self) -> None:
        """Gives the literals their characters, if a rule looks inside any string."""
        for text in [each for each in self._literals if each not in self._spelled_literals] if self._opened else ():
            term, characters = self._literals[text], self._constant(text)
            if text in self._samples:
                opened = [other for other, _ in self._opened.values()]
                for other in opened[self._samples[text] :]:
                    self._solver.require(implies(other == term, self._characters(other) == characters))
                self._samples[text] = len(opened)
                continue
            self._spelled_literals.add(text)
            self._solver.require(self._characters(term) == characters, self._spelling(characters) == term)
        for term, parts in self._opened.values():
            if self._measured:
                length, built = self._length(term), z3.Length(self._characters(term))
                self._solver.require(built <= length, implies(length <= _EXACT_LENGTHS, built == length))
            near = [word for part in parts[:_MAX_SEARCHED_FOR] for word in (part, f"{part}a", f"a{part}")]
            self._solver.prefer(
                SMALL, any_of(*(self._inside(term) == self._constant(word) for word in [*near, *"abc"]))
            )

    def reader(self, solution: Solution) -> Callable[[Term], str]:
        """Reads the strings of a solution. One of which nothing is asked gets a short word that no other is."""

        # The terms keep their ids from being used again.
        kept = [(solution.term(term), text) for text, term in self._literals.items()]
        kept = [(solution.term(term), self._built(solution, term)) for term, _ in self._opened.values()] + kept
        found = {term.get_id(): text for term, text in kept}
        unused = (word for word in _words() if word not in found.values())

        def read(term: Term) -> str:
            if (value := solution.term(term)).get_id() not in found:
                word = next(unused)
                length = self._length_of(solution, term)
                kept.append((value, word := word if length is None else word.ljust(length, "a")[:length]))
                found[value.get_id()] = word
            return found[value.get_id()]

        return read

    def _length_of(self, solution: Solution, text: Term) -> int | None:
        """None if no rule measures it."""
        if not any(solution.holds(text == other) for other in self._measured.values()):
            return None
        if (length := int(solution.number(self._length(text)))) > MAX_WITNESS_SIZE:
            raise Undecided(f"an example would need a string of more than {MAX_WITNESS_SIZE} characters")
        return length

    def _built(self, solution: Solution, text: Term) -> str:
        built, length = solution.text(self._characters(text)), self._length_of(solution, text) or 0
        cut = max(len(prefix) for prefix in self._prefixes if built.startswith(prefix))
        return built[:cut] + "a" * (length - len(built)) + built[cut:]

    def _inside(self, text: Term) -> Term:
        characters = self._characters(text)
        if text.get_id() not in self._opened:
            self._opened[text.get_id()] = (text, [])
            self._solver.require(self._spelling(characters) == text)
        return characters

    def _constant(self, text: str) -> Term:
        if any(ord(character) > _LAST_CHARACTER for character in text):
            raise Undecided("a string has a character that the solver does not support")
        escaped = "".join(f"\\u{{{ord(character):x}}}" for character in text)
        return z3.SeqRef(z3.Z3_mk_string(self._solver.context.ref(), escaped), self._solver.context)


def _words() -> Iterator[str]:
    for size in itertools.count(1):
        yield from map("".join, itertools.product(ascii_lowercase, repeat=size))

"""Reads plain values out of a solution."""

from collections.abc import Sequence
from typing import Any

from cc2.arith.resource import inexact
from cc2.compiler.semantics import WITHHELD

from ..limits import MAX_WITNESS_SIZE, Undecided
from .solver import Solution
from .symbolic import SymbolicValue
from .values import ValueEncoder


class ValueReader:
    """Gives the plain value of each symbolic one that has a term. Terms that are taken for one value are read together.

    A value that is withheld reads as `WITHHELD` where `withheld` is set, and otherwise as absent.
    """

    def __init__(self, values: ValueEncoder, solution: Solution) -> None:
        self.text, self._solution = values.strings.reader(solution), solution
        self._alike: dict[str, list[SymbolicValue]] = {}
        for value in values.read:
            self._alike.setdefault(self._name(value), []).append(value)

    def __call__(self, value: SymbolicValue, *, withheld: bool = False) -> Any:
        return self._read(value, (), withheld)

    def _name(self, value: SymbolicValue) -> str:
        return str(self._solution.term(value.term).sexpr())

    def _read(self, value: SymbolicValue, within: tuple[str, ...], withheld: bool) -> Any:
        solution = self._solution
        match next((kind for kind, test in value.kinds.items() if solution.holds(test)), None):
            case "string":
                return self.text(value.text)
            case "number":
                return inexact(solution.number(value.number))
            case "boolean":
                return solution.holds(value.flag)
            case "list" | "map" as kind if (name := self._name(value)) not in within:
                return (self._list if kind == "list" else self._map)(self._alike[name], (*within, name), withheld)
        return WITHHELD if withheld and not solution.holds(value.readable) else None

    def _size(self, value: SymbolicValue) -> int:
        if (size := int(self._solution.number(value.size))) > MAX_WITNESS_SIZE:
            raise Undecided(f"an example would need a list of more than {MAX_WITNESS_SIZE} items")
        return size

    def _list(self, alike: Sequence[SymbolicValue], within: tuple[str, ...], withheld: bool) -> list[Any]:
        size = self._size(alike[0]) if any(value.measured or value.members for value in alike) else 1
        places = {int(self._solution.number(place)): item for value in alike for place, item in value.samples}
        named = {place: self._read(item, within, withheld) for place, item in places.items() if 0 <= place < size}
        filler = named[max(named)] if named else 1
        return [named.get(place, filler) for place in range(size)]

    def _map(self, alike: Sequence[SymbolicValue], within: tuple[str, ...], withheld: bool) -> dict[str, Any]:
        parts = {key: part for value in alike for key, part in value.entries.items()}
        parts |= {self.text(key): part for value in alike for key, part in value.keyed}
        read = {key: self._read(part, within, withheld) for key, part in parts.items()}
        there = {self.text(key) for value in alike for key, has in value.asked if self._solution.holds(has)}
        found = {key: part for key, part in read.items() if part is not None or key in there}
        if any(value.measured for value in alike):
            found |= {f"key{index}": 1 for index in range(len(found), self._size(alike[0]))}
        return found

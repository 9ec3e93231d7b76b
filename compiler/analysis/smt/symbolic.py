"""A value of any type, as z3 terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .folds import Items
from .solver import UNKNOWN, Kleene, Term, any_of, decided

KINDS = ("number", "string", "boolean", "list", "map")

# Ranks of preferences, the most wanted first.
READABLE, WELL_TYPED, NO_HISTORY, SCALAR, SMALL, ROUND = range(6)


@dataclass(eq=False)
class SymbolicValue:
    """A value of any kind. `kinds` says when it is of each. When of none it is unknown: `absent`, or else withheld.

    Only a value that is read from a run, or that an uninterpreted function gives, has a `term`. A list that is written
    out has `items`, and one that is computed has only `members`.
    """

    kinds: Mapping[str, Term] = field(default_factory=dict)
    absent: Term = False
    number: Term = None
    text: Term = None
    flag: Term = None
    size: Term = None
    term: Term = None
    items: Sequence["SymbolicValue"] | None = None
    members: "Items[SymbolicValue] | None" = None
    entries: dict[str, "SymbolicValue"] = field(default_factory=dict)
    # For a value that is one of two: the test, and the value when it holds and when it does not.
    cases: tuple[Term, "SymbolicValue", "SymbolicValue"] | None = None
    # Whether it may be a tool's result, whose text may be JSON, and whether its parts may.
    may_be_result: bool = False
    may_hold_results: bool = False
    # For a call's arguments with secrets among them: all of the arguments, and the names that cannot be read.
    masks: tuple["SymbolicValue", frozenset[str]] | None = None
    # For a call: its fields, each made when it is first read.
    fields: "Callable[[str], SymbolicValue] | None" = None
    # The rest serves to build examples. `samples` has the items and `keyed` the entries that were named by a term.
    samples: list[tuple[Term, "SymbolicValue"]] = field(default_factory=list)
    keyed: list[tuple[Term, "SymbolicValue"]] = field(default_factory=list)
    # The keys that it was asked for, each with whether it has it.
    asked: list[tuple[Term, Term]] = field(default_factory=list)
    measured: bool = False
    written: str | None = None

    def is_(self, kind: str) -> Term:
        return self.kinds.get(kind, False)

    @property
    def known(self) -> Term:
        return any_of(*self.kinds.values())

    @property
    def readable(self) -> Term:
        """When it is not withheld."""
        return any_of(self.known, self.absent)

    @property
    def truth(self) -> Kleene:
        return decided(self.flag, when=self.is_("boolean")) if "boolean" in self.kinds else UNKNOWN


def number(term: Term, *, when: Term = True) -> SymbolicValue:
    return SymbolicValue({"number": when}, number=term)


def boolean(truth: Kleene) -> SymbolicValue:
    return SymbolicValue({"boolean": any_of(*truth)}, flag=truth.true)


def string(term: Term) -> SymbolicValue:
    return SymbolicValue({"string": True}, text=term)


def list_of(members: Items[SymbolicValue], *, when: Term = True) -> SymbolicValue:
    return SymbolicValue({"list": when}, members=members)

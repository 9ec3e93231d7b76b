"""Encodes folds over collections of any size, such as a list from a run or the earlier calls of one tool.

A collection is `Listed`, and then each fold is written out exactly, or `Unbounded`. There a fold is a new unknown, tied
to a few named items and so needing no z3 quantifier:

    all(c)    its truth is that of one least true item, which is compared with every named item
    sum(f)    if it is positive, so is f of some item; if it exceeds sum(g), f exceeds g on some item

So `sum(f) <= sum(g)` is proved when no item can have `f > g`. Every real collection satisfies these constraints, so
"unsatisfiable" is a proof. A solution need not be real, so examples are sought among `Listed` collections.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, TypeVar

import z3  # type: ignore[import-untyped]

from ..limits import MAX_LIST_INSTANCES
from .solver import Kleene, Solver, Term, all_of, any_of, decided, if_then_else, implies, kleene_and, kleene_or, not_

Item = TypeVar("Item")
Source = TypeVar("Source")
Made = TypeVar("Made")

_MAX_INSTANCE_DEPTH = 2


@dataclass(frozen=True, eq=False)
class Member(Generic[Item]):
    """An item, when it is in its collection, and how many times in a row."""

    present: Term
    item: Item
    repeats: Term = 1


class Items(ABC, Generic[Item]):
    """A collection that can be folded."""

    @abstractmethod
    def all(self, body: Callable[[Item], Kleene]) -> Kleene: ...

    @abstractmethod
    def sum(self, term: Callable[[Item], Term], family: Hashable) -> Term:
        """Only sums of one `family` are compared with each other."""

    @abstractmethod
    def best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> list[Member[Item]]:
        """Candidates that pass the test. If any item does, one of the highest rank is present among them."""

    @abstractmethod
    def fingerprint(self, of_item: Callable[[Item], Hashable]) -> Hashable:
        """A key that only collections of equal items share."""

    def listed(self) -> list[Member[Item]] | None:
        """Every possible item in order, or None if there is no bound on them."""
        return None

    def placed(self) -> list[tuple[Term, Member[Item]]] | None:
        """What `listed` gives, each with its position."""
        if (members := self.listed()) is None:
            return None
        sizes = (if_then_else(member.present, member.repeats, 0) for member in members)
        return list(zip(accumulate(sizes, initial=0), members, strict=False))

    def some(self, test: Callable[[Item], Term]) -> Term:
        return self.all(lambda item: decided(test(item)).negated()).false

    def count(self, test: Callable[[Item], Term] = lambda _: True) -> Term:
        return self.sum(lambda item: if_then_else(test(item), 1, 0), "count")


class Listed(Items[Item]):
    """A collection whose possible items are all given."""

    def __init__(self, members: Sequence[Member[Item]]) -> None:
        self.members = [member for member in members if member.present is not False]

    def all(self, body: Callable[[Item], Kleene]) -> Kleene:
        return kleene_and(kleene_or([decided(not_(each.present)), body(each.item)]) for each in self.members)

    def sum(self, term: Callable[[Item], Term], family: Hashable) -> Term:
        return sum(_scaled(if_then_else(each.present, term(each.item), 0), each.repeats) for each in self.members)

    def best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> list[Member[Item]]:
        return Listed([Member(all_of(each.present, test(each.item)), each.item) for each in self.members]).members

    def fingerprint(self, of_item: Callable[[Item], Hashable]) -> Hashable:
        return tuple((TermKey(each.present), of_item(each.item), TermKey(each.repeats)) for each in self.members)

    def listed(self) -> list[Member[Item]]:
        return self.members


class Joined(Items[Item]):
    """Several collections, one after another."""

    def __init__(self, parts: Sequence[Items[Item]]) -> None:
        self._parts = parts

    def all(self, body: Callable[[Item], Kleene]) -> Kleene:
        return kleene_and(part.all(body) for part in self._parts)

    def sum(self, term: Callable[[Item], Term], family: Hashable) -> Term:
        return sum(part.sum(term, family) for part in self._parts)

    def best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> list[Member[Item]]:
        return [candidate for part in self._parts for candidate in part.best(test, rank)]

    def fingerprint(self, of_item: Callable[[Item], Hashable]) -> Hashable:
        return "joined", *(part.fingerprint(of_item) for part in self._parts)

    def listed(self) -> list[Member[Item]] | None:
        parts = [part.listed() for part in self._parts]
        return None if None in parts else [member for part in parts for member in part or ()]


class Mapped(Items[Item], Generic[Source, Item]):
    """The items that each item of another collection expands into. A filter expands into one item or none."""

    def __init__(self, source: Items[Source], expand: Callable[[Source], Items[Item]]) -> None:
        self._source, self._expand = source, expand
        self._expanded: dict[Source, Items[Item]] = {}

    def all(self, body: Callable[[Item], Kleene]) -> Kleene:
        return self._source.all(lambda each: self._of(each).all(body))

    def sum(self, term: Callable[[Item], Term], family: Hashable) -> Term:
        return self._source.sum(lambda each: self._of(each).sum(term, family), family)

    def best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> list[Member[Item]]:
        """Only for an expansion into one item, which has the rank of its source."""
        ranked: Any = rank
        return [
            Member(all_of(outer.present, inner.present), inner.item)
            for outer in self._source.best(lambda each: self._of(each).some(test), ranked)
            for inner in self._of(outer.item).best(test, rank)
        ]

    def fingerprint(self, of_item: Callable[[Item], Hashable]) -> Hashable:
        return "mapped", self._source.fingerprint(lambda each: self._of(each).fingerprint(of_item))

    def listed(self) -> list[Member[Item]] | None:
        sources = self._source.listed()
        parts = [self._of(outer.item).listed() for outer in sources or ()]
        if sources is None or None in parts:
            return None
        return [
            Member(all_of(outer.present, inner.present), inner.item, outer.repeats * inner.repeats)
            for outer, part in zip(sources, parts, strict=True)
            for inner in part or ()
        ]

    def _of(self, each: Source) -> Items[Item]:
        if each not in self._expanded:
            self._expanded[each] = self._expand(each)
        return self._expanded[each]


class Unbounded(Items[Item]):
    """A collection of unknown size. `item_at` gives the item at a position, and `holds` whether there is one.

    A fold with the same terms as an earlier one gets the same unknowns. For `all` that takes `reuse`.
    """

    def __init__(
        self,
        folds: Folds,
        item_at: Callable[[Term], Item],
        holds: Callable[[Term], Term],
        empty: Term,
        *,
        reuse: bool = False,
    ) -> None:
        self._folds, self._solver = folds, folds.solver
        self._item_at, self._holds, self._empty, self._reuse = item_at, holds, empty, reuse
        # The items that have been named, each with how deep in instantiations that was.
        self.named: list[tuple[Member[Item], int]] = []
        self._probes: dict[int, Item] = {}
        self._made: dict[Hashable, Any] = {}
        self._sums: dict[Hashable, list[tuple[Term, Callable[[Item], Term]]]] = {}

    def name(self, position: Term | None = None) -> Member[Item]:
        """The item at a position, or any one of the solver's choice. Each fold is constrained by it."""
        if position is None:
            position, present = self._solver.new_count(), not_(self._empty)
            self._solver.require(implies(present, self._holds(position)))
        else:
            present = all_of(position >= 0, self._holds(position))
        self.named.append((member := Member(present, self._item_at(position)), self._folds.depth))
        return member

    def all(self, body: Callable[[Item], Kleene]) -> Kleene:
        if not self._reuse:
            return self._all(body)
        key = tuple(map(TermKey, probed := self._probed(body)))
        return decided(True) if probed.true is True else self._once(("all", key), lambda: self._all(body))

    def sum(self, term: Callable[[Item], Term], family: Hashable) -> Term:
        probed = self._probed(term)
        if isinstance(probed, int) and probed == 0:
            return 0
        whole = isinstance(probed, int) or probed.is_int()
        return self._once(("sum", TermKey(probed)), lambda: self._sum(term, family, whole=whole))

    def best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> list[Member[Item]]:
        key = self._probed(lambda item: (TermKey(test(item)), TermKey(rank(item))))
        return self._once(("best", key), lambda: [self._best(test, rank)])

    def fingerprint(self, of_item: Callable[[Item], Hashable]) -> Hashable:
        return self, self._probed(of_item)

    def equate(self, total: Term, term: Callable[[Item], Term], family: Hashable) -> None:
        """Declares a sum whose value is already a term, as a list's size is the sum of ones."""
        self._sums.setdefault(family, []).append((total, term))

    def _all(self, body: Callable[[Item], Kleene]) -> Kleene:
        least = kleene_or([decided(self._empty), body(self.name().item)])

        def no_less_true(other: Item) -> Term:
            truth = body(other)
            return all_of(implies(least.true, truth.true), implies(truth.false, least.false))

        self._folds.require_of_each(self, no_less_true)
        return least

    def _sum(self, term: Callable[[Item], Term], family: Hashable, *, whole: bool) -> Term:
        solver = self._solver
        total = solver.fresh(z3.IntSort(solver.context)) if whole else solver.new_real()
        for other, other_term in [(0, lambda _: 0), *self._sums.get(family, ())]:
            present, item = not_(self._empty), self.name().item
            mine, theirs = term(item), other_term(item)
            solver.require(
                implies(total > other, all_of(present, mine > theirs)),
                implies(total < other, all_of(present, mine < theirs)),
            )
        self.equate(total, term, family)
        negative = self.some(lambda item: _simplified(term(item) < 0))
        self._folds.require_of_each(self, lambda item: any_of(negative, total >= term(item)))
        return total

    def _best(self, test: Callable[[Item], Term], rank: Callable[[Item], Term]) -> Member[Item]:
        item = self.name().item
        found, height = all_of(not_(self._empty), test(item)), rank(item)
        self._folds.require_of_each(self, lambda other: implies(test(other), all_of(found, rank(other) <= height)))
        return Member(found, item)

    def _once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        if key not in self._made:
            self._made[key] = make()
        made: Made = self._made[key]
        return made

    def _probed(self, function: Callable[[Item], Made]) -> Made:
        """The function of an item of which nothing is known. Two functions that give the same terms are one function.

        A fold inside the function gets another such item, so that the two are not taken for one.
        """
        folds = self._folds
        if folds.nesting not in self._probes:
            self._probes[folds.nesting] = self._item_at(self._solver.new_count())
        probe = self._probes[folds.nesting]
        folds.nesting += 1
        try:
            return function(probe)
        finally:
            folds.nesting -= 1


@dataclass
class _Requirement:
    """What each named item of a collection must satisfy. `done` counts those that have been constrained."""

    items: Unbounded[Any]
    holds: Callable[[Any], Term]
    nesting: int
    done: int = 0


class Folds:
    """The requirements that the folds of one query make of named items."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.depth = self.nesting = 0
        self._requirements: list[_Requirement] = []
        self._instances = 0

    def require_of_each(self, items: Unbounded[Item], holds: Callable[[Item], Term]) -> None:
        self._requirements.append(_Requirement(items, holds, self.nesting))

    def instantiate(self) -> None:
        """Applies each requirement to the named items, up to a limit. Fewer can lose a proof, and never make one."""
        while pending := [each for each in self._requirements if each.done < len(each.items.named)]:
            for requirement in pending:
                member, depth = requirement.items.named[requirement.done]
                requirement.done += 1
                if depth <= _MAX_INSTANCE_DEPTH and self._instances < MAX_LIST_INSTANCES:
                    self._instances, self.depth, self.nesting = self._instances + 1, depth + 1, requirement.nesting
                    self.solver.require(implies(member.present, requirement.holds(member.item)))
        self.depth = self.nesting = 0


class TermKey:
    """A term as a key of a dict. z3 builds equal terms once, and reuses a term's number only after it is freed."""

    def __init__(self, term: Term) -> None:
        self._term = term
        self._key = ("term", term.get_id()) if z3.is_expr(term) else (type(term), term)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TermKey) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _simplified(test: Term) -> Term:
    return test if isinstance(test, bool) or not z3.is_false(z3.simplify(test)) else False


def _scaled(term: Term, factor: Term) -> Term:
    """The product, with the factor moved into each branch so that a count stays linear."""
    if isinstance(factor, int):
        return term if factor == 1 else term * factor
    if z3.is_app_of(term, z3.Z3_OP_ITE):
        test, then, otherwise = term.children()
        return if_then_else(test, _scaled(then, factor), _scaled(otherwise, factor))
    return term * factor

"""Boolean formulas over a game's state, in negation normal form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Protocol, TypeAlias

# A fact's name, or the slot of a counter or a monitor.
Variable: TypeAlias = str | int


@dataclass(frozen=True, slots=True)
class FactIs:
    """The literal "this fact has this value"."""

    fact: str
    value: bool


@dataclass(frozen=True, slots=True)
class CountReached:
    """The literal "the counter in `slot` is at least `amount`", or its negation if `value` is false."""

    slot: int
    amount: int
    value: bool


class SlotValues(Protocol):
    """Some of the numbers that a slot can hold."""

    def __contains__(self, number: int, /) -> bool: ...

    def __iter__(self) -> Iterator[int]: ...


@dataclass(frozen=True, slots=True)
class SlotIn:
    """The literal "`slot` holds one of the `values`", or its negation. It speaks of the hidden `facts`."""

    slot: int
    values: SlotValues
    value: bool
    facts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Junction:
    """A conjunction of the parts if `every`, and otherwise a disjunction."""

    every: bool
    parts: tuple[Prop, ...]


Literal: TypeAlias = FactIs | CountReached | SlotIn
Prop: TypeAlias = bool | Literal | Junction


def join(every: bool, parts: Iterable[Prop]) -> Prop:
    """A junction of the parts, flattened and with constants folded."""
    kept: list[Prop] = []
    for part in parts:
        if isinstance(part, bool):
            if part is not every:
                return part
        elif isinstance(part, Junction) and part.every is every:
            kept += part.parts
        else:
            kept.append(part)
    if len(kept) > 1:
        return Junction(every, tuple(kept))
    return kept[0] if kept else every


def all_of(parts: Iterable[Prop]) -> Prop:
    return join(True, parts)


def any_of(parts: Iterable[Prop]) -> Prop:
    return join(False, parts)


def negate(prop: Prop) -> Prop:
    if isinstance(prop, FactIs):
        return FactIs(prop.fact, not prop.value)
    if isinstance(prop, CountReached):
        return CountReached(prop.slot, prop.amount, not prop.value)
    if isinstance(prop, Junction):
        return Junction(not prop.every, tuple(map(negate, prop.parts)))
    if isinstance(prop, SlotIn):
        return SlotIn(prop.slot, prop.values, not prop.value, prop.facts)
    return not prop


def holds(prop: Prop, facts: Set[str], slot_values: Sequence[int] = ()) -> bool:
    """Evaluates the proposition. `facts` are those that are true, and `slot_values` has the value of each counter."""
    if isinstance(prop, FactIs):
        return (prop.fact in facts) is prop.value
    if isinstance(prop, Junction):
        for part in prop.parts:
            if holds(part, facts, slot_values) is not prop.every:
                return not prop.every
        return prop.every
    if isinstance(prop, CountReached):
        return (slot_values[prop.slot] >= prop.amount) is prop.value
    if isinstance(prop, SlotIn):
        return (slot_values[prop.slot] in prop.values) is prop.value
    return prop


def literals(prop: Prop) -> Iterator[Literal]:
    if isinstance(prop, Junction):
        for part in prop.parts:
            yield from literals(part)
    elif not isinstance(prop, bool):
        yield prop


def variables(prop: Prop) -> list[Variable]:
    found: dict[Variable, None] = {}
    for leaf in literals(prop):
        found[leaf.fact if isinstance(leaf, FactIs) else leaf.slot] = None
        if isinstance(leaf, SlotIn):
            found |= dict.fromkeys(leaf.facts)
    return list(found)


def conjuncts(prop: Prop) -> tuple[Prop, ...]:
    return prop.parts if isinstance(prop, Junction) and prop.every else (prop,)


def restrict(prop: Prop, values: Mapping[str, bool]) -> Prop:
    """Substitutes values for some facts, and simplifies."""
    if isinstance(prop, Junction):
        return join(prop.every, (restrict(part, values) for part in prop.parts))
    if isinstance(prop, FactIs) and prop.fact in values:
        return values[prop.fact] is prop.value
    return prop


def substitute(prop: Prop, value_of: Callable[[Literal], Prop]) -> Prop:
    """Replaces each literal, and simplifies."""
    if isinstance(prop, Junction):
        return join(prop.every, (substitute(part, value_of) for part in prop.parts))
    return prop if isinstance(prop, bool) else value_of(prop)


def for_all_values(hidden: Set[str], prop: Prop, check: Callable[[], None]) -> Prop:
    """Quantifies universally: the result holds where `prop` does for every value of the hidden facts."""
    check()
    if isinstance(prop, Junction) and prop.every:
        return all_of(for_all_values(hidden, part, check) for part in prop.parts)
    wanted = {(leaf.fact, leaf.value) for leaf in literals(prop) if isinstance(leaf, FactIs) and leaf.fact in hidden}
    if not wanted:
        return prop
    # A fact that occurs with one sign only is worst at the opposite value, so it needs no case split.
    if worst := {fact: not value for fact, value in wanted if (fact, not value) not in wanted}:
        return for_all_values(hidden, restrict(prop, worst), check)
    fact, _ = min(wanted)
    return all_of(for_all_values(hidden, restrict(prop, {fact: value}), check) for value in (False, True))

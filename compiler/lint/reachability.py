"""Finds capabilities that no sequence of calls can enable, going by `requires` alone.

A first pass finds the values that each fact can take by itself. A second searches the combinations, where few facts are
involved: if `go_left` and `go_right` exclude each other, each of `left` and `right` can be true, but not both. Past a
limit a capability counts as enabled, so every one that is reported is really dead.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ..model import Capability, FactPlan
from ..prover.game import FactIs, Junction, Prop, holds, literals

# Combinations of facts are searched state by state, and only where few facts are involved.
_MAX_FACTS = 10
_MAX_STEPS = 30_000


@dataclass(frozen=True, eq=False)
class GuardedCapability:
    """A capability with its `requires` as a proposition."""

    capability: Capability
    guard: Prop

    @property
    def reads(self) -> set[str]:
        return {leaf.fact for leaf in literals(self.guard) if isinstance(leaf, FactIs)}


def never_enabled(
    capabilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]
) -> dict[GuardedCapability, str]:
    """The capabilities that can never be enabled, each with the reason."""
    attainable, blocked = _attainable(capabilities, facts)
    reasons = {guarded: _why(guarded.guard, attainable) for guarded in blocked}
    search = _StateSearch([guarded for guarded in capabilities if guarded not in reasons], facts)
    return reasons | dict.fromkeys(search.excluded(), "no sequence of calls makes all of it hold at once")


def _attainable(
    capabilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]
) -> tuple[set[FactIs], list[GuardedCapability]]:
    """The values that each fact can take by itself, and the capabilities that no mix of those values enables."""
    values = {FactIs(name, value) for name, fact in facts.items() for value in _starts(fact)}
    blocked = dict.fromkeys(capabilities)
    readers: dict[object, list[GuardedCapability]] = defaultdict(list)
    for guarded in capabilities:
        for leaf in literals(guarded.guard):
            readers[leaf].append(guarded)
    pending = list(capabilities)
    while pending:
        guarded = pending.pop()
        if guarded in blocked and _possible_with(guarded.guard, values):
            del blocked[guarded]
            one = guarded.capability
            made = {FactIs(fact, True) for fact in one.sets + one.may_set}
            for value in made.union(FactIs(fact, False) for fact in one.clears + one.may_clear) - values:
                values.add(value)
                pending += readers[value]
    return values, list(blocked)


def _possible_with(prop: Prop, values: set[FactIs]) -> bool:
    if isinstance(prop, Junction):
        return (all if prop.every else any)(_possible_with(part, values) for part in prop.parts)
    return prop is True or prop in values


def _why(guard: Prop, values: set[FactIs]) -> str:
    for leaf in literals(guard):
        if isinstance(leaf, FactIs) and leaf not in values:
            start, verb = ("false", "sets") if leaf.value else ("true", "clears")
            return f"{leaf.fact}() starts {start}, and nothing that can run {verb} it"
    return "it is never true for this actor"


class _StateSearch:
    """An explicit search of the states of the few facts that one guard depends on."""

    def __init__(self, capabilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]) -> None:
        self._guarded = capabilities
        self._facts = facts
        self._steps_left = _MAX_STEPS
        self._writers: dict[str, list[GuardedCapability]] = defaultdict(list)
        for guarded in capabilities:
            for fact in guarded.capability.changes:
                self._writers[fact].append(guarded)

    def excluded(self) -> Iterator[GuardedCapability]:
        verdicts: dict[Prop, bool] = {}
        for guarded in self._guarded:
            if isinstance(guarded.guard, Junction):
                if guarded.guard not in verdicts:
                    verdicts[guarded.guard] = self._may_hold(guarded)
                if not verdicts[guarded.guard]:
                    yield guarded

    def _may_hold(self, wanted: GuardedCapability) -> bool:
        names, writers, pending = wanted.reads, dict[GuardedCapability, None](), sorted(wanted.reads)
        while pending:
            for writer in self._writers[pending.pop()]:
                self._steps_left -= 1
                writers[writer] = None
                pending += sorted(writer.reads - names)
                names |= writer.reads
                if len(names) > _MAX_FACTS or self._steps_left < 0:
                    return True
        if len(names) > _MAX_FACTS:
            return True
        states = list(_states(frozenset(), {name: _starts(self._facts[name]) for name in sorted(names)}))
        seen = set(states)
        for state in states:
            if holds(wanted.guard, state) or self._steps_left < 0:
                return True
            self._steps_left -= len(writers)
            for writer in writers:
                for successor in _successors(state, writer, names):
                    self._steps_left -= 1
                    states += [] if successor in seen else [successor]
                    seen.add(successor)
        return False


def _successors(state: frozenset[str], writer: GuardedCapability, names: set[str]) -> Iterator[frozenset[str]]:
    if holds(writer.guard, state):
        one = writer.capability
        sure = dict.fromkeys(one.sets, (True,)) | dict.fromkeys(one.clears, (False,))
        may = {
            fact: (fact in state or fact in one.may_set, fact in state and fact not in one.may_clear)
            for fact in one.may_set + one.may_clear
        }
        yield from _states(state, {fact: values for fact, values in (*sure.items(), *may.items()) if fact in names})


def _states(base: frozenset[str], choices: Mapping[str, Sequence[bool]]) -> Iterator[frozenset[str]]:
    kept = base.difference(choices)
    for values in product(*choices.values()):
        yield kept.union(name for name, value in zip(choices, values, strict=True) if value)


def _starts(fact: FactPlan) -> tuple[bool, ...]:
    return (False, True) if fact.initially is None else (fact.initially,)

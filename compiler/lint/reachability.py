"""Which capabilities no sequence of calls can enable, going by `requires` alone. A doubt counts as enabled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ..model.plans import Capability, FactPlan
from ..prover.game.propositions import FactIs, Junction, Prop, holds, literals

# Combinations of facts are searched state by state, and only where few facts bear on them.
_MOST_FACTS = 10
_MOST_STEPS = 30_000


@dataclass(frozen=True, eq=False)
class GuardedCapability:
    capability: Capability
    guard: Prop

    @property
    def reads(self) -> set[str]:
        return {leaf.fact for leaf in literals(self.guard) if isinstance(leaf, FactIs)}


def never_enabled(
    abilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]
) -> dict[GuardedCapability, str]:
    """Each with the reason."""
    attainable, blocked = _attainable(abilities, facts)
    reasons = {ability: _why(ability.guard, attainable) for ability in blocked}
    search = _StateSearch([ability for ability in abilities if ability not in reasons], facts)
    return reasons | dict.fromkeys(search.excluded(), "no sequence of calls makes all of it hold at once")


def _attainable(
    abilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]
) -> tuple[set[FactIs], list[GuardedCapability]]:
    """The values that each fact can take on its own, and the abilities that even any mix of those leaves blocked."""
    values = {FactIs(name, value) for name, fact in facts.items() for value in _starts(fact)}
    blocked = dict.fromkeys(abilities)
    readers: dict[object, list[GuardedCapability]] = defaultdict(list)
    for ability in abilities:
        for leaf in literals(ability.guard):
            readers[leaf].append(ability)
    pending = list(abilities)
    while pending:
        ability = pending.pop()
        if ability in blocked and _within(ability.guard, values):
            del blocked[ability]
            one = ability.capability
            made = {FactIs(fact, True) for fact in one.sets + one.may_set}
            for value in made.union(FactIs(fact, False) for fact in one.clears + one.may_clear) - values:
                values.add(value)
                pending += readers[value]
    return values, list(blocked)


def _within(prop: Prop, values: set[FactIs]) -> bool:
    if isinstance(prop, Junction):
        return (all if prop.every else any)(_within(part, values) for part in prop.parts)
    return prop is True or prop in values


def _why(guard: Prop, values: set[FactIs]) -> str:
    for leaf in literals(guard):
        if isinstance(leaf, FactIs) and leaf not in values:
            start, verb = ("false", "sets") if leaf.value else ("true", "clears")
            return f"{leaf.fact}() starts {start}, and nothing that can run {verb} it"
    return "it is never true for this actor"


class _StateSearch:
    def __init__(self, abilities: Sequence[GuardedCapability], facts: Mapping[str, FactPlan]) -> None:
        self._abilities = abilities
        self._facts = facts
        self._steps_left = _MOST_STEPS
        self._writers: dict[str, list[GuardedCapability]] = defaultdict(list)
        for ability in abilities:
            for fact in ability.capability.changes:
                self._writers[fact].append(ability)

    def excluded(self) -> Iterator[GuardedCapability]:
        verdicts: dict[Prop, bool] = {}
        for ability in self._abilities:
            if isinstance(ability.guard, Junction):
                if ability.guard not in verdicts:
                    verdicts[ability.guard] = self._may_hold(ability)
                if not verdicts[ability.guard]:
                    yield ability

    def _may_hold(self, wanted: GuardedCapability) -> bool:
        names, movers, pending = wanted.reads, dict[GuardedCapability, None](), sorted(wanted.reads)
        while pending:
            for writer in self._writers[pending.pop()]:
                self._steps_left -= 1
                movers[writer] = None
                pending += sorted(writer.reads - names)
                names |= writer.reads
                if len(names) > _MOST_FACTS or self._steps_left < 0:
                    return True
        if len(names) > _MOST_FACTS:
            return True
        states = list(_states(frozenset(), {name: _starts(self._facts[name]) for name in sorted(names)}))
        seen = set(states)
        for state in states:
            if holds(wanted.guard, state) or self._steps_left < 0:
                return True
            self._steps_left -= len(movers)
            for mover in movers:
                for landing in _landings(state, mover, names):
                    self._steps_left -= 1
                    states += [] if landing in seen else [landing]
                    seen.add(landing)
        return False


def _landings(state: frozenset[str], mover: GuardedCapability, names: set[str]) -> Iterator[frozenset[str]]:
    if holds(mover.guard, state):
        one = mover.capability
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

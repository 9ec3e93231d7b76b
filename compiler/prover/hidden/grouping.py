"""Finds the variables that the members cannot see, and splits them into independent groups.

A variable is hidden if it is a hidden fact, a counter or monitor that a silent move advances, or a monitor that reads a
hidden variable. Two of them share a group when knowing one could tell something about the other: one silent move reads
or writes both, one monitor reads both, or a seen move requires something like `a or b`. The members' own conditions and
the goal only test the set of states and do not narrow it, so they join no groups.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import cache

from cc2.compiler.semantics import needs_monitor

from ..game import (
    ANY_MOVE,
    Action,
    Arena,
    Automaton,
    CountReached,
    Prop,
    Variable,
    all_of,
    any_of,
    conjuncts,
    connected,
    negate,
    restrict,
    variables,
)


class Grouping:
    """The hidden variables of an arena in which every fact is seen, and the moves that are `silent`.

    `remembering` holds the monitors whose residuals are hidden. The others that read a hidden fact need no memory.
    """

    def __init__(self, arena: Arena, facts: frozenset[str]) -> None:
        self._resources = arena.resources
        self.explored = cache(lambda monitor: monitor.explore(arena.resources))
        self.enabling, self._violating = cache(self._enabling), cache(self._violates)
        self.tested_by = cache(_tested_by)
        self.silent = [action for action in arena.actions if action.opposing and facts.issuperset(action.changes)]
        self.stateless = {monitor for monitor in arena.clause_monitors if monitor.invariant is not None}
        of_calls = dict.fromkeys(
            monitor for action in (*arena.actions, *arena.written_steps.values()) for monitor in action.seen_by
        )
        self.stateless.update(monitor for monitor in of_calls if not needs_monitor(monitor.clause))
        self._counting = [monitor.slot for monitor in arena.state_monitors if monitor.counts_moves]
        self.hidden: set[Variable] = {*facts, *(one for move in self.silent for one in self.written_by(move))}
        self.remembering = [
            monitor
            for monitor in (*arena.state_monitors, *of_calls)
            if monitor not in self.stateless and self.hides(monitor)
        ]
        self.hidden.update(monitor.slot for monitor in self.remembering)
        self.narrowing = {
            move: [part for part in conjuncts(self.enabling(move)) if self.hidden_in(part)]
            for move in arena.actions
            if move.opposing and not facts.issuperset(move.changes)
            if self.hidden.intersection(move.reads) or any(map(self.hides, move.shields))
        }
        alone: list[list[Variable]] = [[fact] for fact in sorted(facts)]
        links = [*alone, *self._links()]
        self.groups = [
            sorted({one for link in found for one in link}, key=lambda one: (isinstance(one, int), one))
            for found in connected([link for link in links if link], lambda link: link)
        ]

    def hides(self, monitor: Automaton) -> bool:
        return monitor.slot in self.hidden or not self.hidden.isdisjoint(self.tested_by(monitor))

    def hidden_in(self, prop: Prop) -> list[Variable]:
        return [one for one in variables(prop) if one in self.hidden]

    def written_by(self, action: Action) -> list[Variable]:
        """All that the move advances, but for the monitors that only follow facts."""
        slots = [counter.slot for counter in action.counters]
        slots += [monitor.slot for monitor in action.seen_by if monitor not in self.stateless]
        return [*action.changes, *slots, *self._counting]

    def at_risk(self, action: Action, monitor: Automaton) -> Prop:
        """The states in which some outcome of the action leaves its actor's monitor violated."""
        risk = self._violating(monitor, action.seen_by.get(monitor, ANY_MOVE))
        if not (changed := set(action.changes).intersection(monitor.reads)):
            return risk
        capability = action.capability
        risk = restrict(risk, capability.certain)
        for facts, value in ((capability.may_set, True), (capability.may_clear, False)):
            for fact in sorted(changed.intersection(facts)):
                self._resources.check()
                risk = any_of(dict.fromkeys([risk, restrict(risk, {fact: value})]))
        return risk

    def in_residuals(self, monitor: Automaton, residuals: Iterable[int]) -> Prop:
        if monitor in self.stateless:
            return 0 in residuals
        last = len(monitor.residuals) - 1
        return any_of(
            all_of(
                [
                    one == 0 or CountReached(monitor.slot, one, True),
                    one == last or CountReached(monitor.slot, one + 1, False),
                ]
            )
            for one in residuals
        )

    def _enabling(self, action: Action) -> Prop:
        self._resources.check()
        safe = (negate(self.at_risk(action, monitor)) for monitor in (*action.shields, *action.call_monitors))
        return all_of([action.guard, *safe])

    def _violates(self, monitor: Automaton, key: Hashable) -> Prop:
        tests = monitor.tests[key]
        return any_of(
            all_of(
                [
                    self.in_residuals(monitor, [source]),
                    *(tests[atom] if value else negate(tests[atom]) for atom, value in values.items()),
                ]
            )
            for source, values, target in self.explored(monitor)
            if monitor.violated(target)
        )

    def _links(self) -> Iterator[list[Variable]]:
        for monitor in self.remembering:
            yield [monitor.slot, *(one for one in self.tested_by(monitor) if one in self.hidden)]
        for move in self.silent:
            touched = [*self.written_by(move), *self.hidden_in(self.enabling(move))]
            # A move that only may change facts, and can be repeated freely, changes each without regard to the others.
            if self.written_by(move) and (move.capability.certain or touched != list(move.changes)):
                yield touched
        for parts in self.narrowing.values():
            yield from map(self.hidden_in, parts)


def _tested_by(monitor: Automaton) -> list[Variable]:
    """The variables that its steps depend on. A fact that `knows` leaves out is not among them."""
    props = (prop for tests in monitor.tests.values() for prop in tests.values())
    return list(dict.fromkeys(one for prop in props for one in variables(prop)))

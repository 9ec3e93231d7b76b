"""An arena's moves as operations on sets of states, all of which work backward."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator

from ..game.actions import Action
from ..game.arena import Arena
from ..game.automata import ANY_MOVE, Automaton
from ..game.cone import Cone
from ..game.explicit import GameState
from ..game.propositions import Variable
from .diagrams import Diagram, DiagramManager, substitution
from .invariants import two_literal_invariants
from .ordering import order_variables

# One state, as each bit's number and value; of two values the later counts. oxidd misreads a bit that is left out.
Point = list[tuple[int, bool]]


@dataclass(frozen=True, slots=True)
class ActionEffect:
    """`marks` holds the new bits of counters and watchers, in terms of their old bits and of the new facts."""

    marks: Mapping[int, Diagram]
    substitution: BCDDSubstitution | None
    tick: BCDDSubstitution | None
    values: Diagram
    written: Diagram
    may: tuple[tuple[str, bool], ...]


class SymbolicModel:
    """A state is the cone's facts, counters and residuals, and for each step in `tracked` whether it is done."""

    def __init__(self, arena: Arena, cone: Cone, tracked: Sequence[Action] = ()) -> None:
        self.arena = arena
        self.cone = cone
        self.done_slot = {step: -1 - index for index, step in enumerate(tracked)}
        opposing = [action for action in cone.actions if action.opposing]
        # A search stops where the coalition's own invariant breaks, so that needs no memory.
        self._invariants = {one: one.invariant for one in arena.kept if one.invariant is not None}
        watchers = dict.fromkeys(one for action in cone.actions for one in action.seen_by if one.slot in cone.slots)
        remembering = [monitor for monitor in (*cone.watching, *watchers) if monitor not in self._invariants]
        self._transitions = {monitor: monitor.explore(arena.meter) for monitor in remembering}
        widths, anchors = self._slots()
        formulas = (arena.goal, *self._invariants.values())
        self.order = order_variables(cone.facts, cone.actions, formulas, anchors)
        self.dd = DiagramManager(
            {variable: widths.get(variable, 1) for variable in self.order.position},
            arena.meter,
            primed=(variable for action in opposing for variable in action.writes),
        )
        self.opposing = sorted(opposing, key=self.order.depth, reverse=True)
        self._origin = [(number, False) for number in range(len(self.dd.bits))]
        self._digits = cache(self.dd.digits)
        self._true_facts = {fact: (self.dd.numbers[fact][0], True) for fact in cone.facts}
        self._marked = [slot for slot in widths if isinstance(slot, int) and slot >= 0]
        self._ticks = {one: self._stepped(one, ANY_MOVE) for one in cone.watching if one in self._transitions}
        self._tick = self._ticking(self._ticks)
        self._last_arriving = self.dd.true, self.dd.true
        self._effects: dict[Action, ActionEffect] = {}
        self._enabled: dict[Action, Diagram] = {}
        self._intact: dict[str, Diagram] = {}
        self.goal = self.dd.of(arena.goal)

    def violated(self, monitors: Iterable[Automaton]) -> Diagram:
        return self.dd.any_of(
            ~self.dd.of(self._invariants[monitor])
            if monitor in self._invariants
            else self._holding(monitor, filter(monitor.violated, range(len(monitor.residuals))))
            for monitor in monitors
        )

    def unmet(self, monitors: Iterable[Automaton]) -> Diagram:
        """Where a formula is unmet, among the states in which none is violated."""
        return self.dd.any_of(
            ~self._holding(monitor, filter(monitor.met, range(len(monitor.residuals))))
            for monitor in monitors
            if monitor not in self._invariants
        )

    def enabled(self, action: Action) -> Diagram:
        if action not in self._enabled:
            allowed = self.dd.of(action.guard)
            if action.shields or action.watchers:
                if action.actor not in self._intact:
                    self._intact[action.actor] = self.arriving(~self.violated(action.shields))
                safe = self._intact[action.actor] & ~self.violated(action.watchers)
                allowed &= self._undo(self.effect(action), safe, surely=True)
            self._enabled[action] = allowed
        return self._enabled[action]

    def before(self, action: Action, target: Diagram, *, surely: bool) -> Diagram:
        """Where the action is enabled and leads into the target: `surely` on every outcome, or else on some."""
        self.dd.check()
        effect = self.effect(action)
        if effect.tick is self._tick:
            target = self.arriving(target)
        elif effect.tick:
            target = target.substitute(effect.tick)
        return self.enabled(action) & self._undo(effect, target, surely=surely)

    def misses_a_start(self, states: Diagram) -> bool:
        return not self._starts.imp(self.arriving(states)).valid()

    def start_in(self, states: Diagram) -> dict[str, bool] | None:
        """The values of the `:unknown` facts at a start among these states, if there is one."""
        found = self._starts & self.arriving(states)
        if not found.satisfiable():
            return None
        return self.dd.example(
            found, (one for one in self.cone.facts if self.arena.program.facts[one].initially is None)
        )

    def point(self, state: GameState) -> Point:
        bits = self._origin.copy()
        for bit in filter(None, map(self._true_facts.get, state.facts)):
            bits[bit[0]] = bit
        for slot in filter(state.marks.__getitem__, self._marked):
            for bit in self._digits(slot, state.marks[slot]):
                bits[bit[0]] = bit
        return bits

    def marking(self, done: Iterable[Action]) -> Point:
        return [(self.dd.numbers[self.done_slot[step]][0], True) for step in done]

    def outcome_into(self, target: Diagram, action: Action, point: Point) -> dict[str, bool] | None:
        """An outcome of the action that leads from the point into the target, changing as little as it can."""
        effect, arriving, outcome = self.effect(action), self.arriving(target), {}

        def possible(narrowed: ActionEffect) -> bool:
            return self._undo(narrowed, arriving, surely=False).eval(point)

        if not possible(effect):
            return None
        for fact, value in effect.may:
            effect = replace(effect, may=effect.may[1:])
            if not possible(effect):
                outcome[fact] = value
                values, written = self.dd.equals(fact, value), self.dd.equals(fact, True)
                effect = replace(
                    effect,
                    values=effect.values & values,
                    written=effect.written & written,
                )
        return outcome

    def _slots(self) -> tuple[dict[Variable, int], dict[int, list[Variable]]]:
        """The width of each slot in play, and the facts that it goes with."""
        widths: dict[Variable, int] = {}
        anchors: dict[int, list[Variable]] = defaultdict(list)
        for action in dict.fromkeys((*self.cone.actions, *self.done_slot)):
            caps = {counter.slot: counter.cap for counter in action.counters if counter.slot in self.cone.slots}
            if action in self.done_slot:
                caps[self.done_slot[action]] = 1
            for slot, cap in caps.items():
                widths[slot] = cap.bit_length()
                anchors[slot] += [fact for fact in (*action.changes, *action.reads) if isinstance(fact, str)]
        for monitor in self._transitions:
            widths[monitor.slot] = max(1, (len(monitor.residuals) - 1).bit_length())
            anchors[monitor.slot] += monitor.reads
        return widths, anchors

    def _holding(self, monitor: Automaton, residuals: Iterable[int]) -> Diagram:
        """The last residual also takes the codes that none has, which keeps the diagrams small."""
        last = len(monitor.residuals) - 1
        return self.dd.any_of(
            (self.dd.at_least if one == last else self.dd.equals)(monitor.slot, one) for one in residuals
        )

    def _moves(self, monitor: Automaton, tool: Hashable) -> Iterator[tuple[int, Diagram, int]]:
        tests = {key: self.dd.of(prop) for key, prop in monitor.tests[tool].items()}
        for source, values, target in self._transitions[monitor]:
            yield source, self.dd.all_of(tests[key] if value else ~tests[key] for key, value in values.items()), target

    def _stepped(self, monitor: Automaton, tool: Hashable) -> dict[int, Diagram]:
        """Each bit of the monitor's next residual."""
        cases: dict[int, list[Diagram]] = {bit: [] for bit in self.dd.numbers[monitor.slot]}
        for source, taken, target in self._moves(monitor, tool):
            taken &= self._holding(monitor, [source])
            for bit, is_set in self.dd.digits(monitor.slot, target):
                cases[bit] += [taken] if is_set else []
        return {bit: self.dd.any_of(found) for bit, found in cases.items()}

    def arriving(self, target: Diagram) -> Diagram:
        """The target, as it looks just before the monitors have seen the facts."""
        if self._tick and target != self._last_arriving[0]:
            self._last_arriving = target, target.substitute(self._tick)
        return self._last_arriving[1] if self._tick else target

    def effect(self, action: Action) -> ActionEffect:
        if action not in self._effects:
            dd, capability = self.dd, action.capability
            marks: dict[int, Diagram] = {}
            for counter in action.counters:
                if counter.slot in dd.numbers:
                    marks |= dd.added(counter.slot, counter.weight(action.actor, action.task), counter.cap)
            for watcher, key in action.seen_by.items():
                marks |= self._stepped(watcher, key)
            stirred = [one for one in self.arena.stirred_by(action.changes) if one in self._ticks]
            sure = [fact for fact in (*capability.sets, *capability.clears) if fact in dd.numbers]
            may = (*((fact, True) for fact in capability.may_set), *((fact, False) for fact in capability.may_clear))
            self._effects[action] = ActionEffect(
                marks=marks,
                substitution=substitution(marks),
                tick=self._tick if action.opposing or self.cone.counts_moves else self._ticking(stirred),
                values=dd.all_of(dd.equals(fact, fact in capability.sets) for fact in sure),
                written=dd.all_of(dd.equals(fact, True) for fact in sure),
                may=tuple(one for one in may if one[0] in dd.numbers),
            )
        return self._effects[action]

    def _ticking(self, monitors: Iterable[Automaton]) -> BCDDSubstitution | None:
        return substitution({bit: value for monitor in monitors for bit, value in self._ticks[monitor].items()})

    def _undo(self, effect: ActionEffect, target: Diagram, *, surely: bool) -> Diagram:
        if effect.substitution:
            target = target.substitute(effect.substitution)
        target = target.apply_exists(BooleanOperator.AND, effect.values, effect.written)
        for fact, value in effect.may:
            changed = target.apply_exists(BooleanOperator.AND, self.dd.equals(fact, value), self.dd.equals(fact, True))
            target = target & changed if surely else target | changed
        return target

    @cached_property
    def possible(self) -> Diagram:
        """Leaves out the states with a residual that no monitor can have just after seeing those facts."""
        return self.dd.all_of(
            self.dd.any_of(
                taken & self.dd.equals(monitor.slot, target) for _, taken, target in self._moves(monitor, ANY_MOVE)
            )
            for monitor in self._ticks
        )

    @cached_property
    def lawful(self) -> Diagram:
        """Holds every reachable state, and leaves out some of the others."""
        return self.dd.of(two_literal_invariants(self.cone.actions, self.arena.program.facts, self.order.position))

    @cached_property
    def _starts(self) -> Diagram:
        facts = self.arena.program.facts
        values = {one: facts[one].initially if isinstance(one, str) else False for one in self.dd.numbers}
        return self.dd.all_of(self.dd.equals(one, value) for one, value in values.items() if value is not None)
